"""The errors a user can cause. The command line catches them once and prints no traceback."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from citizen_bot.core.findings import Finding


class CitizenError(Exception):
    """Says what went wrong, where, and what to do next."""

    exit_code = 2

    def __init__(self, message: str, findings: Iterable["Finding"] = ()) -> None:
        self.message = message
        self.findings = tuple(findings)
        super().__init__("\n".join([message, *map(str, self.findings)]))


class InputError(CitizenError):
    """Bad usage or unreadable input."""


class PrerequisiteError(CitizenError):
    """Something the command needs, such as Docker, git or a key, is missing or not answering."""


class CheckFailedError(CitizenError):
    """The input was understood, and a check refused it."""

    exit_code = 1
