"""Findings are data: terminal, JSON, annotations and comments all render the same ones."""

from collections.abc import Iterable
from typing import Literal

from pydantic import Field

from citizen_bot.core.model import Model


class Finding(Model):
    """One thing that is wrong, where it is, and how to mend it."""

    rule: str = Field(description='A stable name for the check, such as "model-pinned".')
    message: str = Field(description="What was found, beside what was expected.")
    fix: str = Field(description="What to do about it.")
    file: str | None = Field(default=None, description="The file that it is in, if any.")
    line: int | None = Field(default=None, description="The line in that file, from 1, if known.")
    severity: Literal["error", "warning"] = Field(
        default="error", description="An error fails the check. A warning does not."
    )

    @property
    def place(self) -> str:
        return ":".join(str(part) for part in (self.file, self.line) if part)

    def __str__(self) -> str:
        prefix = f"{self.place}: " if self.place else ""
        return f"{prefix}{self.message} [{self.rule}]\n  Fix: {self.fix}"


def errors(findings: Iterable[Finding]) -> list[Finding]:
    """Returns the findings that fail a check, leaving out warnings."""
    return [finding for finding in findings if finding.severity == "error"]
