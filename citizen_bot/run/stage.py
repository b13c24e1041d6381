"""Where a task is played: its image, its workspace as it starts, and its limits."""

import codecs
import posixpath
import stat
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

from citizen_bot.agents.adapter import AGENT_DIR, HOME
from citizen_bot.bundle.manifest import TaskImage
from citizen_bot.core.errors import CheckFailedError
from citizen_bot.plan.model import Plan
from citizen_bot.plan.tree import copy_tree, entries
from citizen_bot.run.arms import tree
from citizen_bot.sandbox import accounts, archive
from citizen_bot.sandbox.archive import Member
from citizen_bot.sandbox.containers import Resources, Spec, Yard
from citizen_bot.sandbox.engine import Engine, LocalImage
from citizen_bot.sandbox.handover import Start
from citizen_bot.sandbox.survey import Survey
from citizen_bot.tasks.limits import limits_for
from citizen_bot.tasks.task import Task

DEFAULT_WORKDIR = "/app"
_DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


@dataclass(frozen=True)
class Stage:
    """All that an agent's container needs, but for its arm."""

    image: LocalImage
    record: TaskImage
    start: tuple[Path, ...]  # Archives, frozen when the run begins.
    accounts: bytes  # An archive, for the check too.
    env: dict[str, str]
    resources: Resources
    timeout_sec: float

    def spec(self, argv: Iterable[str], env: dict[str, str]) -> Spec:
        variables = {**self.env, **env, "HOME": HOME}
        workdir = self.record.workdir  # On a volume, which is faster than the image's layers.
        return Spec(
            self.image.id, tuple(argv), variables, workdir, self.resources, emptied=[workdir]
        )

    def files(self) -> Iterator[bytes]:
        return chain([self.accounts], *map(archive.load, self.start))

    def workspace(self) -> Iterator[Member]:
        members = archive.unpack(self.files())
        return (m for m in members if archive.within(m.info.name, self.record.workdir))


@dataclass(frozen=True)
class Exam:
    """All that a task's check needs."""

    task: Task
    tests: Path  # An archive, frozen when the run begins.
    start: Start


def task_tag(task: Task) -> str:
    return f"citizen-bot-task:{task.digest[-12:]}"


def image_for(engine: Engine, plan: Plan, task: Task | None) -> LocalImage:
    if task and task.image:
        return engine.obtain(task.image)
    if task and task.dockerfile:
        with tempfile.TemporaryDirectory() as context:  # Only the files that were hashed.
            copy_tree(entries(task.dockerfile.parent), Path(context))
            return engine.build(
                Path(context), f"task {task.name}", task_tag(task), task.build_timeout_sec
            )
    if not plan.image.digest:
        raise CheckFailedError("The plan's image has no digest. Run `citizen-bot plan pin` on it.")
    return engine.pinned(plan.image.name, plan.image.digest)


def set_stage(
    yard: Yard, plan: Plan, image: LocalImage, seen: Survey, workdir: str, tar: Path
) -> Stage:
    """An image's stage, before any task's own files and limits."""
    archive.save(_first_files(yard, image, seen, workdir), tar)
    path = dict(pair.partition("=")[::2] for pair in image.env).get("PATH", _DEFAULT_PATH)
    limits = limits_for(plan.limits, None)
    return Stage(
        image,
        TaskImage(origin="plan", digest=plan.image.digest or image.id, workdir=workdir),
        (tar,),
        b"".join(archive.pack(accounts.with_user(seen.accounts, HOME))),
        {"USER": accounts.NAME, "PATH": f"{path}:{AGENT_DIR}/bin:{AGENT_DIR}"},
        Resources(limits.cpus, limits.memory_mb, limits.processes),
        limits.timeout_sec,
    )


def workdir_of(image: LocalImage, seen: Survey, task: Task | None) -> str:
    named = posixpath.join(image.workdir or "/", (task and task.workdir) or "")
    workdir = seen.real(posixpath.normpath(f"/{named.lstrip('/')}"))
    return DEFAULT_WORKDIR if workdir == "/" else workdir


def for_task(stage: Stage, task: Task, folder: Path) -> tuple[Stage, Exam]:
    folder.mkdir()
    record, start, limits = stage.record, stage.start, stage.resources
    if task.image or task.dockerfile:
        origin = "docker_image" if task.image else "dockerfile"
        record = record.model_copy(update={"origin": origin, "digest": stage.image.id})
    if not task.dockerfile and (task.path / "environment").is_dir():
        files = _with_folders(_environment(task, record.workdir), record.workdir)
        start += (archive.save(files, folder / "environment.tar"),)
    resources = limits._replace(
        cpus=min(limits.cpus, task.cpus or limits.cpus),
        memory_mb=min(limits.memory_mb, task.memory_mb or limits.memory_mb),
    )
    timeout = min(stage.timeout_sec, task.agent_timeout_sec or stage.timeout_sec)
    stage = replace(
        stage,
        record=record,
        start=start,
        env=stage.env | task.env,
        resources=resources,
        timeout_sec=timeout,
    )
    tests = archive.save(scripts(task.path / "tests", "/tests"), folder / "tests.tar")
    names = [path.name for path in (task.path / "tests").rglob("*")]
    first = Start(stage.workspace(), folder / "trusted.tar", names, task.instruction)
    return stage, Exam(task, tests, first)


def scripts(source: Path, target: str) -> Iterator[Member]:
    """A task's tests or solution."""
    yield archive.folder(target)
    for member in _with_folders(tree(source, target), target):
        path, content = member.info.name, member.content
        if content and path.endswith(".sh"):
            yield archive.file(path, _runnable(content.read()), mode=0o755)
        else:
            yield member


def _runnable(script: bytes) -> bytes:
    """As Windows saves it, a script would not start. With no #! line, Harbor gives it to bash."""
    script = script.removeprefix(codecs.BOM_UTF8)
    if script.partition(b"\n")[0].endswith(b"\r"):
        script = script.replace(b"\r\n", b"\n")
    return script if script.startswith(b"#!") else b"#!/usr/bin/env bash\n" + script


def _first_files(yard: Yard, image: LocalImage, seen: Survey, workdir: str) -> Iterator[Member]:
    if "/root" in seen.folders:  # Images built for root keep their tools there.
        yield archive.folder("/root", owner=0)
    yield from map(archive.folder, (HOME, "/logs/agent", "/logs/artifacts", workdir))
    if any(path.startswith(f"{workdir}/") for path in chain(seen.folders, seen.files, seen.links)):
        # Only a copy can be made the agent's own with no root and no tool from the image.
        with yard.create(Spec(image.id)) as container:
            for member in archive.owned(container.read(workdir)):
                member.info.mode |= stat.S_IRUSR | stat.S_IWUSR
                yield member


def _environment(task: Task, workdir: str) -> Iterator[Member]:
    compose = f"{workdir}/docker-compose."
    members = tree(task.path / "environment", workdir)
    return (member for member in members if not member.info.name.startswith(compose))


def _with_folders(members: Iterable[Member], top: str) -> Iterator[Member]:
    """Docker would make the missing folders root's."""
    made = {top, *archive.parents(top)}
    for member in members:
        missing = [path for path in archive.parents(member.info.name) if path not in made]
        made.update(missing)
        yield from map(archive.folder, reversed(missing))
        yield member
