"""A trial's only way out: a container with no network that tunnels over its standard streams.

The trial joins its network namespace. A relay serves one trial at a time and is then reset, as
starting one costs as much as a trivial trial.
"""

import socket
import threading
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib import resources

from citizen_bot.core.errors import CitizenError
from citizen_bot.sandbox import archive, tunnel
from citizen_bot.sandbox.containers import Spec, Yard
from citizen_bot.sandbox.engine import EngineError
from citizen_bot.sandbox.local_image import python_image
from citizen_bot.sandbox.tunnel import Tunnel, TunnelError

Routes = Mapping[int, Callable[[], socket.socket]]  # How to serve each port.
_READY_SECONDS = 120


class Relay:
    def __init__(self, yard: Yard, ports: Collection[int]) -> None:
        program = resources.files(__package__).joinpath("tunnel.py").read_text("utf-8")
        argv = ["python3", "-I", "-S", "-c", program, *map(str, ports)]
        self._container = yard.create(
            Spec(python_image(yard.engine), argv, network="none", stdin=True)
        )
        self._streams = self._container.attach()
        self._tunnel = Tunnel(self._streams.write)
        self._routes: Routes = {}
        self._routing = threading.Lock()
        self._answered = threading.Event()
        self.network = f"container:{self._container.id}"
        self.broken = False
        self._container.start()
        tunnel.spawn(self._serve)

    def open(self, routes: Routes) -> None:
        self._answered.clear()
        self._tunnel.send(tunnel.RESET)
        if self.broken or not self._answered.wait(_READY_SECONDS) or self.broken:
            self.broken = True
            raise EngineError("The relay container does not answer.")
        self._routes = routes

    def shut(self) -> None:
        with self._routing:
            self._routes = {}
            self._tunnel.drop_all()

    def remove(self) -> None:
        with self._container:
            self._streams.close()

    def _serve(self) -> None:
        stdout = archive.reader(data for descriptor, data in self._streams if descriptor == 1)
        try:
            with suppress(TunnelError):
                for kind, number, payload in tunnel.frames(stdout.read):
                    if kind == tunnel.READY:
                        self._answered.set()
                    elif kind == tunnel.OPEN:
                        self._connect(number, int(payload))
                    else:
                        self._tunnel.deliver(kind, number, payload)
        finally:
            self.broken = True
            self._answered.set()

    def _connect(self, number: int, port: int) -> None:
        with self._routing, suppress(OSError, CitizenError):
            if route := self._routes.get(port):
                tunnel.spawn(self._tunnel.add(number, route()).run)
                return
        self._tunnel.send(tunnel.END, number)


class Relays:
    """As many relays as there are trials at once."""

    def __init__(self, yard: Yard, ports: Collection[int]) -> None:
        self._yard, self._ports = yard, ports
        self._idle: list[Relay] = []

    @contextmanager
    def lease(self, routes: Routes) -> Iterator[Relay]:
        try:
            relay = self._idle.pop()
        except IndexError:
            relay = Relay(self._yard, self._ports)
        try:
            relay.open(routes)
            yield relay
        finally:
            relay.shut()
            if relay.broken:
                relay.remove()
            else:
                self._idle.append(relay)

    def close(self) -> None:
        while self._idle:
            self._idle.pop().remove()
