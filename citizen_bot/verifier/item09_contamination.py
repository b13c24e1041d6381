"""Item 9: no arm could see the answer, and all had the same access."""

from collections import Counter
from collections.abc import Iterator

from citizen_bot.bundle.index import MANIFESTS, PLAN, TASKS
from citizen_bot.bundle.record import Launch
from citizen_bot.verifier.checks import Checks, Note, broken, caution, missed, row_notes
from citizen_bot.verifier.evidence import Evidence, Published, RecordedTrial, task_dates
from citizen_bot.verifier.item02_tasks import audit_notes

CHECKS = Checks()


@CHECKS.add(
    "answers-unreachable",
    "declared",
    "The audit found no solution, test or later git history inside any arm.",
)
def _unreachable(evidence: Evidence) -> Iterator[Note]:
    yield from audit_notes(evidence, "answer-reachable", "later-history")
    reached = Counter(row.arm for row in evidence.rows if row.outcome == "contaminated")
    for arm, attempts in reached.items():
        yield caution(f"{attempts} of the attempts of {arm} reached for a held-back path and fail.")
    yield from _miss_cautions(evidence)


def _miss_cautions(evidence: Evidence) -> Iterator[Note]:
    arms, found = evidence.plan.arms, evidence.environment
    for phase, attempts in found.missed.items():
        counts = ", ".join(f"{attempts.get(arm, 0)} of {arm}" for arm in arms)
        tallies = [attempts, *(miss.attempts for miss in found.misses if miss.phase == phase)]
        if phase == "check":
            yield caution(f"The check missed a download in some attempts: {counts}.")
        elif any(len({tally.get(arm, 0) for arm in arms}) > 1 for tally in tallies):
            yield caution(f"The arms differ in download misses. Attempts with one: {counts}.")


@CHECKS.add_for_published(
    "held-back-paths", "Every attempt in which a tool opened a held-back path is a failure."
)
def _held_back(published: Published) -> Iterator[Note]:
    yield from row_notes(published, 9)


@CHECKS.add_for_each_trial(
    "prompt-paths", "recomputed", "Each trial was allowed the held-back paths that its audit lists."
)
def _prompt_paths(trial: RecordedTrial) -> Iterator[Note]:
    audit = trial.bundle.audit.tasks.get(trial.row.task)
    allowed = {launch.prompt_paths for launch in trial.record.all(Launch)}
    if audit and trial.row.format > 1 and allowed - {audit.prompt_paths}:
        yield broken(
            "It was allowed other held-back paths than its task's prompt names", trial.file
        )


@CHECKS.add_for_each_trial(
    "equal-access",
    "declared",
    "Every trial reached only the gateway and its task's recorded downloads, and had the variables "
    "of its arm's manifest.",
)
def _access(trial: RecordedTrial) -> Iterator[Note]:
    # A launch with any other network is not even read.
    arm = trial.bundle.manifests.arms.get(trial.row.arm)
    for launch in trial.record.all(Launch):
        if arm and (lacking := sorted(set(arm.variables) - set(launch.variables))):
            message = f"It ran without {', '.join(lacking[:5])}, which {MANIFESTS} gives every arm"
            yield broken(message, trial.file)


@CHECKS.add(
    "task-dates",
    "declared",
    "Each task's date stands beside the model's training cutoff.",
    # Training reaches every arm alike, so the comparison stands without the dates.
    removes=("unseen-tasks",),
)
def _dates(evidence: Evidence) -> Iterator[Note]:
    dates, cutoff = task_dates(evidence.bundle), evidence.plan.model.training_cutoff
    if cutoff is None:
        fix = "Give `model.training_cutoff` in the next plan."
        yield missed("The plan does not state the model's training cutoff", PLAN, fix)
    if undated := [each.task for each in dates if each.date is None]:
        fix = "Give `date` under `[metadata]` in each task.toml, for the next plan."
        yield missed(
            f"No date is stated for {len(undated)} tasks, such as {undated[0]}", TASKS, fix
        )
    if older := sum(each.after_cutoff is False for each in dates):
        yield caution(
            f"The model may have seen {older} of the tasks: they predate its {cutoff} cutoff."
        )
