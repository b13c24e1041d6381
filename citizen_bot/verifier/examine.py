"""The one pass over a bundle's records, and the checks that need nothing but its raw material."""

from collections import defaultdict
from collections.abc import Iterator

from citizen_bot.bundle.derive import derive_row
from citizen_bot.bundle.listing import cause
from citizen_bot.bundle.read import Bundle
from citizen_bot.bundle.record import Reply
from citizen_bot.bundle.records import record_name
from citizen_bot.core.errors import CheckFailedError, InputError
from citizen_bot.qualification.attempts import campaign_report, result_of
from citizen_bot.rules.decide import Judged, decide
from citizen_bot.verifier.checks import Note, Rule
from citizen_bot.verifier.evidence import Evidence, Trial
from citizen_bot.verifier.item01_design import design_faults
from citizen_bot.verifier.items import checks_for
from citizen_bot.verifier.judge_file import read_judge_file
from citizen_bot.verifier.judge_review import accepted, review
from citizen_bot.verifier.qualification_trials import case_of

Notes = defaultdict[Rule, list[Note]]


def examine(bundle: Bundle) -> tuple[Evidence, Notes]:
    evidence, notes = Evidence(bundle), Notes(list)
    for_trials = [(rule.examine, notes[rule]) for rule in rules_for(bundle, Trial)]
    for trial in _trials(evidence):
        for check, found in for_trials:
            found += check(trial)
        _keep(trial, evidence)
    if file := read_judge_file(bundle, evidence.rows):
        evidence.judge_file, evidence.judging = file, review(file, bundle)
    if not evidence.strays and not design_faults(bundle.document):
        _analyse(evidence)
    for rule in rules_for(bundle, Evidence):
        notes[rule] += rule.examine(evidence)
    return evidence, notes


def rules_for(bundle: Bundle, subject: type) -> list[Rule]:
    items = checks_for(bundle).values()
    return [rule for rules in items for rule in rules if rule.subject is subject]


def _trials(evidence: Evidence) -> Iterator[Trial]:
    bundle = evidence.bundle
    for position in bundle.positions:
        name = record_name(position)
        try:
            record = bundle.record(position)
            yield Trial(bundle, position, record, derive_row(record, bundle.plan))
        except InputError as error:
            evidence.unreadable[name] = cause(error, bundle.path / name)
        except CheckFailedError as error:
            evidence.unpriced[name] = error.message


def _keep(trial: Trial, evidence: Evidence) -> None:
    """The little that later checks need of a record."""
    evidence.rows.append(trial.row)
    if evidence.plan.selector and (case := case_of(trial)):
        result = result_of(trial.record, trial.row, case, evidence.plan)
        evidence.attempts[result.task_id, result.arm] = result
    evidence.tally.add(trial.record)
    evidence.starts[trial.position] = trial.record.start
    for reply in trial.record.all(Reply):
        if reply.response_id:
            evidence.response_ids.setdefault(reply.response_id, []).append(trial.position)


def _analyse(evidence: Evidence) -> None:
    bundle, plan = evidence.bundle, evidence.plan
    if plan.rule != "qualification":
        evidence.analysis = decide(plan, bundle.tasks, evidence.rows, _judged(evidence))
    elif plan.selector:
        cases = [task.case for task in bundle.tasks.tasks if task.case]
        exploratory = bundle.ticket.exploratory
        evidence.qualification = campaign_report(
            bundle.document, cases, evidence.attempts, exploratory
        )


def _judged(evidence: Evidence) -> Judged | None:
    if evidence.judge_file is None or evidence.judging is None:
        return None
    return Judged(accepted(evidence.judge_file, evidence.plan), evidence.judging.reason)
