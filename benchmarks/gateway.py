"""What the gateway adds to the time to a reply's first byte, with 64 streams open.

A scripted model runs in another process. 64 trials each hold a stream open through the gateway,
and each stream gets an event every 50 ms. A further trial then sends requests of the size of
Claude Code's (90 KB, growing by a turn each time), alternately to the model and through the
gateway, with the marker, the budget and a redacted record on disk. The figure is the median of the
differences. The model sends a stream up to its first output, which the gateway waits for so that
it can retry an early error. The model holds back the rest until the client has read that, so a
gateway that buffered any further would get no figure at all.
"""

import json
import multiprocessing
import selectors
import statistics
import tempfile
import threading
import time
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from pathlib import Path

from benchmarks.measure import Figure, conclude
from citizen_bot.core.redaction import Redactor
from citizen_bot.demo import scripted_model
from citizen_bot.demo.scripted_model import ScriptedModel, Turn
from citizen_bot.gateway.budget import CampaignBudget
from citizen_bot.gateway.keys import Route
from citizen_bot.gateway.proxy import connection_to
from citizen_bot.gateway.server import Gateway
from citizen_bot.run.journal import RecordWriter
from tests.support.gateway import KEY, gateway_plan

STREAMS = 64
TRIALS, TURNS = 10, 20
WORDS = "Read the file before you edit it, and keep each change small. "


class PacedModel(ScriptedModel):
    def __init__(self, was_read):
        super().__init__(lambda _: Turn("Done."))
        self.was_read = was_read

    def answer(self, handler, conversation):
        events = scripted_model.events(self.serve(conversation, self.script(conversation)))
        self.served.clear()
        pace = self._endless if conversation.text == "background" else self._held
        handler.send_stream(pace(events))

    def _endless(self, events):
        yield from events[:2]
        while True:
            time.sleep(0.05)
            yield events[2]

    def _held(self, events):
        yield b"".join(events[:3])
        self.was_read.acquire()
        yield from events[3:]


def serve(addresses, was_read):
    with PacedModel(was_read) as model:
        addresses.put(model.url)
        threading.Event().wait()


def drain(sockets):
    """In a process of its own, as agents are."""
    selector = selectors.DefaultSelector()
    for each in sockets:
        selector.register(each, selectors.EVENT_READ)
    while True:
        for key, _ in selector.select():
            key.fileobj.recv(65536)


def request(turn):
    properties = {f"field_{n}": {"type": "string", "description": WORDS * 2} for n in range(8)}
    schema = {"type": "object", "properties": properties}
    tools = [
        {"name": f"T{n}", "description": WORDS * 60, "input_schema": schema} for n in range(12)
    ]
    messages = [{"role": "user", "content": [{"type": "text", "text": WORDS * 100}]}]
    for n in range(turn):
        use = {"type": "tool_use", "id": f"use_{n}", "name": "T1", "input": {"field_1": str(n)}}
        result = {"type": "tool_result", "tool_use_id": f"use_{n}", "content": WORDS * 15}
        messages += [{"role": "assistant", "content": [use]}, {"role": "user", "content": [result]}]
    messages[-1]["content"][0]["cache_control"] = {"type": "ephemeral"}
    return body(messages, tools=tools, system=[{"type": "text", "text": WORDS * 370}])


def body(messages, **fields):
    fields |= {"model": "large", "max_tokens": 1000, "stream": True, "messages": messages}
    return json.dumps(fields).encode()


def first_byte_ms(connection, data, was_read):
    start = time.perf_counter()
    connection.request("POST", "/v1/messages", data)
    response = connection.getresponse()
    first = response.read1()
    elapsed = time.perf_counter() - start
    assert first.startswith(b"event: message_start"), first
    was_read.release()
    response.read()
    return 1000 * elapsed


def added_ms(gateway, url, was_read, record_path):
    """For each turn of one trial."""
    with (
        closing(RecordWriter(record_path, Redactor([KEY], [Path.home()]))) as record,
        gateway.trial(record.append, record_path.name) as proxy,
        closing(connection_to(proxy, "agent")) as through,
        closing(HTTPConnection(url.removeprefix("http://"))) as direct,
    ):
        through.sock.settimeout(30)
        return [
            first_byte_ms(through, data, was_read) - first_byte_ms(direct, data, was_read)
            for data in map(request, range(TURNS))
        ]


def open_stream(gateway, stack):
    connection = connection_to(stack.enter_context(gateway.trial(lambda _: None, None)), "agent")
    connection.request("POST", "/v1/messages", body([{"role": "user", "content": "background"}]))
    assert connection.sock.recv(65536).startswith(b"HTTP/1.1 200")
    return connection.sock


def started(process, stack):
    process.start()
    stack.callback(process.kill)


def main():
    spawn = multiprocessing.get_context("spawn")
    addresses, was_read = spawn.Queue(), spawn.Semaphore(0)
    model = spawn.Process(target=serve, args=(addresses, was_read), daemon=True)
    model.start()
    url = addresses.get()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        routes = {"agent": Route("anthropic", url, KEY)}
        gateway = stack.enter_context(Gateway(gateway_plan(), routes, CampaignBudget(1000)))
        sockets = [open_stream(gateway, stack) for _ in range(STREAMS)]
        stack.callback(model.kill)  # Which ends the streams, so that their trials can close.
        started(spawn.Process(target=drain, args=(sockets,)), stack)
        trials = [added_ms(gateway, url, was_read, folder / f"{n}.jsonl.gz") for n in range(TRIALS)]
    added = [ms for trial in trials for ms in trial]
    conclude(
        Figure("smallest request", len(request(0)) / 1000, "KB", at_least=90),
        Figure("added to a trial's first request", statistics.median(t[0] for t in trials), "ms"),
        Figure("added at the 95th percentile", statistics.quantiles(added, n=20)[-1], "ms"),
        Figure("added to first byte at the median", statistics.median(added), "ms", at_most=5),
    )


if __name__ == "__main__":
    main()
