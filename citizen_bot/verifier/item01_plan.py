"""Item 1: a pre-registered plan, with a design that meets the protocol."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import wraps

from pydantic import AwareDatetime, BaseModel, ValidationError

from citizen_bot.bundle.ancestry import BrokenProofError, Proof
from citizen_bot.bundle.index import AUTHORIZATION, PLAN
from citizen_bot.bundle.run import CampaignStart, Registration, format_utc, registered_starts
from citizen_bot.core.findings import Finding, errors
from citizen_bot.plan.document import Deviation, PlanDocument, frozen_part, parse_draft
from citizen_bot.plan_checks.design import design_findings, role_findings
from citizen_bot.plan_checks.power import power_findings
from citizen_bot.plan_checks.prose import prose_findings
from citizen_bot.rules.registry import rule_named
from citizen_bot.verifier.checks import (
    ROUNDING_USD,
    Checks,
    Examine,
    Note,
    broken,
    caution,
    missed,
    not_applicable,
)
from citizen_bot.verifier.evidence import Evidence, RecordedTrial

CHECKS = Checks()
_AGAIN = "Merge a new plan by pull request, and run it afterwards."


def first_rewritten(before: Sequence[Deviation], after: Sequence[Deviation]) -> Deviation | None:
    """Returns the first entry of a log that its later version changes, moves or drops, if any."""
    kept = [(entry.date, entry.text) for entry in after]
    changed = (old for at, old in enumerate(before) if kept[at : at + 1] != [(old.date, old.text)])
    return next(changed, None)


def design_faults(document: PlanDocument) -> list[Finding]:
    """Returns what keeps a plan from being analysed, or run even as exploratory."""
    found = errors([*role_findings(document), *design_findings(document)])
    return [finding for finding in found if finding.rule != "baseline"]


@CHECKS.add("merged-first", "github", "The plan's pull request merged before the first trial.")
def _merged_first(evidence: Evidence) -> Iterator[Note]:
    authorization, first = evidence.bundle.authorization, evidence.first_trial_at
    if authorization.exploratory != (authorization.registration is None):
        yield broken(
            "A run is either exploratory or has a registration; this is not.", AUTHORIZATION
        )
    elif not authorization.registration:
        yield missed("The run is exploratory: no merged plan bound it.", AUTHORIZATION, _AGAIN)
    elif first and (merged_at := authorization.registration.merged_at) >= first:
        message = (
            f"The plan merged at {format_utc(merged_at)}, "
            f"after the first trial ({format_utc(first)})."
        )
        yield broken(message, AUTHORIZATION, fix=_AGAIN)


def _if_registered(
    examine: Callable[[Evidence, Registration], Iterable[Note]],
) -> Examine[Evidence]:
    @wraps(examine)
    def guarded(evidence: Evidence) -> Iterator[Note]:
        if not (registration := evidence.bundle.authorization.registration):
            yield not_applicable("The run has no registration.")
            return
        try:
            yield from examine(evidence, registration)
        except BrokenProofError as error:
            yield broken(f"The proof of the plan's history fails: {error}.", AUTHORIZATION)

    return guarded


@CHECKS.add("github-answer", "github", "The merge is as GitHub's stored answer gives it.")
@_if_registered
def _github_answer(evidence: Evidence, registration: Registration) -> Iterator[Note]:
    try:
        answer = _Answer.model_validate(registration.answer)
    except ValidationError:
        yield broken(
            "GitHub's stored answer does not describe a merged pull request.", AUTHORIZATION
        )
        return
    for what, stated, answered in (
        ("pull request", registration.pull_request, answer.number),
        ("address", registration.url, answer.html_url),
        ("merge time", registration.merged_at, answer.merged_at),
        ("base branch", registration.base_branch, answer.base.ref),
        ("repository", registration.repository.lower(), answer.base.repo.full_name.lower()),
    ):
        if stated != answered:
            yield broken(
                f"The {what} is given as {stated}; GitHub answered {answered}.", AUTHORIZATION
            )


@CHECKS.add("job-after-merge", "github", "By GitHub's own clock, the run began after the merge.")
@_if_registered
def _job_after_merge(evidence: Evidence, registration: Registration) -> Iterator[Note]:
    runs = [start.workflow_run for start in _starts(evidence) if start.workflow_run]
    if not runs:
        yield not_applicable("The run was local, so GitHub did not time its start.")
    for run in runs:
        if run.started_at < registration.merged_at:
            yield broken(
                f"GitHub started workflow run {run.id} at {format_utc(run.started_at)}, before the "
                f"plan merged ({format_utc(registration.merged_at)}).",
                AUTHORIZATION,
                fix=_AGAIN,
            )
        if run.ref != f"refs/heads/{registration.base_branch}":
            message = f"Workflow run {run.id} ran from {run.ref}, not {registration.base_branch}."
            yield broken(message, AUTHORIZATION, fix=_AGAIN)


@CHECKS.add("committed-first", "recomputed", "The plan's commit precedes the first trial.")
@_if_registered
def _committed_first(evidence: Evidence, registration: Registration) -> Iterator[Note]:
    committed_at = Proof(registration.objects).committed_at(registration.plan_commit)
    if (first := evidence.first_trial_at) and committed_at >= first:
        yield broken(
            f"The plan was committed at {format_utc(committed_at)}, after the first trial "
            f"({format_utc(first)}).",
            AUTHORIZATION,
            fix=_AGAIN,
        )


@CHECKS.add("ancestry", "recomputed", "The plan's commit is an ancestor of the run's commit.")
@_if_registered
def _ancestry(evidence: Evidence, registration: Registration) -> Iterator[Note]:
    proof, plan_commit = Proof(registration.objects), registration.plan_commit
    for commit in dict.fromkeys(start.commit for start in _starts(evidence)):
        if not commit:
            yield broken("A registered start names no commit.", AUTHORIZATION)
        elif not proof.descends(commit, plan_commit):
            message = f"The plan's commit {plan_commit[:7]} is not an ancestor of {commit[:7]}."
            yield broken(message, AUTHORIZATION)


@CHECKS.add("plan-frozen", "recomputed", "Above its log, the plan is byte for byte what merged.")
@_if_registered
def _plan_frozen(evidence: Evidence, registration: Registration) -> Iterator[Note]:
    document = evidence.bundle.document
    merged = Proof(registration.objects).file_at(registration.plan_commit, document.path)
    if frozen_part(merged) != document.frozen:
        yield broken(
            f"Above its deviation log, the plan differs from what merged in pull request "
            f"{registration.pull_request}.",
            PLAN,
        )


@CHECKS.add("deviations-published", "recomputed", "Every logged deviation is published.")
@_if_registered
def _deviations_published(evidence: Evidence, registration: Registration) -> Iterator[Note]:
    document, proof = evidence.bundle.document, Proof(registration.objects)
    commits = [start.commit for start in _starts(evidence) if start.commit]
    for commit in dict.fromkeys(commits):
        logged = parse_draft(proof.file_at(commit, document.path), document.path)
        if entry := first_rewritten(logged.deviations, document.deviations):
            yield broken(f"The deviation of {entry.date} is left out or reworded.", PLAN)
            return
        below_the_line = logged.raw.removeprefix(logged.frozen)
        if commit == commits[-1] and below_the_line != document.raw.removeprefix(document.frozen):
            yield broken(f"The deviation log is not that of the run's commit {commit[:7]}.", PLAN)


@CHECKS.add("sections-filled", "recomputed", "Every section has content, or none and a reason.")
def _sections_filled(evidence: Evidence) -> Iterator[Note]:
    document = evidence.bundle.document
    for finding in (*prose_findings(document), *document.findings):
        if finding.severity == "error":
            yield missed(finding.message, PLAN, _AGAIN)


@CHECKS.add("starts-listed", "declared", "Every start is listed, and each shard had one first.")
def _starts_listed(evidence: Evidence) -> Iterator[Note]:
    authorization, document = evidence.bundle.authorization, evidence.bundle.document
    last = authorization.starts[-1]
    if authorization.exploratory != (last.kind == "exploratory"):
        yield broken(
            f"The run's label does not fit its start, which is {last.kind}.", AUTHORIZATION
        )
    numbers = [start.number for start in authorization.starts]
    if not authorization.exploratory and numbers != list(range(1, len(numbers) + 1)):
        yield broken(f"The starts are numbered {numbers}: some are left out.", AUTHORIZATION)
    seen: set[int] = set()
    for start in [last] if authorization.exploratory else _starts(evidence):
        if start.plan != document.digest:
            yield broken(f"Start {start.number} was of another version of the plan.", AUTHORIZATION)
        if start.kind == "first" and not seen.isdisjoint(start.launched):
            yield broken(f"Start {start.number} is a second first start.", AUTHORIZATION)
        if start.kind == "resume" and not seen.issuperset(start.launched):
            yield broken(f"Start {start.number} resumes a start that is not listed.", AUTHORIZATION)
        seen.update(start.launched)


@CHECKS.add_for_each_trial("start-stands", "recomputed", "No trial is from an abandoned start.")
def _start_stands(trial: RecordedTrial) -> Iterator[Note]:
    authorization, number = trial.bundle.authorization, trial.record.start.start
    if not authorization.exploratory and all(
        one.number != number for one in registered_starts(authorization.starts)
    ):
        yield broken(f"Start {number}, which made this trial, is no part of the run.", trial.file)


@CHECKS.add("budget-sliced", "recomputed", "The shards' slices stay within the campaign budget.")
def _budget_sliced(evidence: Evidence) -> Iterator[Note]:
    last, budget = evidence.bundle.authorization.starts[-1], evidence.bundle.document.campaign_usd
    if (granted := sum(last.budgets_usd) + last.forfeited_usd) > budget + ROUNDING_USD:
        yield broken(
            f"The slices come to ${granted:,.2f}; the budget is ${budget:,.2f}.", AUTHORIZATION
        )


@CHECKS.add("design", "recomputed", "The plan's arms, tests and margin meet the protocol.")
def _design(evidence: Evidence) -> Iterator[Note]:
    bundle, plan = evidence.bundle, evidence.plan
    if faults := design_faults(bundle.document):
        yield from (broken(finding.message, PLAN, finding.line) for finding in faults)
    elif not bundle.authorization.exploratory:
        # Power itself is simulated, and a verdict's error rate does not rest on it.
        sizing = power_findings(bundle.document, bundle.tasks, power=None)
        for finding in errors([*role_findings(bundle.document), *sizing]):
            yield missed(finding.message, PLAN, "Mend that in a new plan.")
        yield from map(caution, rule_named(plan.rule).cautions(plan))


class _Repository(BaseModel):
    full_name: str


class _Base(BaseModel):
    ref: str
    repo: _Repository


class _Answer(BaseModel):
    number: int
    html_url: str
    merged_at: AwareDatetime
    base: _Base


def _starts(evidence: Evidence) -> list[CampaignStart]:
    return registered_starts(evidence.bundle.authorization.starts)
