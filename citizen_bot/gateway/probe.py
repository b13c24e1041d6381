"""Trying each key before a run starts, so that a wrong one costs neither its start nor a trial."""

import asyncio
from collections.abc import Mapping

import aiohttp

from citizen_bot.bundle.record import Channel
from citizen_bot.core.errors import PrerequisiteError
from citizen_bot.gateway.admission import ENDPOINTS
from citizen_bot.gateway.exchange import NEVER_SENT, Upstream, describe, open_session
from citizen_bot.gateway.keys import Route

_SECONDS = 45  # More than a connection may take, to tell an unreachable API from a slow one.
_HEADERS = {"anthropic-version": "2023-06-01"}


def check_routes(routes: Mapping[Channel, Route]) -> None:
    """Sends each API an empty request, which names no model and so cannot be billed.

    Only a rejected key or no connection at all is refused. Any other answer proves nothing.
    """
    asyncio.run(_check_all(routes))


async def _check_all(routes: Mapping[Channel, Route]) -> None:
    async with open_session() as session:
        for route in dict.fromkeys(routes.values()):
            if await _is_rejected(Upstream(route, session)):
                raise PrerequisiteError(
                    f"{route.api} rejects the key in {route.key_name}, so nothing was started. "
                    "Set a valid key on the runner."
                )


async def _is_rejected(upstream: Upstream) -> bool:
    path = next(iter(ENDPOINTS[upstream.route.provider]))
    try:
        async with asyncio.timeout(_SECONDS), await upstream.post(path, _HEADERS, b"{}") as reply:
            # A valid key that is limited to another endpoint may get a 401 about its scopes.
            return reply.status == 401 and b"scope" not in await reply.content.read(4096)
    except NEVER_SENT as error:
        raise PrerequisiteError(
            f"{upstream.route.api} cannot be reached ({describe(error)}), so nothing was started. "
            "Check the address and the runner's network."
        ) from None
    except (aiohttp.ClientError, TimeoutError):
        return False
