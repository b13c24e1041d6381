"""The twelve items under the qualification rule: what does not fit, and what stands in."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache

from citizen_bot.bundle.index import PLAN, REPORT, TASKS
from citizen_bot.plan.model import Plan
from citizen_bot.plan.qualification import selector_findings
from citizen_bot.verifier import qualification_trials as trials
from citizen_bot.verifier.checks import Checks, Note, Rule, broken, caution, missed, not_applicable
from citizen_bot.verifier.evidence import Evidence
from citizen_bot.verifier.published import Published
from citizen_bot.verifier.restated import letters

_NO_SOLUTION = "A case has labelled facts and an expected answer, and no solution or check to run."
_UNFIT = {
    "task-audited": _NO_SOLUTION,
    "task-validity": _NO_SOLUTION,
    "check-as-audited": _NO_SOLUTION,
    "prompt-paths": "There is no audit to hold the prompt's paths against.",
    "outcome-validity": _NO_SOLUTION,
    "interval-stated": "Gates decide, not intervals, and one trial a task gives no ICC.",
    "stopping-rule": "A qualification never stops early by rule.",
    "frontier-stated": "Gates decide in place of Cost-of-Pass. Each arm's cost is shown.",
    "answers-unreachable": "There is no solution, test or git history to reach.",
    "task-dates": "Cases carry no date. The facts are counted in what was shown, not in answers.",
}
_RESTATED = {
    "task-unchanged": "Each trial ran its case's pinned source and labels.",
    "figures-derived": "The per-task table and every gate derive again from the records.",
    "frontier-derived": "figures.json holds no Cost-of-Pass or frontier.",
    "estimands-derived": "figures.json holds no adherence or complier effect.",
    "sample-ratio-derived": "figures.json holds no field check: none applies to matched arms.",
    "non-claims": "What we do not claim names the model, and has the author's own entries.",
}
_READ_TEXT = ("transcripts-redacted", "held-back-paths")  # A seal shows them nothing.
_WEAKENED = (
    "The sources stay with the author, so these are declared and not recomputed: each page and "
    "what the local control omits from it, the agent's answers, the recovery calls, and the "
    "transcripts, which were not searched for credentials or held-back paths."
)
_CASES, _GATES, _SEALED, _UNREACHABLE, _LABELLED = (Checks() for _ in range(5))


def adapted(checks: Mapping[int, Sequence[Rule]], plan: Plan) -> dict[int, list[Rule]]:
    is_open = bool(plan.selector and plan.selector.publish_sources)
    added = {
        2: _CASES,
        5: [*trials.MEASUREMENTS, *_GATES] if plan.selector else [],
        7: trials.PUBLISHED if is_open else [*trials.PRIVATE, *_SEALED],
        9: _UNREACHABLE,
        10: _LABELLED,
    }
    replaced = {rule.slug for rules in added.values() for rule in rules}
    return {
        number: [
            *added.get(number, ()),
            *(_fitted(rule, is_open) for rule in rules if rule.slug not in replaced),
        ]
        for number, rules in checks.items()
    }


@cache  # Notes are kept by rule, so each must be made once.
def _fitted(rule: Rule, is_open: bool) -> Rule:
    if rule.slug in _UNFIT:
        excuse = not_applicable(_UNFIT[rule.slug])
        return rule._replace(subject=Evidence, examine=lambda _: [excuse])
    basis = "declared" if rule.slug in _READ_TEXT and not is_open else rule.basis
    return rule._replace(statement=_RESTATED.get(rule.slug, rule.statement), basis=basis)


@_CASES.add(
    "cases-pinned", "recomputed", "The plan pins each case's source, split, facts and answer."
)
def _cases(evidence: Evidence) -> Iterator[Note]:
    for task in evidence.bundle.tasks.tasks:
        if task.case is None or (task.case.task_id, task.case.digest) != (task.name, task.digest):
            yield broken(f"Task {task.name} is not the case that its digest pins", TASKS)
    for finding in selector_findings(evidence.bundle.document):
        if finding.rule != "answers-reachable":
            yield missed(finding.message, PLAN, finding.fix)


@_UNREACHABLE.add(
    "labels-unreachable", "recomputed", "No component holds the dataset. Grading is done outside."
)
def _labels(evidence: Evidence) -> Iterator[Note]:
    for finding in selector_findings(evidence.bundle.document):
        if finding.rule == "answers-reachable":
            yield missed(finding.message, PLAN, finding.fix)


@_SEALED.add("transcripts-sealed", "declared", "The author holds the text behind each seal.")
def _sealed(evidence: Evidence) -> Iterator[Note]:
    if evidence.rows:
        yield caution(_WEAKENED)


@_GATES.add_for_report("gates-stated", "report.md names every failed gate, and no false result.")
def _gates(published: Published) -> Iterator[Note]:
    report, text = published.derived.qualification, letters(published.report)
    if report is None:
        return
    for reason in dict.fromkeys(gate.reason for gate in report.failed_gates):
        if letters(reason) not in text:
            yield broken(f"It leaves out the failed gate {reason}", REPORT)
    headings = (line for line in published.report.splitlines() if line.startswith("#"))
    stands = report.eligible and not published.derived.withheld
    if not stands and any(letters(line).startswith("qualified") for line in headings):
        yield broken("A heading says that the selector qualified, and it did not", REPORT)


@_LABELLED.add_for_report("estimand-stated", "report.md labels its arms intention to treat.")
def _labelled(published: Published) -> Iterator[Note]:
    report = published.derived.qualification
    has_arms = report and report.comparison
    if has_arms and letters("intention to treat") not in letters(published.report):
        yield broken("Its figures are not labelled intention to treat", REPORT)
