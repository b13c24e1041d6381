"""Whatever one trial sends, the run goes on and its record stays readable."""

import json
from contextlib import closing

import pytest

from citizen_bot.bundle.record import Start
from citizen_bot.bundle.record_reader import read_record
from citizen_bot.core.redaction import Redactor
from citizen_bot.demo.scripted_model import Turn
from citizen_bot.run.journal import RecordWriter
from tests.support.faults import PATIENCE
from tests.support.gateway import request_body, rig
from tests.support.plans import DIGEST

SLOT = {"position": 1, "task": "a", "arm": "a", "trial": 1, "start": 1, "shard": 1}
START = Start(at="2027-01-01T00:00:00Z", exploratory=True, plan=DIGEST, **SLOT)
POST = b"POST /v1/messages HTTP/1.1\r\nhost: gateway\r\nconnection: close\r\n"


def post(value=b"1", header=b""):
    body = json.dumps(request_body("messages", [{"type": "tool_use", "input": "?"}])).encode()
    body = body.replace(b'"?"', value)
    return POST + header + b"content-length: %d\r\n\r\n%b" % (len(body), body)


def nested(depth):
    return post(b'{"a":' * depth + b"1" + b"}" * depth)


@pytest.mark.parametrize(
    ("sent", "status"),
    [
        (b"\x00not http\r\n\r\n", 400),
        (b"POST /%ff%ed%a0%80 HTTP/1.1\r\nhost: gateway\r\nconnection: close\r\n\r\n", 403),
        (POST + b"transfer-encoding: chunked\r\n\r\n1\r\n{\r\nzz\r\n", 400),
        (POST + b"content-encoding: gzip\r\ncontent-length: 4\r\n\r\njunk", 403),
        (post(header=b"user-agent: \xff\xfe\r\n"), 200),
        (post(header=b"expect: 100-continue\r\n"), 100),
        (post(b"1e999"), 403),
        (post(b"9" * 400), 200),
        (post(b'"\\ud83d"'), 403),
        (post(b'"\\u0000\\u2028"'), 200),
        (nested(190), 200),
        (nested(200), 403),
    ],
    ids=lambda value: None if isinstance(value, int) else repr(value[-25:]),
)
def test_garbled_input_harms_nothing(tmp_path, caplog, sent, status):
    path = tmp_path / "record.jsonl.gz"
    with closing(RecordWriter(path, Redactor())) as record, rig(lambda _: Turn("Hi")) as built:
        record.append(START)
        with built.trial(append=record.append) as trial, trial.proxy.connect() as connection:
            connection.settimeout(PATIENCE)
            connection.sendall(sent)
            with connection.makefile("rb") as answer:
                assert int(answer.read().split()[1]) == status
            assert trial.ask().status == 200
        record.finish()
    assert list(read_record(path).entries())[-2].type == "reply"
    assert caplog.records == []  # They would reach the user's terminal.
