"""`recheck`: applying each attempt's stored changes to a fresh container and checking them."""

import threading
import uuid
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Literal

from pydantic import Field

from citizen_bot.bundle.read import Bundle, open_bundle
from citizen_bot.bundle.record import Changes, Check, Downloaded, FileChange
from citizen_bot.bundle.record_reader import Record
from citizen_bot.bundle.reward import RewardError, reward_of
from citizen_bot.core.errors import InputError
from citizen_bot.core.model import Model
from citizen_bot.core.numbers import count
from citizen_bot.core.page import Headline, Page, Table, non_empty, prose, say
from citizen_bot.plan.model import Reward
from citizen_bot.run.audit import ReferenceRuns, prove
from citizen_bot.run.changes import content_of
from citizen_bot.run.environment import RunEnvironment, Tell, in_parallel, open_environment
from citizen_bot.run.task_environment import TaskSettings
from citizen_bot.sandbox.archive import within
from citizen_bot.tasks.task import read_tasks

_SHOWN = 50


class Rechecked(Model):
    """One attempt that its run checked."""

    position: int = Field(description="Its place in the schedule, which names its record.")
    task: str
    arm: str
    result: Literal["agrees", "differs", "skipped"]
    stored_reward: float | None = Field(description="Null if its check gave none.")
    reward: float | None = Field(default=None, description="From the check that ran now.")
    reason: str | None = Field(default=None, description="Why it was skipped.")


class Recheck(Model):
    """What `recheck --json` prints."""

    attempts: tuple[Rechecked, ...]
    skipped_tasks: dict[str, str] = Field(description="Why each cannot be rechecked.")

    def with_result(self, result: str) -> list[Rechecked]:
        return [attempt for attempt in self.attempts if attempt.result == result]

    @property
    def confirmed(self) -> bool:
        """Whether some attempt was rechecked, and none came out differently."""
        return bool(self.with_result("agrees")) and not self.with_result("differs")


def recheck(
    path: Path, root: Path, only: Collection[str], environ: Mapping[str, str], tell: Tell
) -> Recheck:
    """Runs a bundle's checks again. `root` is the repository that holds its tasks.

    Raises:
        InputError: The bundle has no checks to run, or `only` names a task that it lacks.
    """
    bundle = open_bundle(path)
    if any(entry.case for entry in bundle.task_entries.values()):
        raise InputError(f"{path}: a qualification has no checks to run. `verify` grades it again.")
    if unknown := sorted(set(only) - bundle.task_entries.keys()):
        raise InputError(f"{path} ran no task {unknown[0]!r}. See its tasks.json for the names.")
    positions: dict[str, list[int]] = defaultdict(list)
    for record in bundle.records():
        if record.last(Check) and record.start.task in (only or bundle.task_entries):
            positions[record.start.task].append(record.start.position)
    if not any(bundle.record(at).last(Changes) for each in positions.values() for at in each):
        raise InputError(f"{path}: no attempt has stored changes, as in a bundle of format 1.")
    here = {task.name: task for task in read_tasks(bundle.document, root)}
    tasks = [
        here[name]
        for name in positions
        if name in here and here[name].digest == bundle.task_entries[name].digest
    ]
    with open_environment(bundle.document, root, f"recheck-{uuid.uuid4().hex}", environ) as run:
        run.add_tasks(tasks, tell)
        over = threading.Event()
        jobs = (partial(_prepare, run, name, over) for name in positions)
        ready = dict(zip(positions, in_parallel(jobs, over, partial(tell, "Tasks")), strict=True))
        over = threading.Event()
        attempts = in_parallel(
            (
                partial(_attempt, run, bundle, position, ready[name], over)
                for name in positions
                for position in positions[name]
            ),
            over,
            partial(tell, "Attempts"),
        )
    return Recheck(
        attempts=tuple(sorted(attempts, key=lambda attempt: attempt.position)),
        skipped_tasks={name: why for name, why in sorted(ready.items()) if isinstance(why, str)},
    )


