"""The HTTP side of the download proxy: tunnels, TLS, requests and responses."""

import asyncio
import logging
import re
import socket
import ssl
from collections.abc import Coroutine
from contextlib import suppress
from functools import partial
from typing import Any

from aiohttp import web
from aiohttp.http import HttpProcessingError

from citizen_bot.core.files import MIB
from citizen_bot.gateway.downloads import git_fetch
from citizen_bot.gateway.downloads.answers import LostBodyError, Replayer
from citizen_bot.gateway.downloads.authority import server_context
from citizen_bot.gateway.downloads.fetcher import MAX_HEADER_BYTES, PassingFaultError
from citizen_bot.gateway.downloads.hosts import RefusedError, host_name
from citizen_bot.gateway.downloads.recording import Answer
from citizen_bot.gateway.downloads.request import read_request
from citizen_bot.gateway.downloads.store import BodyStore
from citizen_bot.gateway.downloads.tally import Tally

MAX_CONNECTIONS = 256
MAX_REQUEST_BYTES = 8 * MIB
_BODIES_AT_ONCE = 8  # Further requests with a body wait, unread, which bounds the memory.
_CHUNK_BYTES = 256 << 10
_TLS_HANDSHAKE = b"\x16"
_CONNECT = re.compile(rb"CONNECT (\[([0-9A-Fa-f:.]+)\]|[\w.-]+):([0-9]{1,5}) HTTP/1\.[01]\r?\n")
# aiohttp would print a trial's garbled HTTP, with a traceback, on the user's terminal.
_SILENT = logging.Logger(__name__, logging.CRITICAL + 1)

log = logging.getLogger(__name__)


