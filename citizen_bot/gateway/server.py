"""The gateway, a trial's only way to a model: it adds the key, meters and enforces the budget."""

import asyncio
import json
import threading
from collections.abc import Callable, Coroutine, Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Self, TypeVar

import aiohttp

from citizen_bot.bundle.record import Channel, Entry
from citizen_bot.core.errors import CheckFailedError, PrerequisiteError
from citizen_bot.gateway.budget import CampaignBudget, TrialBudget
from citizen_bot.gateway.keys import Route
from citizen_bot.gateway.marker import marker_goes_first, marker_text
from citizen_bot.gateway.proxy import NEVER_SENT, TrialProxy, Upstream, describe_error, open_session
from citizen_bot.gateway.request_log import RequestLog
from citizen_bot.plan.model import Plan

T = TypeVar("T")

_PROBE_SECONDS = 45  # More than a connection may take, to tell an unreachable API from a slow one.


class Gateway:
    """A context manager that runs the trials' proxies in one thread. It listens on no port.

    With `root`, the user's repository, it looks into plugins to see where the cache marker must go.
    Raises CheckFailedError if the plan has no price table.
    """

    def __init__(
        self,
        plan: Plan,
        routes: Mapping[Channel, Route],
        campaign_budget: CampaignBudget,
        root: Path | None = None,
    ) -> None:
        if plan.prices is None:
            raise CheckFailedError("The plan has no price table. Run `citizen-bot plan pin` on it.")
        self.prices, self.campaign_budget = plan.prices, campaign_budget
        self._plan, self._routes = plan, routes
        self._unlabelled = count(1)
        self._marker_first = plan.isolate_cache and marker_goes_first(plan, root)

    def __enter__(self) -> Self:
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="gateway", daemon=True)
        self._thread.start()
        self._run(self._start())
        return self

    def __exit__(self, *_: object) -> None:
        self._run(self._stop())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    @contextmanager
    def trial(
        self, append: Callable[[Entry], None], marker: str | None, label: str | None = None
    ) -> Iterator[TrialProxy]:
        """Yields a proxy for one trial, which gives each entry of its record to `append`.

        `marker` seeds the cache marker: any text that no other trial has had, in any run. `label`
        names the trial in the log. Leaving waits until each reply in flight is recorded, and then
        raises whatever `append` or the proxy raised.
        """
        proxy = self._run(self._open(append, marker, label))
        try:
            yield proxy
        finally:
            self._run(proxy.close())
        if proxy.failure:
            raise proxy.failure

    def _run(self, work: Coroutine[object, object, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _start(self) -> None:
        self._session = open_session()
        self._upstreams = {name: Upstream(to, self._session) for name, to in self._routes.items()}

    async def _open(
        self, append: Callable[[Entry], None], marker: str | None, label: str | None
    ) -> TrialProxy:
        trial_budget = TrialBudget(
            append, self.prices, self._plan.budget.trial_usd, self.campaign_budget
        )
        text = marker_text(marker) if marker and self._plan.isolate_cache else None
        log = RequestLog(label or f"proxy {next(self._unlabelled)}")
        return TrialProxy(trial_budget, self._upstreams, text, self._marker_first, log)

    async def _stop(self) -> None:
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)
        await self._session.close()


def check_routes(routes: Mapping[Channel, Route]) -> None:
    """Sends each API its provider's probe, which cannot be billed.

    Raises PrerequisiteError if a key is rejected or an API cannot be reached. Any other answer
    passes, since it proves nothing.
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
    path, headers, body = upstream.provider.probe
    data = json.dumps(body).encode()
    try:
        async with (
            asyncio.timeout(_PROBE_SECONDS),
            await upstream.post(path, headers, data) as reply,
        ):
            return upstream.provider.rejects_key(reply.status, await reply.content.read(4096))
    except NEVER_SENT as error:
        raise PrerequisiteError(
            f"{upstream.route.api} cannot be reached ({describe_error(error)}), "
            "so nothing was started. "
            "Check the address and the runner's network."
        ) from None
    except (aiohttp.ClientError, TimeoutError):
        return False
