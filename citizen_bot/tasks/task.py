"""Tasks in Harbor's folder layout: single-step, on Linux."""

import datetime
from dataclasses import dataclass
from os.path import lexists
from pathlib import Path
from typing import Literal, NamedTuple

from citizen_bot.core.errors import CheckFailedError, InputError
from citizen_bot.core.findings import Finding
from citizen_bot.plan.document import PlanDocument, path_in
from citizen_bot.plan.tree import inside, tree_digest
from citizen_bot.tasks.harbor_config import Network, TaskConfig
from citizen_bot.tasks.reader import NEEDED, TaskReader

__all__ = [
    "Artifact",
    "CheckScope",
    "Collect",
    "Network",
    "Task",
    "Verifier",
    "load_tasks",
    "read_task",
    "read_tasks",
]

MAX_TASKS = 20_000
# What the check sees of the agent's work: the working directory, every file, or the artifacts.
CheckScope = Literal["workspace", "filesystem", "separate"]


class Verifier(NamedTuple):
    """The container of a separate check.

    An image or Dockerfile of its own already holds /tests. With neither, it is a fresh copy of the
    task's environment, and tests/ is copied in.
    """

    image: str | None
    dockerfile: Path | None  # In tests/, which is its build context.
    workdir: str | None
    env: dict[str, str]
    cpus: float | None
    memory_mb: int | None
    build_timeout_sec: float


class Artifact(NamedTuple):
    """A file or folder that a separate check is given, as well as /logs/artifacts."""

    source: str
    exclude: tuple[str, ...] = ()  # Patterns, as for `tar --exclude`.


class Collect(NamedTuple):
    """A shell command that runs in the agent's container before the artifacts are taken."""

    command: str
    timeout_sec: float
    user: str | None


@dataclass(frozen=True)
class Task:
    name: str
    path: Path
    digest: str
    instruction: str
    long: bool
    date: datetime.date | None
    kind: str | None
    check_scope: CheckScope
    declared_scope: Literal["workspace", "filesystem"] | None  # As written under [metadata].
    image: str | None  # Wins over `dockerfile`. With neither, the plan's image is used.
    dockerfile: Path | None  # Without one, environment/ is copied into the working directory.
    workdir: str | None  # None leaves it to the image.
    env: dict[str, str]
    check_env: dict[str, str]
    solution_env: dict[str, str]
    agent_user: str | None  # A name or a number. None leaves it to the image.
    check_user: str | None
    agent_network: Network
    check_network: Network
    agent_timeout_sec: float | None
    check_timeout_sec: float
    build_timeout_sec: float
    cpus: float | None
    memory_mb: int | None
    storage_mb: int | None
    verifier: Verifier | None  # Set if, and only if, the scope is "separate".
    artifacts: tuple[Artifact, ...]
    collect: tuple[Collect, ...]
    pre_artifacts: Path | None  # A script that runs where `collect` does.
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
    verifier = _verifier(config, reader)
    check_environment = config.verifier.environment or environment
    return Task(
        name=folder.name,
        path=folder,
        digest=tree_digest(reader.entries),
        instruction=instruction,
        long=metadata.long,
        date=metadata.date,
        kind=metadata.kind or (metadata.category if isinstance(metadata.category, str) else None),
        check_scope="separate" if verifier else metadata.check_scope or "filesystem",
        declared_scope=metadata.check_scope,
        image=environment.docker_image,
        dockerfile=reader.path("environment/Dockerfile"),
        workdir=environment.workdir,
        env=environment.env,
        check_env=config.verifier.env,
        solution_env=config.solution.env,
        agent_user=config.agent.user or None,
        check_user=config.verifier.user or None,
        agent_network=config.agent.network(environment.baseline_network),
        check_network=config.verifier.network(check_environment.baseline_network),
        agent_timeout_sec=config.agent.timeout_sec,
        check_timeout_sec=config.verifier.timeout_sec,
        build_timeout_sec=environment.build_timeout_sec,
        cpus=environment.cpus,
        memory_mb=environment.memory_mb or environment.memory,
        storage_mb=environment.storage_mb or environment.storage,
        verifier=verifier,
        artifacts=tuple(Artifact(one.source, one.exclude) for one in config.artifacts),
        collect=tuple(
            Collect(one.command, one.timeout_sec, one.user or None)
            for one in config.verifier.collect
        ),
        pre_artifacts=reader.path("pre_artifacts.sh"),
        faults=(*reader.faults, *reader.layout_faults()),
    )


def _verifier(config: TaskConfig, reader: TaskReader) -> Verifier | None:
    """As in Harbor, its own image wins, then tests/Dockerfile, then the task's environment."""
    if not config.verifier.is_separate:
        return None
    own = config.verifier.environment
    image, settings = own.docker_image if own else None, own or config.environment
    return Verifier(
        image=image,
        dockerfile=None if image else reader.path("tests/Dockerfile"),
        workdir=settings.workdir,
        env=settings.env,
        cpus=settings.cpus,
        memory_mb=settings.memory_mb or settings.memory,
        build_timeout_sec=settings.build_timeout_sec,
    )


def _is_task(folder: Path) -> bool:
    marks = ("task.toml", "instruction.md", "tests", "solution")
    return any(lexists(folder / mark) for mark in marks)
