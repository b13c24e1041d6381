"""One request's trip to the provider and back."""

import contextlib
import urllib.request
from collections.abc import AsyncIterator, Callable
from urllib.parse import urlsplit

import aiohttp
from aiohttp import web
from pydantic_core import from_json

from citizen_bot.core.files import MIB
from citizen_bot.gateway.events import Events, Lines
from citizen_bot.gateway.keys import Route
from citizen_bot.gateway.protocols.wire import MALFORMED, Meter

MAX_REPLY_BYTES = 128 * MIB
_REQUEST_HEADERS = (
    "accept",
    "anthropic-beta",
    "anthropic-version",
    "originator",
    "session-id",
    "session_id",
    "thread-id",
    "user-agent",
    "x-app",
    "x-claude-code-session-id",
    "x-client-request-id",
    "x-codex-beta-features",
    "x-openai-internal-codex-responses-lite",  # Says in which shape Codex wrote the body.
)
_REPLY_HEADERS = (
    "content-type",
    "request-id",
    "retry-after",
    "retry-after-ms",
    "x-request-id",
    "x-should-retry",
)
NEVER_SENT = (
    aiohttp.ClientConnectorError,
    aiohttp.ConnectionTimeoutError,
    aiohttp.ClientHttpProxyError,
)


class _TooLargeError(aiohttp.ClientError):
    """The gateway stopped reading a reply."""


def open_session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        # Idle connections go before servers drop them, since a request lost that way has bounds.
        connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=4),
        timeout=aiohttp.ClientTimeout(total=3900, sock_connect=30, sock_read=900),
        cookie_jar=aiohttp.DummyCookieJar(),
    )


def error_response(status: int, kind: str, message: str) -> web.Response:
    """In a shape that the clients of all three protocols read."""
    error = {"type": kind, "message": f"citizen-bot gateway: {message}"}
    return web.json_response({"type": "error", "error": error}, status=status)


def describe(error: Exception) -> str:
    """Most of aiohttp's errors can quote the request's headers or a proxy's password."""
    is_safe = isinstance(error, aiohttp.ClientConnectorError | _TooLargeError)
    return str(error) if is_safe else type(error).__name__


class Upstream:
    """The API behind one channel."""

    def __init__(self, route: Route, session: aiohttp.ClientSession) -> None:
        self.route = route
        self._session = session
        address = urlsplit(route.api)
        direct = address.scheme == "http" or urllib.request.proxy_bypass(address.netloc)
        self._proxy = None if direct else urllib.request.getproxies().get("https")

    async def forward(self, incoming: web.BaseRequest, body: bytes) -> aiohttp.ClientResponse:
        given = incoming.headers
        headers = {name: ",".join(given.getall(name)) for name in _REQUEST_HEADERS if name in given}
        plain = {name: value for name, value in headers.items() if value.isascii()}
        query = "?beta=true" if incoming.query.get("beta") == "true" else ""
        return await self.post(incoming.path + query, plain, body)

    async def post(self, path: str, headers: dict[str, str], body: bytes) -> aiohttp.ClientResponse:
        headers = headers | {"content-type": "application/json", "accept-encoding": "identity"}
        if self.route.provider == "anthropic":
            headers["x-api-key"] = self.route.key
        else:
            headers["authorization"] = f"Bearer {self.route.key}"
        return await self._session.post(
            self.route.api + path,
            data=body,
            headers=headers,
            allow_redirects=False,  # The key would follow.
            proxy=self._proxy,
        )


