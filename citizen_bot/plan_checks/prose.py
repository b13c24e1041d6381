"""Item 1: every section has content, or "none" and a reason."""

import re
from collections.abc import Iterator

from citizen_bot.core.findings import Finding
from citizen_bot.plan.document import DEVIATION_LOG, SECTIONS, PlanDocument
from citizen_bot.plan.validation import did_you_mean, dotted

_PLACEHOLDER = re.compile(r"^[^\w\n]*(TODO|TBD|FIXME)\b", re.MULTILINE)
_NOTHING = {"none", "na", "notapplicable", "todo", "tbd"}


def prose_findings(document: PlanDocument) -> Iterator[Finding]:
    headings = document.layout.headings
    last_line = min(document.layout.frozen_lines + 1, len(document.layout.lines)) or 1
    others = [heading.title for heading in headings if heading.title not in SECTIONS]
    for name in SECTIONS:
        lines = [heading.start + 1 for heading in headings if heading.title == name]
        if not lines:
            near = did_you_mean(name, others).replace("Did you mean", "Is it")
            fix = f"{near}Add `## {name}` above the deviation log."
            yield _finding(
                document, "section-missing", last_line, f"There is no {name} section.", fix
            )
        elif len(lines) > 1:
            message = f"There are {len(lines)} {name} sections."
            yield _finding(document, "section-repeated", lines[1], message, "Join them.")
        elif fault := _blank(document.sections[name]):
            fix = 'Write it, or write "None" and why.'
            yield _finding(document, "section-blank", lines[0], f"{name} {fault}.", fix)
    if document.layout.log is None:
        message, fix = "There is no deviation log.", f"End the plan with `## {DEVIATION_LOG}`."
        yield _finding(document, "section-missing", last_line, message, fix)


def placeholder_findings(document: PlanDocument) -> Iterator[Finding]:
    for keys, text in document.tree.texts():
        if keys and keys[0] not in document.broken and re.match(r"TODO(:|$)", text):
            message = f"`{dotted(keys)}` is still the draft's placeholder."
            yield document.finding("placeholder", keys, message, "Replace it.")


def _blank(text: str) -> str | None:
    if not (letters := re.sub(r"[\W_]+", "", text)):
        return "is empty"
    if _PLACEHOLDER.search(text):
        return "still holds a placeholder"
    return "gives no reason" if letters.lower() in _NOTHING else None


def _finding(document: PlanDocument, rule: str, line: int, message: str, fix: str) -> Finding:
    return Finding(rule=rule, message=message, fix=fix, file=document.path, line=line)
