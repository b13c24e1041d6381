"""What `plan check` says of a task set, in a few findings however many tasks it has."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from citizen_bot.core.findings import Finding
from citizen_bot.plan.document import PlanDocument
from citizen_bot.tasks.limits import lowered_limits
from citizen_bot.tasks.task import Task

_MAX_FINDINGS = 20
_MAX_NAMES = 5
_EXCLUDE = "`citizen-bot plan pin --exclude-unsupported` lists such tasks under `tasks.exclude`."


class _Concern(NamedTuple):
    rule: str
    applies: Callable[[Task], object]
    message: str
    fix: str
    upstream_fix: str  # For tasks that the plan's author cannot edit.


_CONCERNS = (
    _Concern(
        "task-network",
        lambda task: "public" in (task.agent_network.mode, task.check_network.mode),
        "A task that asks for the open internet, as Harbor's do by default, gets only the "
        "downloads that its reference solution and check made during the audit",
        'If it needs none, set `network_mode = "no-network"` under [environment] in task.toml.',
        "Exclude any task that cannot be solved fairly with those.",
    ),
    _Concern(
        "task-image",
        lambda task: any(
            image and "@sha256:" not in image
            for image in (task.image, task.verifier and task.verifier.image)
        ),
        "The image is named by a tag, which can move",
        "Write `docker_image` as name@sha256:… in task.toml.",
        "Pull the images on every runner at the same time. The bundle records which were used.",
    ),
    _Concern(
        "task-date",
        lambda task: task.date is None,
        "There is no date to set beside the model's training cutoff",
        "Add `date = YYYY-MM-DD` under [metadata] in task.toml.",
        "Say in the plan's prose when the set was published.",
    ),
)


def fault_findings(document: PlanDocument, tasks: Sequence[Task]) -> list[Finding]:
    """Returns why tasks cannot run. Many tasks with the same fault share one finding."""
    faults = [fault for task in tasks for fault in task.faults]
    if not document.plan.tasks.commit and len(faults) <= _MAX_NAMES:
        return faults
    # These point at the plan, since a commit's files are not in this repository.
    groups: dict[tuple[str, str], list[str]] = defaultdict(list)
    for task in tasks:
        for kind in dict.fromkeys((fault.rule, described(task, fault)) for fault in task.faults):
            groups[kind].append(task.name)
    ranked = sorted(groups.items(), key=lambda group: -len(group[1]))
    if rest := ranked[_MAX_FINDINGS:]:
        others = list(dict.fromkeys(name for _, names in rest for name in names))
        ranked[_MAX_FINDINGS:] = [(("tasks", f"There are {len(rest):,} more faults"), others)]
    mend = "Leave them out" if document.plan.tasks.commit else "Mend them, or leave them out"
    return [
        document.finding(rule, ("tasks",), f"{what}. {_among(names)}", f"{mend}: {_EXCLUDE}")
        for (rule, what), names in ranked
    ]


def described(task: Task, fault: Finding) -> str:
    """Returns a fault with its file's place in the task, and without a full stop."""
    file = (fault.file or "").removeprefix(task.shown).lstrip("/")
    message = fault.message.rstrip(".")
    return message if file in message else f"{message} (`{file}`)"


def task_warnings(document: PlanDocument, tasks: Sequence[Task]) -> Iterator[Finding]:
    """Yields one warning for each way in which the tasks may support less than is wanted."""
    for concern in _CONCERNS:
        if names := [task.name for task in tasks if concern.applies(task)]:
            fix = concern.upstream_fix if document.plan.tasks.commit else concern.fix
            message = f"{concern.message}. {_among(names, 1)}"
            yield document.finding(concern.rule, ("tasks",), message, fix, "warning")
    if document.has("limits"):
        yield from _limit_warnings(document, tasks)


def _limit_warnings(document: PlanDocument, tasks: Sequence[Task]) -> Iterator[Finding]:
    limits = document.plan.limits
    asked: dict[str, dict[str, float]] = defaultdict(dict)
    for task in tasks:
        for key, own in lowered_limits(limits, task).items():
            asked[key][task.name] = own
    for key, by_task in asked.items():
        message = (
            f"`limits.{key}` is {getattr(limits, key):.10g}, and tasks ask for up to "
            f"{max(by_task.values()):.10g}, so honest work may fail. {_among(list(by_task), 1)}"
        )
        fix = "Remove it, and each task gets its own limit."
        yield document.finding("task-limit", ("limits", key), message, fix, "warning")


def _among(names: Sequence[str], most: int = _MAX_NAMES) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    listed = ", ".join(f"`{name}`" for name in names[:most])
    return f"{'Task' if len(names) == 1 else 'Tasks'}: {listed}{more}."
