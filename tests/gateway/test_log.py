import logging
import re

import pytest

from citizen_bot.demo.scripted_model import Turn
from citizen_bot.gateway import request_log
from tests.support.faults import Fail
from tests.support.gateway import KEY, PATHS, one_trial

PRIVATE = "private-words"


@pytest.fixture
def lines(caplog):
    caplog.set_level(logging.DEBUG, "citizen_bot.gateway")
    yield lambda: [re.sub(r"\d+\.\d\d s", "T s", line) for line in caplog.messages]
    logged = " ".join(record.getMessage() for record in caplog.get_records("call"))
    assert logged
    assert KEY not in logged
    assert PRIVATE not in logged


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("protocol", PATHS)
def test_an_answer_is_one_line_with_its_tokens_and_cost(lines, protocol, stream):
    with one_trial(Turn(PRIVATE), protocol) as trial:
        trial.ask(PRIVATE, stream=stream, headers={"user-agent": PRIVATE})
    [cost] = trial.charges()
    assert lines() == [
        f"proxy 1: agent request 1 to {PATHS[protocol]} (large) answered in T s; "
        f"{cost.tokens.prompt} tokens in, {cost.tokens.output} out, ${cost.low:.4f}"
    ]


@pytest.mark.parametrize("status", [400, 401, 429, 500])
def test_a_providers_error_is_logged_by_its_status_alone(lines, status):
    with one_trial(Fail(status, f"{PRIVATE} {KEY}")) as trial:
        trial.ask()
    line = lines()[0]
    assert f"failed after T s: the provider answered HTTP {status};" in line
    assert line.endswith("$0.0000")


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"model": PRIVATE}, "no-price"),
        ({"path": f"/{PRIVATE}"}, "not-allowed"),
        ({"tools": [{"type": PRIVATE}]}, "not-allowed"),
    ],
)
def test_a_refusal_does_not_quote_the_request(lines, fields, cause):
    with one_trial(Turn("Done.")) as trial:
        trial.ask(**fields)
    assert PRIVATE in trial.of("refusal")[0].detail
    assert lines() == [f"proxy 1: agent request refused ({cause}): see the trial's record"]


def test_a_cap_is_named(lines):
    with one_trial(Turn("Done."), trial_usd=1e-6) as trial:
        trial.ask()
        trial.ask()
    assert "refused (trial-cap): the trial has reached its cap" in lines()[1]


def test_free_requests_cannot_fill_the_log(lines, monkeypatch):
    monkeypatch.setattr(request_log, "MAX_FREE_LINES", 2)
    with one_trial(Turn("Done.")) as trial:
        for _ in range(4):
            trial.ask(path="/v1/messages/count_tokens")
    line = "proxy 1: agent request to /v1/messages/count_tokens answered in T s; free"
    assert lines() == [line, f"{line}; no more of this kind are logged"]
