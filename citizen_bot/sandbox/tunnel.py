"""Frames over one byte stream, and many connections over those frames. Both ends run this file.

It runs inside containers too, so it imports only the standard library. Each connection may have
`WINDOW` frames on their way. So the thread that reads the stream never waits for a connection, and
one that stalls holds up no other.
"""

import queue
import socket
import struct
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress

# The frames of a tunnelled connection.
OPEN, DATA, TAKEN, END = range(4)
# The frames of a call to the supervisor. A file is an ENTRY, then its bytes as CHUNK frames.
CALL, STOP, ENTRY, CHUNK, STDOUT, STDERR, RESULT = range(4, 11)
HEADER = struct.Struct("!BII")  # Kind, connection, size of the payload.
MAX_FRAME = 1 << 16
WINDOW = 8
MAX_CONNECTIONS = 128


class TunnelError(Exception):
    """The other end broke the protocol."""


def frames(read: Callable[[int], bytes]) -> Iterator[tuple[int, int, bytes]]:
    """Until the stream ends. `read` gives as many bytes as it is asked for, while there are any."""
    while len(header := read(HEADER.size)) == HEADER.size:
        kind, number, size = HEADER.unpack(header)
        if kind > RESULT or size > MAX_FRAME:
            raise TunnelError(f"a frame of kind {kind} and {size} bytes")
        if len(payload := read(size)) < size:
            return
        yield kind, number, payload


def spawn(work: Callable[..., object], *args: object) -> threading.Thread:
    thread = threading.Thread(target=work, args=args, daemon=True)
    thread.start()
    return thread


class Tunnel:
    """One end: the sockets on this side, by the number of their connection."""

    def __init__(self, write: Callable[[bytes], object]) -> None:
        self._write = write
        self._writing = threading.Lock()
        self.connections: dict[int, Connection] = {}

    def send(self, kind: int, number: int = 0, payload: bytes = b"") -> None:
        with self._writing, suppress(OSError):  # The reader notices a broken stream.
            self._write(HEADER.pack(kind, number, len(payload)) + payload)

    def add(self, number: int, sock: socket.socket) -> "Connection":
        self.connections[number] = connection = Connection(self, number, sock)
        return connection

    def deliver(self, kind: int, number: int, payload: bytes) -> None:
        if not (connection := self.connections.get(number)):
            return
        if kind == TAKEN:
            connection.credit.release()
        elif connection.inbox.qsize() > WINDOW:
            raise TunnelError("more frames than the window allows")
        else:
            connection.inbox.put(payload if kind == DATA else None)

    def drop_all(self) -> None:
        for connection in list(self.connections.values()):
            connection.drop()


class Connection:
    def __init__(self, tunnel: Tunnel, number: int, sock: socket.socket) -> None:
        self._tunnel, self._number, self._socket = tunnel, number, sock
        self._dropped = False
        self.credit = threading.Semaphore(WINDOW)
        self.inbox: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()

    def run(self) -> None:
        try:
            inward = spawn(self._inward)
        except RuntimeError:  # The container is at its limit of processes.
            self._tunnel.send(END, self._number)
            self.close()
            return
        with suppress(OSError):
            while self.credit.acquire() and not self._dropped:
                if not (data := self._socket.recv(MAX_FRAME)):
                    break
                self._tunnel.send(DATA, self._number, data)
        self._tunnel.send(END, self._number)
        inward.join()
        self.close()

    def close(self) -> None:
        self._socket.close()
        del self._tunnel.connections[self._number]

    def _inward(self) -> None:
        while (data := self.inbox.get()) is not None:
            with suppress(OSError):  # A server may answer and close before a request is all sent.
                self._socket.sendall(data)
            self._tunnel.send(TAKEN, self._number)
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)

    def drop(self) -> None:
        self._dropped = True
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self.credit.release()
        self.inbox.put(None)
