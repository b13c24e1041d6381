"""The progress bar. It shows counts and spend, and never a result."""

import logging
import time
from typing import Self

from rich import progress
from rich.console import Console

_LOG_SECONDS = 15  # Between lines, where there is no terminal to redraw.

_log = logging.getLogger(__name__)


class Progress:
    """A bar on standard error or, with no terminal, a line now and then."""

    def __init__(self, total: int = 0) -> None:
        self._total = total
        self._console = Console(stderr=True, highlight=False, markup=False)
        self._bar = progress.Progress(
            progress.TextColumn("{task.description}"),
            progress.BarColumn(),
            progress.TimeRemainingColumn(),
            console=self._console,
            refresh_per_second=4,
            transient=True,
            disable=not self._console.is_interactive,
        )
        self._task = self._bar.add_task("", total=None)
        self._logged = (0.0, "")
        self._counted = time.monotonic()
        self._notes: list[str] = []

    def __enter__(self) -> Self:
        self._bar.start()
        self.step("Building images and arms")
        return self

    def __exit__(self, *_: object) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def step(self, description: str) -> None:
        """Shows the name of the step that begins."""
        self._bar.update(self._task, description=description)
        if self._bar.disable:
            self._console.print(description)

    def count(self, what: str, done: int, total: int) -> None:
        """Shows how far a step before the trials is. With no terminal, only a slow one prints."""
        line = f"{what}: {done}/{total}"
        self._bar.update(self._task, description=line, completed=done, total=total)
        if self._bar.disable and time.monotonic() - self._counted > _LOG_SECONDS:
            self._console.print(line)
            self._counted = time.monotonic()

    def note(self, text: str) -> None:
        """Queues a line for the next update, so that a signal handler may call this."""
        self._notes.append(text)

    def trials(
        self, done: int, spent_usd: float, cap_usd: float, outage: str | None = None
    ) -> None:
        """Shows the queued notes, the trials done, the money spent, and any outage."""
        while self._notes:
            note = self._notes.pop(0)
            _log.info("%s", note)
            self._console.print(note)
        line = f"{done}/{self._total} trials, ${spent_usd:,.2f} of ${cap_usd:,.2f} spent"
        if outage:
            line += f"; waiting, because {outage}"
        self._bar.update(self._task, description=line, completed=done, total=self._total)
        due = done == self._total or time.monotonic() - self._logged[0] > _LOG_SECONDS
        if due and line != self._logged[1] and (self._bar.disable or done == self._total):
            self._console.print(line)
            self._logged = (time.monotonic(), line)
