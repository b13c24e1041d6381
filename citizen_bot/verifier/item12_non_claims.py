"""Item 12: "What we do not claim", and a report that claims no more than the intervals do.

A later release words its reports differently, so these checks look for facts and not sentences.
"""

import re
from collections.abc import Iterator

from citizen_bot.bundle.index import PLAN, REPORT
from citizen_bot.rules.model import Analysis
from citizen_bot.verifier.checks import (
    Checks,
    Note,
    broken,
    contains_words,
    figure_notes,
    letters_only,
)
from citizen_bot.verifier.evidence import Published

CHECKS = Checks()
_SECTION = re.compile(r"^#+ +What we do not claim *\n(.*?)(?=^#|^<details|\Z)", re.M | re.S | re.I)
_HEADING = re.compile(r"^#+ +\W*(.*)", re.M)
_VERDICT = re.compile(r"supported|not supported|inconclusive", re.I)
_SAVING = re.compile(
    r"(?<![\d.])(\d{1,3}(?:\.\d{1,9})?) ?% (?:cheaper|less|fewer|faster|lower)", re.I
)


@CHECKS.add_for_report(
    "non-claims",
    "What we do not claim names the model, agent, task kinds, magnitude and uncredited mechanisms.",
)
def _section(published: Published) -> Iterator[Note]:
    if (section := _SECTION.search(published.report)) is None:
        yield broken('It has no section "What we do not claim"', REPORT)
        return
    written = letters_only(section[1])
    for what, words in _must_name(published):
        if not contains_words(written, words):
            yield broken(f'"What we do not claim" leaves out {what}', REPORT)


def _must_name(published: Published) -> Iterator[tuple[str, str]]:
    plan, analysis = published.run.plan, published.derived.analysis
    yield f"the model {plan.model.id}", plan.model.id
    for text in plan.not_claimed:
        yield f"the author's own entry: {text[:80]}", text
    if analysis is None:
        return
    yield f"the agent's version {plan.agent.version}", plan.agent.version
    yield "the tasks", "task"
    yield "the size of the saving", "saving"
    for effect in analysis.mechanisms:
        if not effect.fired:
            yield f"the mechanism {effect.mechanism}, which never fired", effect.mechanism
    if any(condition.figure == "long-ratio" for condition in analysis.conditions):
        yield "the outcome of the stop condition", "stop condition"


@CHECKS.add_for_report("verdict-stated", "report.md is headed by the verdict that derives again.")
def _verdict(published: Published) -> Iterator[Note]:
    derived, headings = published.derived, _HEADING.findall(published.report)
    first = headings[0] if headings else ""
    if derived.exploratory != first.lower().startswith("exploratory"):
        label = "is exploratory" if derived.exploratory else "is not exploratory"
        yield broken(f"Its heading does not show that the run {label}", REPORT)
    stated = {m[0].lower().replace(" ", "-") for m in map(_VERDICT.match, headings) if m}
    if stated - {derived.verdict}:
        yield broken("A heading states a verdict that the rows do not give", REPORT)


@CHECKS.add_for_report("magnitude", "No saving is stated beyond the bound of its interval.")
def _magnitude(published: Published) -> Iterator[Note]:
    yield from figure_notes(published, 12)
    most = max(_savings(published.derived.analysis), default=0)
    # The plan may quote the saving that it hopes for, and the report quotes the plan.
    quoted = letters_only(published.plan_text)
    for line in _SECTION.sub("", published.report).splitlines():
        for claim in _SAVING.finditer(line):
            is_quote = not line.startswith("#") and letters_only(claim[0]) in quoted
            if float(claim[1]) > most and not is_quote:
                yield broken(f'It says "{claim[0]}", and the intervals allow {most}%', REPORT)


def _savings(analysis: Analysis | None) -> Iterator[int]:
    if analysis:
        yield analysis.saving_percent or 0
        yield from (each.saving_percent or 0 for each in analysis.comparisons)


@CHECKS.add_for_report("deviations-stated", "report.md lists every deviation from the plan.")
def _deviations(published: Published) -> Iterator[Note]:
    report = letters_only(published.report)
    for deviation in published.run.deviations:
        if not contains_words(report, f"{deviation.date} {deviation.text}"):
            yield broken(f"It leaves out the deviation of {deviation.date} in {PLAN}", REPORT)
