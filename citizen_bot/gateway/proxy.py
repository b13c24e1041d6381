"""One trial's HTTP proxy: it forwards each request until it is answered, and meters the reply."""

import asyncio
import contextlib
import logging
import socket
import time
import urllib.request
from collections.abc import AsyncIterator, Callable, Mapping
from functools import partial
from http.client import HTTPConnection
from typing import Literal, NamedTuple
from urllib.parse import urlencode, urlsplit

import aiohttp
from aiohttp import web
from aiohttp.http import HttpProcessingError
from pydantic_core import from_json

from citizen_bot.bundle.record import Channel, Request
from citizen_bot.core.files import MIB
from citizen_bot.gateway.admission import (
    AdmittedRequest,
    RefusedError,
    admit,
    check_size,
    protocol_at,
)
from citizen_bot.gateway.budget import TrialBudget
from citizen_bot.gateway.keys import Route
from citizen_bot.gateway.outages import Backoff, RetryPolicy, retry_after
from citizen_bot.gateway.request_log import RequestLog
from citizen_bot.providers.faults import Fault, has_no_output
from citizen_bot.providers.protocols.wire import MALFORMED, ApiProtocol, Meter
from citizen_bot.providers.registry import PROVIDERS

_MAX_CONCURRENT = 16  # Further requests of the trial wait, unread, which bounds its memory.
# aiohttp would print a trial's garbled HTTP, with a traceback, on the user's terminal.
_SILENT = logging.Logger(__name__, logging.CRITICAL + 1)

# A try whose cost stays unknown takes its worst case from the campaign's budget.
_MAX_TRIES_IN_DOUBT = 3
# A connection that the provider drops later than this, with no reply, may have been billed.
_DROPPED_SECONDS = 10

MAX_REPLY_BYTES = 128 * MIB
# Every provider's, since a server may speak one vendor's protocol in front of another's models.
_REQUEST_HEADERS = (
    "accept",
    "user-agent",
    *(name for provider in PROVIDERS.values() for name in provider.client_headers),
)
_QUERY = {name: value for provider in PROVIDERS.values() for name, value in provider.client_query}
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


class Outcome(NamedTuple):
    """How a forwarded request ended."""

    status: int | None  # None if no reply began.
    seconds: float
    problem: str | None  # In the gateway's own words, so it is safe to log.
    fault: Fault | None
    unanswered: bool  # It failed, and the client has had none of the model's output.


class Upstream:
    """The provider's API behind one channel. Only this class sends the key."""

    def __init__(self, route: Route, session: aiohttp.ClientSession, policy: RetryPolicy) -> None:
        self.backoff = Backoff(route.api, policy)
        self.route, self.provider = route, PROVIDERS[route.provider]
        self._session = session
        address = urlsplit(route.api)
        direct = address.scheme == "http" or urllib.request.proxy_bypass(address.netloc)
        self._proxy = None if direct else urllib.request.getproxies().get("https")

    async def forward(self, incoming: web.BaseRequest, body: bytes) -> aiohttp.ClientResponse:
        """Posts `body` with the client's path and allowed headers. Returns and raises as `post`."""
        given = incoming.headers
        headers = {name: ",".join(given.getall(name)) for name in _REQUEST_HEADERS if name in given}
        plain = {name: value for name, value in headers.items() if value.isascii()}
        query = urlencode(
            {n: value for n, value in _QUERY.items() if incoming.query.get(n) == value}
        )
        return await self.post(f"{incoming.path}?{query}" if query else incoming.path, plain, body)

    async def post(
        self, path: str, headers: Mapping[str, str], body: bytes
    ) -> aiohttp.ClientResponse:
        """Returns the reply, unread. Raises aiohttp.ClientError or TimeoutError if none comes."""
        fixed = {"content-type": "application/json", "accept-encoding": "identity"}
        return await self._session.post(
            self.route.url(path),
            data=body,
            headers={**headers, **fixed, **self.provider.auth_headers(self.route.key)},
            allow_redirects=False,  # The key would follow.
            proxy=self._proxy,
        )


