"""Tasks in Harbor's folder layout: single-step, on Linux."""

import datetime
from dataclasses import dataclass
from os.path import lexists
from pathlib import Path
from typing import Literal

from citizen_bot.core.errors import CheckFailedError, InputError
from citizen_bot.core.findings import Finding
from citizen_bot.plan.document import PlanDocument, path_in
from citizen_bot.plan.tree import inside, tree_digest
from citizen_bot.tasks.reader import NEEDED, TaskReader

MAX_TASKS = 20_000


@dataclass(frozen=True)
class Task:
    name: str
    path: Path
    digest: str
    instruction: str
    long: bool
    date: datetime.date | None
    kind: str | None
    check_scope: Literal["workspace", "filesystem"]  # What the check sees of the agent's work.
    image: str | None  # Wins over `dockerfile`. With neither, the plan's image is used.
    dockerfile: Path | None  # Without one, environment/ is copied into the working directory.
    workdir: str | None  # None leaves it to the image.
    env: dict[str, str]
    check_env: dict[str, str]
    solution_env: dict[str, str]
    names_user: bool  # Not honoured: every container runs as one unprivileged user.
    agent_timeout_sec: float | None
    check_timeout_sec: float
    build_timeout_sec: float
    cpus: float | None
    memory_mb: int | None
    faults: tuple[Finding, ...]  # Why it cannot run. `load_tasks` returns no such task.


def load_tasks(document: PlanDocument, root: Path) -> list[Task]:
    """The tasks to run, by name."""
    excluded = {exclusion.task for exclusion in document.plan.tasks.exclude}
    kept = [task for task in read_tasks(document, root) if task.name not in excluded]
    if faults := [fault for task in kept for fault in task.faults]:
        raise CheckFailedError(f"{document.path}: some tasks cannot run.", faults)
    return kept


def read_tasks(document: PlanDocument, root: Path) -> list[Task]:
    """Every task in the plan's folder, excluded and faulty ones too."""
    named = document.plan.tasks.path
    top = inside(root, named)
    if not top.is_dir():
        raise InputError(f"`{named}` is a file. Name the folder that holds the tasks.")
    children = [top] if lexists(top / "task.toml") else sorted(top.iterdir())
    if link := next((child for child in children if child.is_symlink()), None):
        raise InputError(f"`{path_in(root, link)}` is a link. Put the task itself there.")
    if not (folders := [child for child in children if _is_task(child)]):
        raise InputError(
            f"`{named}` holds no task. Give each task a folder there, with {', '.join(NEEDED)}."
        )
    if len(folders) > MAX_TASKS:
        raise InputError(f"`{named}` holds over {MAX_TASKS:,} tasks. Use fewer.")
    shown = Path(path_in(root, top))
    return [read_task(folder, (shown / folder.relative_to(top)).as_posix()) for folder in folders]


def read_task(folder: Path, shown: str) -> Task:
    """`shown` is how findings name the folder."""
    reader = TaskReader(folder, shown)
    config, instruction = reader.config(), reader.instruction()
    metadata, environment = config.metadata, config.environment
    dockerfile = reader.files.get("environment/Dockerfile")
    return Task(
        name=folder.name,
        path=folder,
        digest=tree_digest(reader.entries),
        instruction=instruction,
        long=metadata.long,
        date=metadata.date,
        kind=metadata.kind or (metadata.category if isinstance(metadata.category, str) else None),
        check_scope=metadata.check_scope,
        image=environment.docker_image,
        dockerfile=dockerfile.path if dockerfile else None,
        workdir=environment.workdir,
        env=environment.env,
        check_env=config.verifier.env,
        solution_env=config.solution.env,
        names_user=config.agent.user is not None or config.verifier.user is not None,
        agent_timeout_sec=config.agent.timeout_sec,
        check_timeout_sec=config.verifier.timeout_sec,
        build_timeout_sec=environment.build_timeout_sec,
        cpus=environment.cpus,
        memory_mb=environment.memory_mb or environment.memory,
        faults=(*reader.faults, *reader.layout_faults()),
    )


def _is_task(folder: Path) -> bool:
    marks = ("task.toml", "instruction.md", "tests", "solution")
    return any(lexists(folder / mark) for mark in marks)
