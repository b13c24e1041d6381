"""A trial's only way out. It adds the key, meters each request and holds the budget."""

import asyncio
import threading
from collections.abc import Callable, Coroutine, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Self, TypeVar

from citizen_bot.bundle.record import Channel, Entry
from citizen_bot.core.errors import CheckFailedError
from citizen_bot.gateway.account import Account
from citizen_bot.gateway.exchange import Upstream, open_session
from citizen_bot.gateway.gate import Gate
from citizen_bot.gateway.keys import Route
from citizen_bot.gateway.marker import marker_text, marks_front
from citizen_bot.gateway.purse import Purse
from citizen_bot.plan.model import Plan

T = TypeVar("T")


class Gateway:
    """Runs in a thread of its own and listens on no port.

    With `root`, the user's repository, it looks into plugins to see where the marker must go.
    """

    def __init__(
        self, plan: Plan, routes: Mapping[Channel, Route], purse: Purse, root: Path | None = None
    ) -> None:
        if plan.prices is None:
            raise CheckFailedError("The plan has no price table. Run `citizen-bot plan pin` on it.")
        self.prices, self.purse = plan.prices, purse
        self._plan, self._routes = plan, routes
        self._front = plan.isolate_cache and marks_front(plan, root)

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
    def trial(self, append: Callable[[Entry], None], marker: str | None) -> Iterator[Gate]:
        """`marker` is any text that no other trial has had, in this run or an earlier one.

        Leaving waits until each reply in flight is recorded. If `append` raised, it raises that.
        """
        gate = self._run(self._open(append, marker))
        try:
            yield gate
        finally:
            self._run(gate.close())
        if gate.failure:
            raise gate.failure

    def _run(self, work: Coroutine[object, object, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _start(self) -> None:
        self._session = open_session()
        self._upstreams = {name: Upstream(to, self._session) for name, to in self._routes.items()}

    async def _open(self, append: Callable[[Entry], None], marker: str | None) -> Gate:
        account = Account(append, self.prices, self._plan.budget.trial_usd, self.purse)
        text = marker_text(marker) if marker and self._plan.isolate_cache else None
        return Gate(account, self._upstreams, text, self._front)

    async def _stop(self) -> None:
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)
        await self._session.close()