class ProxyServer:
    """Serves the connections of one session. All of it runs in the proxy's event loop."""

    def __init__(self, answers: Replayer, store: BodyStore, tally: Tally) -> None:
        self.answers = answers
        self._store, self._tally = store, tally
        self._sockets: set[socket.socket] = set()
        self._transports: set[asyncio.Transport] = set()
        self._tasks: set[asyncio.Task[Any]] = set()
        self._bodies = asyncio.Semaphore(_BODIES_AT_ONCE)

    def accept(self, connection: socket.socket) -> None:
        """Serve the connection, or close it if the session has too many."""
        self._sockets = {one for one in self._sockets if one.fileno() >= 0}
        self._transports = {one for one in self._transports if not one.is_closing()}
        if len(self._sockets) >= MAX_CONNECTIONS:
            connection.close()
            return
        connection.setblocking(False)
        self._sockets.add(connection)
        self._start(self._open(connection))

    async def close(self) -> None:
        """Drop the clients, and wait until nothing more is done for them."""
        await asyncio.sleep(0)  # A task that is cancelled before it starts cannot close its socket.
        for connection in self._sockets:
            with suppress(OSError):  # Also ends those that are closing, with a reply still unread.
                connection.shutdown(socket.SHUT_RDWR)
        while self._tasks or self._transports:
            while self._transports:
                self._transports.pop().abort()
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, asyncio.sleep(0), return_exceptions=True)
        await self.answers.close()

    def _start(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def _open(self, connection: socket.socket) -> None:
        """Get through any tunnel and TLS handshake, then hand the connection to aiohttp."""
        origin, context = "", None
        try:
            if await _peek(connection) == b"C":
                host, authority = await _accept_tunnel(connection)
                # Some clients tunnel plain HTTP too.
                is_tls = await _peek(connection) == _TLS_HANDSHAKE
                scheme, usual_port = ("https", ":443") if is_tls else ("http", ":80")
                origin = f"{scheme}://{authority.removesuffix(usual_port)}"
                context = server_context(host) if is_tls else None
        except asyncio.CancelledError:
            connection.close()
            raise
        except Exception as error:
            connection.close()
            if not isinstance(error, ConnectionError | RefusedError):
                self._fail(error)
            return
        server = web.Server(
            partial(self._handle, origin),
            handler_cancellation=True,
            access_log=None,
            logger=_SILENT,
            max_line_size=MAX_HEADER_BYTES,
            max_field_size=MAX_HEADER_BYTES,
        )
        loop = asyncio.get_running_loop()
        try:
            transport, _ = await loop.connect_accepted_socket(server, connection, ssl=context)
        except OSError as error:
            # A client that merely hangs up had a connection to spare, and has missed nothing.
            if "ALERT" in str(getattr(error, "reason", "")):
                self._tally.miss(origin, "the client does not trust the proxy's certificate")
        else:
            self._transports.add(transport)

    async def _handle(self, origin: str, incoming: web.BaseRequest) -> web.StreamResponse:
        response: web.StreamResponse = await self._start(self._respond(origin, incoming))
        return response

    async def _respond(self, origin: str, incoming: web.BaseRequest) -> web.StreamResponse:
        target = incoming.raw_path
        url = origin + target if target.startswith("/") else target
        try:
            return await self._answer(url, incoming)
        except RefusedError as refused:
            self._tally.miss(url, str(refused))
            # No client retries a 403, and unlike a 404 it does not say that the file is absent.
            return _refusal(502 if isinstance(refused, PassingFaultError) else 403, str(refused))
        except (ConnectionError, ssl.SSLError):
            raise  # The client has gone.
        except Exception as error:
            self._fail(error)
            if incoming.writer.output_size and incoming.transport:
                incoming.transport.abort()
            return _refusal(403, "the download proxy has failed")

    async def _answer(self, url: str, incoming: web.BaseRequest) -> web.StreamResponse:
        body = b""
        if incoming.body_exists:
            async with self._bodies:
                body = await _read_body(incoming)
        request = read_request(incoming.method, url, incoming.headers.items(), body)
        is_git = incoming.content_type == git_fetch.REQUEST_TYPE
        if is_git and (reply := git_fetch.negotiation_reply(body)):
            return web.Response(body=reply, content_type=git_fetch.RESULT_TYPE)
        answer = await self.answers.answer(request)
        self._tally.serve(url)
        return await self._send(answer, incoming)

    async def _send(self, answer: Answer, incoming: web.BaseRequest) -> web.StreamResponse:
        response = web.StreamResponse(status=answer.status, headers=answer.headers)
        # Otherwise what a client asks for would depend on how long ago it last asked.
        response.headers["Cache-Control"] = "no-cache"
        if answer.status == 200:
            response.headers["Accept-Ranges"] = "bytes"
        if answer.request.method == "HEAD":
            return response
        part = _requested_part(answer, incoming)
        if part is None:
            part = range(answer.size)
        else:
            span = f"{part.start}-{part.stop - 1}" if part else "*"
            response.set_status(206 if part else 416)
            response.headers["Content-Range"] = f"bytes {span}/{answer.size}"
        response.content_length = left = len(part)
        with self._store.path(answer.digest).open("rb") as file:
            await response.prepare(incoming)
            file.seek(part.start)
            while incoming.method != "HEAD" and (chunk := file.read(min(left, _CHUNK_BYTES))):
                await response.write(chunk)
                left -= len(chunk)
        return response

    def _fail(self, error: Exception) -> None:
        log.debug("The download proxy failed", exc_info=error)
        reason = f"The download proxy failed ({type(error).__name__})."
        self._tally.fail(str(error) if isinstance(error, LostBodyError) else reason)


async def _peek(connection: socket.socket) -> bytes:
    """The next byte, which stays unread. Empty if the client has closed its end."""
    loop, readable = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(connection, readable.set)
    try:
        await readable.wait()
    finally:
        loop.remove_reader(connection)
    return connection.recv(1, socket.MSG_PEEK)


async def _accept_tunnel(connection: socket.socket) -> tuple[str, str]:
    """Agree to a CONNECT request, and return its host alone and with its port."""
    loop, head = asyncio.get_running_loop(), bytearray()
    # Byte by byte, since what follows belongs to TLS.
    while not head.endswith((b"\n\r\n", b"\n\n")):
        byte = await loop.sock_recv(connection, 1)
        if not byte or len(head) > MAX_HEADER_BYTES:
            raise ConnectionAbortedError
        head += byte
    try:
        if not (line := _CONNECT.match(head)):
            raise RefusedError("the request is not valid HTTP")
        host = host_name((line[2] or line[1]).decode())
    except RefusedError:
        await loop.sock_sendall(connection, b"HTTP/1.1 400 Bad Request\r\n\r\n")
        raise
    await loop.sock_sendall(connection, b"HTTP/1.1 200 Connection established\r\n\r\n")
    return host, (line[1] + b":" + line[3]).decode()


async def _read_body(incoming: web.BaseRequest) -> bytes:
    """Without its content encoding, which aiohttp undoes."""
    body = bytearray()
    try:
        if incoming.headers.get("expect", "").lower() == "100-continue":
            await incoming.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
            incoming.writer.output_size = 0
        async for chunk in incoming.content.iter_any():
            body += chunk
            if len(body) > MAX_REQUEST_BYTES:
                raise RefusedError(f"the request is larger than {MAX_REQUEST_BYTES / MIB:g} MiB")
    except (HttpProcessingError, web.RequestPayloadError) as error:
        raise RefusedError("the request's body is cut short or garbled") from error
    return bytes(body)


def _requested_part(answer: Answer, incoming: web.BaseRequest) -> range | None:
    """The bytes that a Range header asks for, or None if the whole body is to be sent."""
    if "Range" not in incoming.headers or (incoming.method, answer.status) != ("GET", 200):
        return None
    versions = (None, answer.header("etag"), answer.header("last-modified"))
    if incoming.headers.get("If-Range") not in versions:
        return None
    try:
        return range(answer.size)[incoming.http_range]
    except ValueError:  # HTTP lets a server ignore a Range, such as one with several parts.
        return None


def _refusal(status: int, why: str) -> web.Response:
    """Some clients show only the status line, and others only the body."""
    text = f"citizen-bot refused this download: {why}"
    return web.Response(status=status, reason=text, text=f"{text}.\n")