class Exchange:
    """Reads the reply to its end whatever becomes of the client.

    `settle` gets the status exactly once, before the client has the whole reply, so that its next
    request finds this one charged.
    """

    def __init__(
        self,
        incoming: web.BaseRequest,
        upstream: Upstream,
        meter: Meter,
        settle: Callable[[int | None], None],
    ) -> None:
        self._incoming, self._upstream, self._meter = incoming, upstream, meter
        self._on_settle: Callable[[int | None], None] | None = settle
        self._status: int | None = None
        self._streaming = False

    async def run(self, body: bytes) -> web.StreamResponse:
        try:
            async with await self._upstream.forward(self._incoming, body) as reply:
                self._status = reply.status
                if reply.status == 200 and reply.content_type == "text/event-stream":
                    return await self._pass_stream(reply)
                return await self._pass_whole(reply)
        except (aiohttp.ClientError, TimeoutError) as error:
            return self._failed(error)
        finally:
            self._settle()

    def _settle(self) -> None:
        settle, self._on_settle = self._on_settle, None
        if settle:
            if not (self._meter.finished or self._meter.error):
                self._meter.error = "the reply ended early"
            settle(self._status)

    def _failed(self, error: Exception) -> web.Response:
        what = self._meter.error = f"the connection to the provider failed ({describe(error)})"
        self._meter.metered |= isinstance(error, NEVER_SENT)
        if self._streaming and self._incoming.transport:
            self._incoming.transport.close()  # The client must see the cut, to try again.
        return error_response(502, "api_error", what)

    async def _pass_whole(self, reply: aiohttp.ClientResponse) -> web.Response:
        data = self._upstream.route.scrub(b"".join([chunk async for chunk in _chunks(reply)]))
        if reply.status == 200:
            with contextlib.suppress(*MALFORMED):
                self._meter.read_whole(from_json(data, allow_inf_nan=False))
        else:
            self._meter.metered = _is_unbilled(reply.status, data)
            self._meter.error = f"HTTP {reply.status}: {data[:1000].decode(errors='replace')}"
        if reply.status == 401:  # Providers quote part of a key that they reject.
            self._meter.error = "the provider rejected the runner's key"
            return error_response(401, "authentication_error", self._meter.error)
        return web.Response(status=reply.status, body=data, headers=self._headers(reply))

    async def _pass_stream(self, reply: aiohttp.ClientResponse) -> web.StreamResponse:
        response = web.StreamResponse(headers=self._headers(reply))
        self._streaming = True
        with contextlib.suppress(ConnectionError):
            await response.prepare(self._incoming)
        lines, events = Lines(), Events()
        async for chunk in _chunks(reply):
            await self._pass_lines(lines.feed(chunk), events, response)
        if rest := lines.rest():
            await self._pass_lines(rest + b"\n\n", events, response)
        return response

    async def _pass_lines(self, lines: bytes, events: Events, response: web.StreamResponse) -> None:
        lines = self._upstream.route.scrub(lines)
        for data in events.feed(lines):
            with contextlib.suppress(*MALFORMED):
                done = data == b"[DONE]"
                event = {"type": "[DONE]"} if done else from_json(data, allow_inf_nan=False)
                self._meter.read_event(event)
        if self._meter.finished:
            self._settle()
        if lines and self._incoming.transport:
            with contextlib.suppress(ConnectionError):
                await response.write(lines)

    def _headers(self, reply: aiohttp.ClientResponse) -> dict[str, str]:
        found = {name: reply.headers[name] for name in _REPLY_HEADERS if name in reply.headers}
        return {
            name: self._upstream.route.scrub(value.encode(errors="replace")).decode()
            for name, value in found.items()
        }


async def _chunks(reply: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
    size = 0
    async for chunk in reply.content.iter_any():
        if (size := size + len(chunk)) > MAX_REPLY_BYTES:
            raise _TooLargeError(f"the reply is larger than {MAX_REPLY_BYTES // MIB} MiB")
        yield chunk


def _is_unbilled(status: int, body: bytes) -> bool:
    """Whether the model never saw the request. A timeout or a server's crash proves nothing."""
    if status == 503:  # In JSON it is the API's "overloaded". A proxy's can come after the work.
        return body.lstrip().startswith(b"{")
    return status == 529 or (300 <= status < 500 and status not in (408, 499))
