"""The checks of each trial that only a qualification has."""

import re
from collections.abc import Iterator

from citizen_bot.bundle.observed import Material, Observed
from citizen_bot.bundle.record import Check, Exit, Message, Output, Reply
from citizen_bot.plan.case_outline import CaseOutline, outline_of
from citizen_bot.plan.qualification import selector_of
from citizen_bot.plan.selector import SCORING_ARMS, Selector
from citizen_bot.plan.source_page import SourceText, first_page
from citizen_bot.qualification import prompt
from citizen_bot.qualification.rendering import complement, droppable, render, span_fault
from citizen_bot.qualification.settings import settings_of
from citizen_bot.verifier.checks import Checks, Note, broken, caution
from citizen_bot.verifier.evidence import Trial

MEASUREMENTS, PRIVATE, PUBLISHED = Checks(), Checks(), Checks()
_SEAL = re.compile(r'"?sha256:[0-9a-f]{64}["\n]?')
_REDACTED = re.compile(r"\[(?:REDACTED|HOST PATH)\]")


def case_of(trial: Trial) -> CaseOutline | None:
    task = trial.bundle.task_entries.get(trial.row.task)
    return task.case if task else None


@MEASUREMENTS.add_for_each_trial(
    "answers-graded", "recomputed", "A task passes only if its answer's seal is the pinned one."
)
def _graded(trial: Trial) -> Iterator[Note]:
    observed, case = trial.record.last(Observed), case_of(trial)
    if trial.record.last(Check) is None or case is None:
        return
    if observed is None:
        yield broken("It is graded, and has no observation", trial.file)
    elif trial.row.outcome == "completed" and trial.row.passed != (observed.answer == case.answer):
        yield broken("Its grade is not what its answer and the pinned answer give", trial.file)


@MEASUREMENTS.add_for_each_trial(
    "omissions-derived",
    "recomputed",
    "Each arm omits only what its rule and the selector's scores allow, from the planned page.",
)
def _omissions(trial: Trial) -> Iterator[Note]:
    selector = selector_of(trial.bundle.plan)
    for observed in trial.record.all(Observed):
        yield from (
            broken(fault, trial.file) for fault in _faults(observed, trial.row.arm, selector)
        )


def _faults(observed: Observed, arm: str, selector: Selector) -> Iterator[str]:
    shown, page = observed.shown, observed.shown.page
    planned = (1, selector.max_lines, selector.max_bytes)
    if (page.start_line, page.max_lines, page.max_bytes) != planned:
        yield "Its page is not cut as the plan says"
    if observed.spans and arm not in SCORING_ARMS:
        yield f"It has a selector's scores, and is of arm {arm}"
    if fault := span_fault(observed.spans, page.start_line, page.end_line):
        yield f"In its scores, {fault}"
    if observed.selection_ms > observed.preprocessing_ms:
        yield "Its preprocessing time does not cover its selection time"
    is_whole = shown.sha256 == page.text_sha256
    if is_whole or arm != "local":
        omitted = droppable(observed.spans, selector) if arm == "select" and not is_whole else []
        kept = complement(omitted, page.start_line, page.end_line)
        if list(shown.kept) != kept or not (is_whole or omitted):
            yield "The lines that it retains are not those that its arm and scores give"


@PRIVATE.add_for_each_trial(
    "sources-withheld", "recomputed", "The records hold seals in place of the sources' text."
)
def _withheld(trial: Trial) -> Iterator[Note]:
    if not all(text is None or _SEAL.fullmatch(str(text)) for text in _texts(trial)):
        fix = "Do not publish this bundle. Build it again from its run folders."
        yield broken("It holds text that the plan keeps private", trial.file, fix=fix)


def _texts(trial: Trial) -> Iterator[object]:
    for entry in trial.record.entries():
        match entry:
            case Message(content=text) | Output(text=text) | Observed(material=text):
                yield text
            case Reply():
                yield from (entry.error, *(call.input for call in entry.tool_calls))
            case Exit():
                yield from (entry.report.answer, entry.report.error)


@PUBLISHED.add_for_each_trial(
    "sources-derived",
    "recomputed",
    "Each page, retained range, answer and count of recoveries derives from the published text.",
)
def _derived(trial: Trial) -> Iterator[Note]:
    observed, case = trial.record.last(Observed), case_of(trial)
    if observed is None or case is None:
        return
    if (material := observed.material) is None:
        yield broken("The plan publishes its sources, and this trial's is missing", trial.file)
        return
    source = SourceText(material.source, case.source_sha256)
    if outline_of(material.case, source, case.label_method) == case:
        yield from (
            broken(f"Its {part} does not derive from its text", trial.file)
            for part in _underived(trial, observed, material, source)
        )
    elif _REDACTED.search(material.source):
        yield caution(f"The source of {case.task_id} was redacted, so its pages are declared.")
    else:
        yield broken("Its source or its labels are not those that the plan pins", trial.file)


def _underived(
    trial: Trial, observed: Observed, material: Material, source: SourceText
) -> Iterator[str]:
    plan, ended = trial.bundle.plan, trial.record.last(Exit)
    selector, source_class = selector_of(plan), material.case.source_class
    page = first_page(source, selector.max_lines, selector.max_bytes)
    rendered = render(trial.row.arm, page, source_class, observed.spans, settings_of(plan))
    if rendered.shown(page) != observed.shown:
        yield "page"
    reply = ended.report.answer if ended else None
    if prompt.sealed_answer(reply, source) != observed.answer and not _REDACTED.search(reply or ""):
        yield "answer"
    calls = (call for each in trial.record.all(Reply) for call in each.tool_calls)
    if prompt.recoveries(calls) != observed.recovery_calls:
        yield "count of recoveries"
