"""A scripted model that misbehaves. Its script may return any of these in place of a Turn."""

import threading
from typing import NamedTuple

from citizen_bot.demo import scripted_model
from citizen_bot.demo.scripted_model import ScriptedModel, Turn

PATIENCE = 120  # Seconds. Only a failing test waits this long.


class Fail(NamedTuple):
    """An HTTP error, such as 429 or 529. It is not billed, so it is not in `served`."""

    status: int
    message: str = "The scripted model is busy."
    headers: dict | None = None


class Cut(NamedTuple):
    """The connection drops after this many events (or halfway through a body). It is billed."""

    turn: Turn
    after: int = 2


class Hold(NamedTuple):
    """A stream stops after this many events (a body, before its start) until `release` is set."""

    turn: Turn
    release: threading.Event
    reached: threading.Event | None = None  # Set once the reply is held.
    after: int = 2


class Raw(NamedTuple):
    """Exactly these bytes: a body, or a list of a stream's chunks. Not in `served`."""

    content: bytes | list[bytes]


class FaultyModel(ScriptedModel):
    def answer(self, handler, conversation):
        match self.script(conversation):
            case Fail(status, message, headers):
                handler.send_failure(status, message, headers)
            case Cut(turn, after):
                _cut(handler, self.serve(conversation, turn), after)
            case Hold() as hold:
                _hold(handler, self.serve(conversation, hold.turn), hold)
            case Raw(bytes() as body):
                handler.send_body(200, body)
            case Raw(chunks):
                handler.send_stream(chunks)
            case turn:
                handler.send_turn(self.serve(conversation, turn))


def _cut(handler, served, after):
    def first_events():
        yield from scripted_model.events(served)[:after]
        raise ConnectionAbortedError

    if served.conversation.body.get("stream"):
        handler.send_stream(first_events())
    body = scripted_model.whole(served)
    handler.send_body(200, body[: len(body) // 2], {"content-length": str(len(body))})
    raise ConnectionAbortedError


def _hold(handler, served, hold):
    def wait():
        if hold.reached:
            hold.reached.set()
        assert hold.release.wait(PATIENCE), "The held reply was never released."

    def held_events():
        events = scripted_model.events(served)
        yield from events[: hold.after]
        wait()
        yield from events[hold.after :]

    if served.conversation.body.get("stream"):
        handler.send_stream(held_events())
    else:
        wait()
        handler.send_turn(served)
