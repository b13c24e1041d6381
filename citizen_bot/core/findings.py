"""Findings are data: terminal, JSON, annotations and comments all render the same ones."""

from collections.abc import Iterable
from typing import Literal

from citizen_bot.core.model import Model


class Finding(Model):
    """One thing that is wrong, where it is, and how to mend it."""

    rule: str  # A stable slug, such as "model-pinned".
    message: str  # What was found, beside what was expected.
    fix: str
    file: str | None = None
    line: int | None = None
    severity: Literal["error", "warning"] = "error"

    @property
    def place(self) -> str:
        return ":".join(str(part) for part in (self.file, self.line) if part)

    def __str__(self) -> str:
        prefix = f"{self.place}: " if self.place else ""
        return f"{prefix}{self.message} [{self.rule}]\n  Fix: {self.fix}"


def errors(findings: Iterable[Finding]) -> list[Finding]:
    """The findings that fail a check."""
    return [finding for finding in findings if finding.severity == "error"]
