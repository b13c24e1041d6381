"""Writing a report and its profile. Neither ever replaces a file."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

from citizen_bot.core.errors import InputError
from citizen_bot.qualification.profile import profile_of
from citizen_bot.qualification.report import Report


@dataclass(frozen=True)
class Outputs:
    """Checks both paths when it is made, which is before the work."""

    report: Path
    profile: Path | None

    def __post_init__(self) -> None:
        for path in (self.report, self.profile):
            if path and os.path.lexists(path):
                raise InputError(f"{path}: already exists, and is not replaced. Give a new path.")
        if self.profile and self.profile.resolve() == self.report.resolve():
            raise InputError(f"{self.profile}: the report and the profile need a path each.")
        if self.profile:
            self._report_path(self.profile)

    def write(self, report: Report) -> list[Path]:
        """The profile is written only for an eligible report."""
        _create(self.report, report.model_dump_json(indent=1))
        if not (self.profile and report.eligible):
            return [self.report]
        profile = profile_of(report.model_dump(mode="json"), self._report_path(self.profile))
        _create(self.profile, json.dumps(profile, indent=1))
        return [self.report, self.profile]

    def _report_path(self, profile: Path) -> str:
        folder, report = profile.resolve().parent, self.report.resolve()
        if not report.is_relative_to(folder):
            raise InputError(f"{self.report}: put the report in or below the folder of {profile}.")
        return report.relative_to(folder).as_posix()


def _create(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    file = path.open("xb")
    try:
        with file:
            file.write(text.encode() + b"\n")
    except BaseException:
        path.unlink()  # Half a file would block the next try.
        raise
