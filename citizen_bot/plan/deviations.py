"""The deviation log: the one part of a plan that may grow after the first trial.

- 2027-01-05: Trials cost more than the pilot's did.
  change: budget.campaign_usd = 120
"""

import datetime
import re
from collections.abc import Iterator

from pydantic import Field, ValidationError

from citizen_bot.core.findings import Finding
from citizen_bot.core.model import Model
from citizen_bot.plan.layout import without_comments

_ENTRY = re.compile(r"(?:[-*+] +|\d+[.)] +|#+ +)?[*_]*(\d{4}-\d\d-\d\d)(?!\d)[*_:.,–— \t-]*(.*)")
_NEW_ITEM = re.compile(r"[-*+] |\d+[.)] |#+ ")
_CHANGE = re.compile(r"[-*+`\s]*change:[`\s]*([\w.]+)[`\s]*[=:](.*)", re.I)
_EMPTY = re.compile(r"[-*_ ]*(none|no deviations|no entries)( yet| so far)?[*_. ]*", re.I)
_MOST_FINDINGS = 100
_CHANGEABLE = {
    "budget.campaign_usd": "campaign_usd",
    "campaign_usd": "campaign_usd",
    "concurrency": "concurrency",
}


class Deviation(Model):
    date: datetime.date
    text: str  # All of the entry but its date.
    line: int
    campaign_usd: float | None = Field(default=None, gt=0)
    concurrency: int | None = Field(default=None, ge=1, le=256)


class _EntryError(Exception):
    """Holds a message and its fix."""


def read_log(text: str, path: str, first_line: int) -> tuple[list[Deviation], list[Finding]]:
    deviations: list[Deviation] = []
    findings: list[Finding] = []
    for line, entry in _entries(text, first_line):
        if len(findings) == _MOST_FINDINGS:
            break
        try:
            deviations.append(_deviation(entry, line, deviations[-1] if deviations else None))
        except _EntryError as error:
            message, fix = error.args
            findings.append(
                Finding(
                    rule="deviation-log",
                    message=f"{message.rstrip('.')}.",
                    fix=fix,
                    file=path,
                    line=line,
                )
            )
    return deviations, findings


def _entries(text: str, first_line: int) -> list[tuple[int, list[str]]]:
    entries: list[tuple[int, list[str]]] = []
    for number, line in enumerate(without_comments(text).split("\n"), first_line):
        if not line.strip() or (not entries and _EMPTY.fullmatch(line.strip())):
            continue
        under_heading = entries and entries[-1][1][0].startswith("#") and line[0] != "#"
        undated = _NEW_ITEM.match(line) and not (under_heading or _CHANGE.match(line))
        if not entries or undated or _ENTRY.match(line):
            entries.append((number, []))
        entries[-1][1].append(line.strip())
    return entries


def _deviation(lines: list[str], line: int, previous: Deviation | None) -> Deviation:
    if not (start := _ENTRY.match(lines[0])):
        raise _EntryError(
            f"The deviation log holds text that is not a dated entry: {lines[0][:60]}",
            "Start each entry with `- YYYY-MM-DD:`. Sections go above the log.",
        )
    if not (body := list(filter(None, [start[2], *lines[1:]]))):
        raise _EntryError("The entry has only a date", "Say what changed, and why.")
    fields = {"date": start[1], "text": "\n".join(body), "line": line, **dict(_changes(body))}
    try:
        deviation = Deviation.model_validate(fields)
    except ValidationError as error:
        fault = error.errors()[0]
        message = f"The entry's {fault['loc'][0]} is `{fault['input']}`. {fault['msg']}"
        raise _EntryError(message, "Correct it, with nothing after the value.") from error
    if previous and deviation.date < previous.date:
        raise _EntryError(
            f"An entry of {deviation.date} follows one of {previous.date}",
            "Append entries at the end, each with the date on which it was written.",
        )
    return deviation


def _changes(body: list[str]) -> Iterator[tuple[str, str]]:
    for line in body:
        if not (change := _CHANGE.match(line)):
            if re.search(r"\bchange:[`\s]*(budget|campaign_usd|concurrency)", line, re.I):
                fix = "Put it on a line of its own, as `change: concurrency = 4`."
                raise _EntryError(f"The change cannot be read: {line[:60]}", fix)
        elif field := _CHANGEABLE.get(change[1].lower()):
            yield field, change[2].strip("`$ \t").rstrip(".`")
        else:
            raise _EntryError(
                f"An entry cannot change `{change[1]}`",
                "Only `budget.campaign_usd` and `concurrency` can change. "
                "For anything else, register a new plan.",
            )
