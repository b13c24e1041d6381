"""The limits of a task's containers: the plan's, else the task's own, else the defaults."""

from typing import NamedTuple

from citizen_bot.plan.model import Limits
from citizen_bot.tasks.task import Task

DEFAULT_TIMEOUT_SEC = 1800
DEFAULT_CPUS = 2
DEFAULT_MEMORY_MB = 4096
DEFAULT_DISK_MB = 10240


class TaskLimits(NamedTuple):
    """The limits that apply to one task's containers."""

    timeout_sec: float  # The agent's. The check has its own, in the task.
    cpus: float
    memory_mb: int
    disk_mb: int
    processes: int
    output_mb: int


def limits_for(limits: Limits, task: Task | None) -> TaskLimits:
    """Returns the limits that apply to `task` or, with none, to a container of the plan's own."""
    timeout_sec, cpus, memory_mb, disk_mb = (
        (task.agent_timeout_sec, task.cpus, task.memory_mb, task.storage_mb)
        if task
        else (None, None, None, None)
    )
    return TaskLimits(
        timeout_sec=limits.timeout_sec or timeout_sec or DEFAULT_TIMEOUT_SEC,
        cpus=limits.cpus or cpus or DEFAULT_CPUS,
        memory_mb=limits.memory_mb or memory_mb or DEFAULT_MEMORY_MB,
        disk_mb=limits.disk_mb or disk_mb or DEFAULT_DISK_MB,
        processes=limits.processes,
        output_mb=limits.output_mb,
    )


def lowered_limits(limits: Limits, task: Task) -> dict[str, float]:
    """Returns what `task` asks for, by the plan's key, wherever the plan allows less."""
    asked = {
        "timeout_sec": task.agent_timeout_sec,
        "cpus": task.cpus,
        "memory_mb": task.memory_mb,
        "disk_mb": task.storage_mb,
    }
    if verifier := task.verifier:
        asked["cpus"] = max(task.cpus or 0, verifier.cpus or 0)
        asked["memory_mb"] = max(task.memory_mb or 0, verifier.memory_mb or 0)
    return {key: own for key, own in asked.items() if own and (getattr(limits, key) or own) < own}