class TrialProxy:
    """One trial's proxy.

    Any thread may use `connect` and the properties. The rest runs in the gateway's event loop.
    """

    def __init__(
        self,
        trial_budget: TrialBudget,
        upstreams: Mapping[Channel, Upstream],
        marker: str | None,
        marker_first: bool,
        log: RequestLog,
    ) -> None:
        self._log = log
        self._trial_budget, self._upstreams = trial_budget, upstreams
        self._marker, self._marker_first = marker, marker_first
        self._loop = asyncio.get_running_loop()
        self._slots = asyncio.Semaphore(_MAX_CONCURRENT)
        self._handlers: set[asyncio.Task[object]] = set()
        self._servers = {
            channel: web.Server(partial(self._handle, channel), access_log=None, logger=_SILENT)
            for channel in upstreams
        }
        self._closed = False

    @property
    def refusal(self) -> Literal["trial-cap", "campaign-cap"] | None:
        """The cap that stopped the trial, if one did."""
        return self._trial_budget.refusal

    @property
    def provider_error(self) -> str | None:
        """What was wrong with the last reply, if anything."""
        return self._trial_budget.provider_error

    @property
    def fault(self) -> Fault | None:
        """The kind of that error."""
        return self._trial_budget.fault

    @property
    def halt(self) -> str | None:
        """Why the provider can serve this trial no further. The run then pauses."""
        return self._trial_budget.halt

    @property
    def answered(self) -> bool:
        """Whether any model's output has reached the trial. Ask after `settle` or `close`."""
        return self._trial_budget.answered

    @property
    def waited_seconds(self) -> float:
        """The time that the trial has lost to the provider's faults so far."""
        return self._trial_budget.wait_clock.seconds

    @property
    def failure(self) -> Exception | None:
        """Why nothing more is forwarded, such as a full disk."""
        return self._trial_budget.failure

    def connect(self, channel: Channel = "agent") -> socket.socket:
        """Returns a socket that speaks HTTP. It is closed at once if the channel has no route."""
        ours, theirs = socket.socketpair()
        asyncio.run_coroutine_threadsafe(self._accept(channel, ours), self._loop).result()
        return theirs

    async def _accept(self, channel: Channel, connection: socket.socket) -> None:
        if self._closed or channel not in self._servers:
            connection.close()
        else:
            await self._loop.connect_accepted_socket(self._servers[channel], connection)

    def settle(self) -> None:
        """Drops the present clients, and waits until every reply in flight is recorded."""
        asyncio.run_coroutine_threadsafe(self._settle(), self._loop).result()

    async def close(self) -> None:
        """Settles, and refuses all later requests."""
        self._closed = True
        self._trial_budget.close()
        await self._settle()

    def abandon(self) -> None:
        """Stops reading the replies in flight, which are recorded with the bounds of their cost."""
        self._closed = True
        self._trial_budget.close()
        self._drop_clients()
        for handler in self._handlers:
            handler.cancel()

    async def _settle(self) -> None:
        self._drop_clients()
        while self._handlers:
            await asyncio.wait(self._handlers)

    def _drop_clients(self) -> None:
        for server in self._servers.values():
            for connection in server.connections:
                if connection.transport:
                    connection.transport.abort()

    async def _handle(self, channel: Channel, incoming: web.BaseRequest) -> web.StreamResponse:
        # A task of its own, so that a dropped connection cannot cancel the metering.
        task = asyncio.create_task(self._answer(channel, incoming))
        self._handlers.add(task)
        task.add_done_callback(self._handlers.discard)
        return await asyncio.shield(task)

    async def _answer(self, channel: Channel, incoming: web.BaseRequest) -> web.StreamResponse:
        try:
            async with self._slots:
                return await self._forward(channel, incoming)
        except RefusedError as refused:
            self._log.refused(channel, refused)
            if not self._closed:
                self._trial_budget.refuse(refused)
            # 403 is the one status after which no agent tries again.
            return _error_response(403, "permission_error", refused.detail)
        except Exception as error:
            self._log.crashed(channel, error)
            self._trial_budget.failure = self._trial_budget.failure or error
            return _error_response(403, "permission_error", "the gateway has failed")

    async def _forward(self, channel: Channel, incoming: web.BaseRequest) -> web.StreamResponse:
        upstream, path = self._upstreams[channel], incoming.path
        protocol = protocol_at(upstream.provider, incoming.method, path)
        admitted = admit(protocol, await _read(incoming), self._marker, self._marker_first)
        if path not in upstream.provider.free_endpoints:
            return await self._until_answered(channel, incoming, protocol, admitted)
        self._trial_budget.check_open()
        on_reply = partial(self._end_free, channel, path)
        return await Exchange(incoming, upstream, protocol.meter(), on_reply).run(admitted.body)

    async def _until_answered(
        self,
        channel: Channel,
        incoming: web.BaseRequest,
        protocol: ApiProtocol,
        admitted: AdmittedRequest,
    ) -> web.StreamResponse:
        """Each try is a request of its own, in the record and against the budget."""
        upstream, budget = self._upstreams[channel], self._trial_budget
        backoff, failures, in_doubt = upstream.backoff, 0, 0
        if backoff.is_holding:
            budget.check_open()
            await self._wait(channel, incoming, time.monotonic(), 0)
        with contextlib.ExitStack() as stack:
            while True:
                request = await budget.begin(
                    admitted, channel, incoming.path, lambda: not incoming.transport
                )
                meter = protocol.meter()
                on_reply = partial(self._end_billed, request, meter)
                exchange = Exchange(incoming, upstream, meter, on_reply, backoff.succeeded)
                response = await exchange.run(admitted.body)
                if not exchange.may_retry:
                    return response
                backoff.failed(exchange.began, exchange.problem() or "", exchange.retry_after)
                if not failures:
                    stack.enter_context(backoff.retrying())
                failures, in_doubt = failures + 1, in_doubt + (not meter.metered)
                if in_doubt >= _MAX_TRIES_IN_DOUBT or self.waited_seconds >= backoff.policy.trial:
                    return response
                await self._wait(channel, incoming, exchange.began, backoff.policy.delay(failures))

    async def _wait(
        self, channel: Channel, incoming: web.BaseRequest, since: float, seconds: float
    ) -> None:
        """Raises RefusedError if the request is not to be sent after all."""
        backoff, budget = self._upstreams[channel].backoff, self._trial_budget

        def is_unwanted() -> bool:
            return self._closed or not incoming.transport

        if not is_unwanted():
            with budget.wait_clock.waiting(since, channel):
                await backoff.wait(seconds, is_unwanted)
        if backoff.gave_up:
            budget.halt, budget.fault = budget.halt or backoff.pause_reason, "outage"
            budget.check_open()
        if is_unwanted():
            raise RefusedError("closed", "the client left while the provider was failing")

    def _end_free(self, channel: Channel, path: str, outcome: Outcome) -> None:
        self._log.finished_free(channel, path, outcome.seconds, outcome.problem)

    def _end_billed(self, request: Request, meter: Meter, outcome: Outcome) -> None:
        upstream, budget = self._upstreams[request.channel], self._trial_budget
        cost = budget.end(
            request, outcome.status, meter, outcome.fault, unanswered=outcome.unanswered
        )
        self._log.finished(request, cost, outcome.seconds, outcome.problem)
        if outcome.fault == "account":
            budget.halt = account_fault(upstream.route, outcome.status)
        if budget.halt:
            upstream.backoff.pause(budget.halt)