def _prepare(run: RunEnvironment, name: str, over: threading.Event) -> TaskSettings | str:
    """The task's settings, or why it cannot be rechecked."""
    environment = run.tasks.get(name)
    if environment is None or environment.task is None:
        faults = run.task_findings.get(name)
        return faults[0].message if faults else "its files here are not those that the run had"
    proof, runs = (
        prove(run, environment, over),
        ReferenceRuns(run, environment, environment.task, over),
    )
    if not runs.passed(proof.reference):
        return "its reference solution does not pass on this machine"
    if proof.settings.services:
        return "its check needs services that the agent left running"
    stored = runs.solve(proof.settings, store=True).stored
    if stored is None:
        return "its solution is larger than a record holds"
    if not runs.passed(runs.apply(proof.settings, stored)):
        return "its check needs changes outside the working directory"
    return proof.settings


def _attempt(
    run: RunEnvironment,
    bundle: Bundle,
    position: int,
    settings: TaskSettings | str,
    over: threading.Event,
) -> Rechecked:
    record, rule = bundle.record(position), run.plan.tasks.reward
    start, stored = record.start, _reward(record.last(Check), rule)
    outcome = partial(
        Rechecked, position=position, task=start.task, arm=start.arm, stored_reward=stored
    )
    if isinstance(settings, str):
        return outcome(result="skipped", reason=settings)
    environment = run.tasks[start.task]
    files = list(record.files())
    if fault := _unusable(record, files, environment.setup.workdir):
        return outcome(result="skipped", reason=fault)
    assert environment.task, "Only a task with a folder has settings."
    runs = ReferenceRuns(run, environment, environment.task, over)
    reward = _reward(runs.apply(settings, files), rule)
    if reward == stored:
        return outcome(result="agrees", reward=reward)
    installed = any(each.phase == "agent" and each.served for each in record.all(Downloaded))
    reason = "its agent downloaded packages, which it may have needed" if installed else None
    return outcome(result="differs", reward=reward, reason=reason)


def _unusable(record: Record, files: Sequence[FileChange], workdir: str) -> str | None:
    summary = record.last(Changes)
    if summary is None:
        return "its record holds no changes"
    if not summary.complete or not all(within(file.path, workdir) for file in files):
        return "its changes are larger than a record holds"
    kept = (file for file in files if file.kind == "file" and file.change != "deleted")
    if any(content_of(file) is None for file in kept):
        return "redaction altered one of its files"
    return None


def _reward(check: Check | None, rule: Reward) -> float | None:
    try:
        return reward_of(check, rule) if check else None
    except RewardError:
        return None


def _shown(reward: float | None) -> str:
    return "none" if reward is None else f"{reward:g}"


def page(result: Recheck) -> Page:
    agreeing, differing, skipped = map(result.with_result, ("agrees", "differs", "skipped"))
    checked = count(len(agreeing) + len(differing), "attempt")
    rest = f"; {len(skipped):,} could not be rechecked" if skipped else ""
    if differing:
        headline = Headline("bad", f"The reward differs for {len(differing):,} of {checked}{rest}")
    elif agreeing:
        headline = Headline("good", f"The reward agrees for {checked}{rest}")
    else:
        headline = Headline("bad", "No attempt could be rechecked")
    alone = [attempt for attempt in skipped if attempt.task not in result.skipped_tasks]
    attempts = [
        [
            str(each.position),
            say("`{}`", each.task),
            say("`{}`", each.arm),
            _shown(each.stored_reward),
            _shown(each.reward) if each.result == "differs" else "",
            prose(each.reason or "")
            if each.result == "differs"
            else prose(f"Skipped: {each.reason}"),
        ]
        for each in [*differing, *alone][:_SHOWN]
    ]
    tasks = [[say("`{}`", name), prose(why)] for name, why in result.skipped_tasks.items()]
    return Page(
        headline,
        non_empty(
            Table(("Record", "Task", "Arm", "Stored", "Now", "Note"), attempts)
            if attempts
            else None,
            Table(("Task that cannot be rechecked", "Why"), tasks) if tasks else None,
        ),
    )
