"""One trial's way to the models."""

import asyncio
import logging
import socket
from collections.abc import Mapping
from functools import partial
from typing import Literal

from aiohttp import web
from aiohttp.http import HttpProcessingError

from citizen_bot.bundle.record import Channel
from citizen_bot.gateway.account import Account
from citizen_bot.gateway.admission import COUNT_TOKENS, RefusedError, admit, check_size, protocol_at
from citizen_bot.gateway.exchange import Exchange, Upstream, error_response

_AT_ONCE = 16  # Further requests of the trial wait, unread, which bounds its memory.
# aiohttp would print a trial's garbled HTTP, with a traceback, on the user's terminal.
_SILENT = logging.Logger(__name__, logging.CRITICAL + 1)


class Gate:
    """`connect` and the properties serve any thread. The rest runs in the gateway's loop."""

    def __init__(
        self,
        account: Account,
        upstreams: Mapping[Channel, Upstream],
        marker: str | None,
        front: bool,
    ) -> None:
        self._account, self._upstreams = account, upstreams
        self._marker, self._front = marker, front
        self._loop = asyncio.get_running_loop()
        self._turns = asyncio.Semaphore(_AT_ONCE)
        self._handlers: set[asyncio.Task[object]] = set()
        self._servers = {
            channel: web.Server(partial(self._handle, channel), access_log=None, logger=_SILENT)
            for channel in upstreams
        }
        self._closed = False

    @property
    def refusal(self) -> Literal["trial-cap", "campaign-cap"] | None:
        return self._account.refusal

    @property
    def provider_error(self) -> str | None:
        """What was wrong with the last reply, if anything."""
        return self._account.provider_error

    @property
    def failure(self) -> Exception | None:
        """Why nothing more is forwarded, such as a full disk."""
        return self._account.failure

    def connect(self, channel: Channel = "agent") -> socket.socket:
        """A socket that speaks HTTP. It is closed at once if the channel has no route."""
        ours, theirs = socket.socketpair()
        asyncio.run_coroutine_threadsafe(self._accept(channel, ours), self._loop).result()
        return theirs

    async def _accept(self, channel: Channel, connection: socket.socket) -> None:
        if self._closed or channel not in self._servers:
            connection.close()
        else:
            await self._loop.connect_accepted_socket(self._servers[channel], connection)

    async def close(self) -> None:
        """Drop the clients, and wait until every reply in flight is on record."""
        self._closed = True
        self._account.close()
        for server in self._servers.values():
            for connection in server.connections:
                if connection.transport:
                    connection.transport.abort()
        while self._handlers:
            await asyncio.wait(self._handlers)

    async def _handle(self, channel: Channel, incoming: web.BaseRequest) -> web.StreamResponse:
        # A task of its own, so that nothing that befalls the connection can cancel the metering.
        task = asyncio.create_task(self._answer(channel, incoming))
        self._handlers.add(task)
        task.add_done_callback(self._handlers.discard)
        return await asyncio.shield(task)

    async def _answer(self, channel: Channel, incoming: web.BaseRequest) -> web.StreamResponse:
        try:
            async with self._turns:
                return await self._forward(channel, incoming)
        except RefusedError as refused:
            if not self._closed:
                self._account.refuse(refused)
            # The one status that no agent takes for a passing fault.
            return error_response(403, "permission_error", refused.detail)
        except Exception as error:
            self._account.failure = self._account.failure or error
            return error_response(403, "permission_error", "the gateway has failed")

    async def _forward(self, channel: Channel, incoming: web.BaseRequest) -> web.StreamResponse:
        upstream, path = self._upstreams[channel], incoming.path
        protocol = protocol_at(upstream.route.provider, incoming.method, path)
        admitted = admit(protocol, await _read(incoming), self._marker, self._front)
        meter = protocol.meter()
        if path == COUNT_TOKENS:
            self._account.check_open()
            return await Exchange(incoming, upstream, meter, lambda _: None).run(admitted.body)
        request = await self._account.begin(admitted, channel, path, lambda: not incoming.transport)
        settle = partial(self._account.end, request, meter=meter)
        return await Exchange(incoming, upstream, meter, settle).run(admitted.body)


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