def account_fault(route: Route, status: int | None) -> str:
    """Returns what to tell the user when an API refuses the account itself."""
    if status == 401:
        return f"{route.api} rejects the key in {route.key_name}"
    return f"the account of {route.key_name} at {route.api} is out of credit or at its spend limit"


def open_session() -> aiohttp.ClientSession:
    """Returns an HTTP session for calls to providers. The caller closes it."""
    return aiohttp.ClientSession(
        # Close idle connections before servers do: a request lost on one has an unknown cost.
        connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=4),
        timeout=aiohttp.ClientTimeout(total=3900, sock_connect=30, sock_read=900),
        cookie_jar=aiohttp.DummyCookieJar(),
    )


def describe_error(error: Exception) -> str:
    """Returns an error's text if that is safe to show, and otherwise its type.

    Most of aiohttp's errors can quote the request's headers or a proxy's password.
    """
    is_safe = isinstance(error, aiohttp.ClientConnectorError | _TooLargeError)
    return str(error) if is_safe else type(error).__name__


class EventParser:
    """Reads server-sent events from whole lines."""

    def __init__(self) -> None:
        self._data: list[bytes] = []

    def feed(self, lines: bytes) -> list[bytes]:
        """Returns the data of each event that these whole lines complete."""
        events = []
        for line in lines.splitlines():
            if line.startswith(b"data:"):
                self._data.append(line[5:].removeprefix(b" "))
            elif not line and self._data:
                events.append(b"\n".join(self._data))
                self._data = []
        return events


