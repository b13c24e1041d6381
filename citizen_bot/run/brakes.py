"""Stopping a run from outside without losing what it has paid for."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Brakes:
    drain: threading.Event = field(default_factory=threading.Event)  # Start nothing more.
    cancel: threading.Event = field(default_factory=threading.Event)  # End what is running too.


@contextmanager
def brakes_on_signals(tell: Callable[[str], None]) -> Iterator[Brakes]:
    """Ctrl-C lets running attempts finish, since ending them makes them failures."""
    brakes = Brakes()

    def pull(number: int, _: object) -> None:
        if number == signal.SIGINT and not brakes.drain.is_set():
            brakes.drain.set()
            tell("Letting the running attempts finish. Ctrl-C again ends them, as failures.")
        else:
            brakes.cancel.set()

    # A signal that is ignored stays so, as under nohup.
    heeded = [
        number
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
        if signal.getsignal(number) != signal.SIG_IGN
    ]
    earlier = {number: signal.signal(number, pull) for number in heeded}
    try:
        yield brakes
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
