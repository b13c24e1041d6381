"""Tasks in Harbor's folder layout: single-step, on Linux."""

import datetime
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from os.path import lexists
from pathlib import Path
from typing import Literal, NamedTuple

from citizen_bot.core.errors import CheckFailedError, InputError
from citizen_bot.core.findings import Finding
from citizen_bot.plan.document import PlanDocument
from citizen_bot.plan.schema import did_you_mean
from citizen_bot.plan.tree import inside, tree_digest
from citizen_bot.tasks.harbor_config import Network, TaskConfig
from citizen_bot.tasks.location import locate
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
    shown: str  # How findings name the folder.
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
    """Returns every task that the plan includes, excluded and faulty ones too.

    Raises InputError if there is none, and PrerequisiteError if their commit cannot be fetched.
    """
    task_set = document.plan.tasks
    named, location = task_set.path, locate(task_set, root)
    top = inside(location.root, named)
    if not top.is_dir():
        raise InputError(f"`{named}` is a file. Name the folder that holds the tasks.")
    if top in location.submodules:
        raise InputError(
            f"`{named}` is a git submodule whose files are absent. "
            "Name its own repository with `tasks.git` and `tasks.commit`."
        )
    children = [top] if lexists(top / "task.toml") else sorted(top.iterdir())
    # In a commit, a submodule beside the tasks may be one, so it is named and not passed over.
    unread = location.submodules if task_set.commit else ()
    if not (folders := [child for child in children if _is_task(child) or child in unread]):
        raise InputError(
            f"`{named}` holds no task. Set `tasks.path` to a folder in which each task has its "
            f"own, with {', '.join(NEEDED)}."
        )
    folders = _included(folders, task_set.include)
    if len(folders) > MAX_TASKS:
        raise InputError(f"`{named}` holds over {MAX_TASKS:,} tasks. Use fewer.")
    return [
        read_task(
            folder,
            folder.relative_to(location.root).as_posix(),
            [path for path in location.submodules if path.is_relative_to(folder)],
        )
        for folder in folders
    ]


def _included(folders: list[Path], patterns: Sequence[str]) -> list[Path]:
    names, kept = {folder.name for folder in folders}, set()
    for pattern in patterns:
        matched = {pattern} & names or {name for name in names if fnmatchcase(name, pattern)}
        if not matched:
            raise InputError(
                f"`{pattern}` in `tasks.include` matches no task. "
                f"{did_you_mean(pattern, names)}Give the name of a task's folder, or a glob."
            )
        kept |= matched
    return [folder for folder in folders if folder.name in kept or not patterns]


def read_task(folder: Path, shown: str, submodules: Sequence[Path] = ()) -> Task:
    """Returns the task, with its faults. `submodules` are those in it whose files are absent."""
    reader = TaskReader(folder, shown)
    config, instruction = reader.config(), reader.instruction()
    metadata, environment = config.metadata, config.environment
    verifier = _verifier(config, reader)
    agent_network, check_network = _networks(config, reader, verifier)
    return Task(
        name=folder.name,
        path=folder,
        shown=shown,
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
        agent_network=agent_network,
        check_network=check_network,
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
        faults=(*reader.faults, *reader.layout_faults(submodules)),
    )


def _networks(
    config: TaskConfig, reader: TaskReader, verifier: Verifier | None
) -> tuple[Network, Network]:
    """The agent's and the check's: Compose's word, else the phase's, else its environment's."""
    agent = config.agent.network(config.environment.baseline_network)
    check_environment = config.verifier.environment or config.environment
    check = config.verifier.network(check_environment.baseline_network)
    agent_is_cut = check_is_cut = reader.compose_cuts_network()
    if verifier:
        shares_environment = not (verifier.image or verifier.dockerfile)
        check_is_cut = reader.compose_cuts_network(of_check=True) or (
            agent_is_cut and shares_environment
        )
    return Network("none") if agent_is_cut else agent, Network("none") if check_is_cut else check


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
    return not folder.is_symlink() and any(lexists(folder / mark) for mark in marks)