class Exchange:
    """Forwards one request and reads the reply to its end, even if the client leaves.

    A stream is held back until its first output, so that a failure before that can be retried.
    `on_reply` is called exactly once, before the client has the whole reply, so that its next
    request finds this one charged. `on_answer` is called when the model's output begins.
    """

    def __init__(
        self,
        incoming: web.BaseRequest,
        upstream: Upstream,
        meter: Meter,
        on_reply: Callable[[Outcome], None],
        on_answer: Callable[[], None] = lambda: None,
    ) -> None:
        self.began = time.monotonic()
        self.retry_after = 0.0
        self._incoming, self._upstream, self._meter = incoming, upstream, meter
        self._on_reply: Callable[[Outcome], None] | None = on_reply
        self._on_answer = on_answer
        self._status: int | None = None
        self._connection_fault: str | None = None
        self._fault: Fault | None = None
        self._streaming = self._unanswered = self._retry_forbidden = False

    @property
    def may_retry(self) -> bool:
        """Whether the failure may pass, and the client has been sent nothing."""
        return self._unanswered and self._fault == "outage" and not self._retry_forbidden

    async def run(self, body: bytes) -> web.StreamResponse:
        """Returns the provider's response for the client, or a 502 if the connection failed."""
        try:
            async with await self._upstream.forward(self._incoming, body) as reply:
                self._status, self.retry_after = reply.status, retry_after(reply.headers)
                self._retry_forbidden = reply.headers.get("x-should-retry") == "false"
                if reply.status == 200 and reply.content_type == "text/event-stream":
                    return await self._pass_stream(reply)
                return await self._pass_whole(reply)
        except (aiohttp.ClientError, TimeoutError) as error:
            return self._failed(error)
        finally:
            self._record_reply()

    def _record_reply(self) -> None:
        on_reply, self._on_reply = self._on_reply, None
        if on_reply:
            problem, seconds = self.problem(), time.monotonic() - self.began
            self._meter.error = self._meter.error or problem
            on_reply(Outcome(self._status, seconds, problem, self._fault, self._unanswered))

    def problem(self) -> str | None:
        """Returns what went wrong. Unlike the meter's error, it never quotes the provider."""
        if self._connection_fault:
            return self._connection_fault
        if not self._meter.error:
            return None if self._meter.finished else "the reply ended early"
        if self._status == 200:
            return "the provider's reply held an error"
        return f"the provider answered HTTP {self._status}"

    def _failed(self, error: Exception) -> web.Response:
        what = f"the connection to the provider failed ({describe_error(error)})"
        self._meter.error = self._connection_fault = what
        if self._streaming and self._incoming.transport:
            self._incoming.transport.close()  # The client must see the cut, to try again.
        if not isinstance(error, _TooLargeError):
            self._fault, self._unanswered = "outage", not self._streaming
            is_early = time.monotonic() - self.began < _DROPPED_SECONDS
            dropped = self._status is None and is_early
            refused = self._status not in (None, 200)
            self._meter.metered |= dropped or refused or isinstance(error, NEVER_SENT)
        return _error_response(502, "api_error", what)

    def _note_error(self, status: int, reply: object, *, unanswered: bool) -> None:
        """An error before any output costs no more than the usage that came with it."""
        self._fault = self._upstream.provider.fault_of(status, reply)
        self._unanswered = unanswered
        self._meter.metered |= unanswered

    async def _pass_whole(self, reply: aiohttp.ClientResponse) -> web.Response:
        data = self._upstream.route.scrub(b"".join([chunk async for chunk in _chunks(reply)]))
        parsed, has_output = None, False
        with contextlib.suppress(*MALFORMED):
            parsed = from_json(data, allow_inf_nan=False)
            self._meter.read_whole(parsed)
        with contextlib.suppress(*MALFORMED):
            has_output = bool(self._meter.reply_parts())
        if reply.status != 200:
            self._meter.error = f"HTTP {reply.status}: {data[:1000].decode(errors='replace')}"
        if self._meter.error:
            self._note_error(reply.status, parsed, unanswered=not has_output)
        else:
            self._on_answer()
        if self._upstream.provider.rejects_key(reply.status, data):
            self._fault = "account"
        if reply.status == 401:  # Providers quote part of a key that they reject.
            self._meter.error = "the provider rejected the runner's key"
            return _error_response(401, "authentication_error", self._meter.error)
        return web.Response(status=reply.status, body=data, headers=self._headers(reply))

    async def _pass_stream(self, reply: aiohttp.ClientResponse) -> web.StreamResponse:
        response, events = web.StreamResponse(headers=self._headers(reply)), EventParser()
        held: list[bytes] = []
        async for unscrubbed in _whole_lines(reply):
            held.append(lines := self._upstream.route.scrub(unscrubbed))
            has_output = self._read_events(events.feed(lines))
            if self._unanswered:
                break
            if has_output and not self._streaming:
                self._streaming = True
                self._on_answer()
                with contextlib.suppress(ConnectionError):
                    await response.prepare(self._incoming)
            if self._streaming:
                lines, held = b"".join(held), []
                if lines and self._incoming.transport:
                    with contextlib.suppress(ConnectionError):
                        await response.write(lines)
        if self._streaming:
            return response
        if not (self._unanswered or self._meter.finished):
            self._connection_fault = "the reply ended early"
            self._fault, self._unanswered = "outage", True
        return web.Response(body=b"".join(held), headers=self._headers(reply))

    def _read_events(self, events: list[bytes]) -> bool:
        """Meters the events, and returns whether the model's output has begun."""
        has_output = self._streaming
        for data in events:
            event, had_error, done = None, self._meter.error, data == b"[DONE]"
            with contextlib.suppress(*MALFORMED):
                event = {"type": "[DONE]"} if done else from_json(data, allow_inf_nan=False)
                self._meter.read_event(event)
            has_output = has_output or not has_no_output(event)
            if self._meter.error and not had_error:
                self._note_error(200, event, unanswered=not has_output)
                if self._unanswered:
                    return False
        if self._meter.finished:
            self._record_reply()
        return has_output

    def _headers(self, reply: aiohttp.ClientResponse) -> dict[str, str]:
        found = {name: reply.headers[name] for name in _REPLY_HEADERS if name in reply.headers}
        return {
            name: self._upstream.route.scrub(value.encode(errors="replace")).decode()
            for name, value in found.items()
        }


class LineBuffer:
    """Cuts a stream's chunks at line ends, so that no key or event is ever seen in halves."""

    def __init__(self) -> None:
        self._open: list[bytes] = []

    def feed(self, chunk: bytes) -> bytes:
        """Returns the lines that this chunk completes."""
        whole, end, rest = chunk.rpartition(b"\n")
        if not end:
            self._open.append(rest)
            return b""
        lines, self._open = b"".join([*self._open, whole, end]), [rest]
        return lines

    def rest(self) -> bytes:
        """Returns the last line, which has no line end."""
        return b"".join(self._open)


def connection_to(proxy: TrialProxy, channel: Channel) -> HTTPConnection:
    """Returns an HTTP connection to a trial's proxy, for a client in this process."""
    connection = HTTPConnection("gateway")
    connection.auto_open = 0  # It must never look that name up.
    connection.sock = proxy.connect(channel)
    return connection


async def _read(incoming: web.BaseRequest) -> bytes:
    body = bytearray()
    try:
        if incoming.headers.get("expect", "").lower() == "100-continue":
            await incoming.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        async for chunk in incoming.content.iter_any():
            body += chunk
            check_size(len(body))
    except (ConnectionError, HttpProcessingError, web.RequestPayloadError) as error:
        raise RefusedError("not-allowed", "the request's body is cut short or garbled") from error
    return bytes(body)


class _TooLargeError(aiohttp.ClientError):
    """The gateway stopped reading a reply."""


def _error_response(status: int, kind: str, message: str) -> web.Response:
    """In a shape that the clients of all three protocols read."""
    error = {"type": kind, "message": f"citizen-bot gateway: {message}"}
    return web.json_response({"type": "error", "error": error}, status=status)


async def _whole_lines(reply: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
    lines = LineBuffer()
    async for chunk in _chunks(reply):
        yield lines.feed(chunk)
    if rest := lines.rest():
        yield rest + b"\n\n"


async def _chunks(reply: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
    size = 0
    async for chunk in reply.content.iter_any():
        if (size := size + len(chunk)) > MAX_REPLY_BYTES:
            raise _TooLargeError(f"the reply is larger than {MAX_REPLY_BYTES // MIB} MiB")
        yield chunk
