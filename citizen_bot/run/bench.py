"""Everything that a run's trials share: images, arms, the agent's volume and the relays."""

import os
import shutil
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import TypeVar

from citizen_bot.agents.adapter import AGENT_DIR, PORTS
from citizen_bot.bundle.manifest import File, Manifests
from citizen_bot.bundle.manifest_check import manifest_findings
from citizen_bot.core.errors import CheckFailedError
from citizen_bot.core.files import cache_dir
from citizen_bot.core.findings import Finding
from citizen_bot.core.hashing import digest
from citizen_bot.plan.document import PlanDocument
from citizen_bot.plan.sources import fetch
from citizen_bot.run import hygiene
from citizen_bot.run.arms import Arm, build_arm, install_agent, source_files
from citizen_bot.run.stage import Exam, Stage, for_task, image_for, set_stage, workdir_of
from citizen_bot.sandbox import programs
from citizen_bot.sandbox.containers import Yard
from citizen_bot.sandbox.engine import LocalImage, connect
from citizen_bot.sandbox.relay import Relays
from citizen_bot.sandbox.survey import Survey, survey
from citizen_bot.tasks.task import Task

T = TypeVar("T")
_MAX_AT_ONCE = 8


def in_parallel(jobs: Iterable[Callable[[], T]], over: threading.Event | None = None) -> list[T]:
    """The results in order. After a failure no job is begun, and `over` tells the others to end."""
    pool = ThreadPoolExecutor(min(_MAX_AT_ONCE, (os.cpu_count() or 1) + 1))
    try:
        return list(pool.map(lambda job: job(), jobs))
    finally:
        if over:
            over.set()
        pool.shutdown(cancel_futures=True)


class Bench:
    """With no tasks, every trial is played on the plan's image."""

    def __init__(self, document: PlanDocument, root: Path, yard: Yard, scratch: Path) -> None:
        self.document, self.plan, self.root = document, document.plan, root
        self.yard, self.scratch = yard, scratch
        self.relays = Relays(yard, PORTS.values())
        self.arms: dict[str, Arm] = {}
        self.exams: dict[str, Exam] = {}
        self.volumes: dict[str, str] = {}
        self._stages: dict[str | None, Stage] = {}
        self._agent_files: tuple[File, ...] = ()
        self._first_image = ""

    def stage(self, task: str) -> Stage:
        return self._stages[task if self.exams else None]

    @cached_property
    def manifests(self) -> Manifests:
        parts = {part.name: part.path for arm in self.arms.values() for part in arm.components}
        return Manifests(
            agent=self._agent_files,
            sources={name: source_files(path) for name, path in sorted(parts.items())},
            arms={name: self.arms[name].manifest for name in self.plan.arms},
            images={name: self._stages[name].record for name in sorted(self.exams)},
        )

    def build_arm(self, name: str, build: str) -> Arm:
        tar = self.scratch / f"arm-{name}-{build}.tar"
        return build_arm(self.yard, self._first_image, self.plan, name, self.root, tar)

    def set_up(self, tasks: Sequence[Task | None]) -> list[Finding]:
        images = in_parallel(partial(image_for, self.yard.engine, self.plan, t) for t in tasks)
        self._first_image = images[0].id
        arms = [partial(self._add_arm, name) for name in self.plan.arms]
        in_parallel([partial(self._install_agent), *arms])
        users: dict[LocalImage, list[Task | None]] = defaultdict(list)
        for task, image in zip(tasks, images, strict=True):
            users[image].append(task)
        of_images = in_parallel(partial(self._set_stages, *group) for group in users.items())
        workdirs = {stage.record.workdir for stage in self._stages.values()}
        places = {
            p: what for p, what in hygiene.host_places(self.root).items() if p not in workdirs
        }
        return [
            *hygiene.plan_findings(self.document, self.arms, places),
            *dict.fromkeys(finding for found in of_images for finding in found),
            *manifest_findings(self.manifests, self.plan),
        ]

    def _install_agent(self) -> None:
        if source := self.plan.agent.source:
            installed = install_agent(self.yard, self._first_image, fetch(source, self.root))
            self.volumes[AGENT_DIR], self._agent_files = installed

    def _add_arm(self, name: str) -> None:
        self.arms[name] = self.build_arm(name, "first")

    def _set_stages(self, image: LocalImage, tasks: list[Task | None]) -> list[Finding]:
        seen, places = survey(self.yard, image.id), hygiene.host_places(self.root)
        shared: dict[str, Stage] = {}
        found: list[Finding] = []
        for task in tasks:
            if (workdir := workdir_of(image, seen, task)) not in shared:
                tar = self.scratch / f"{image.id[-24:]}-{len(shared)}.tar"
                shared[workdir] = set_stage(self.yard, self.plan, image, seen, workdir, tar)
                found += hygiene.placement_findings(self.arms, seen, workdir)
                found += self._start_findings(shared[workdir], seen)
            stage = shared[workdir]
            if task:
                stage, self.exams[task.name] = for_task(
                    stage, task, self.scratch / f"task-{task.name}"
                )
            self._stages[task.name if task else None] = stage
            found += hygiene.stage_findings(stage, task, seen, places)
        return found

    def _start_findings(self, stage: Stage, seen: Survey) -> Iterator[Finding]:
        """Or crashed trials would show it, once the plan's one start is used up."""
        program = next(iter(self.arms.values())).manifest.command[0]
        spec = stage.spec([program, "--version"], self.plan.agent.env)
        if self.plan.agent.name == "command":  # It might do anything if it were run.
            added = {file.path for arm in self.arms.values() for file in arm.manifest.files}
            added |= {f"{AGENT_DIR}/{file.path}".rstrip("/") for file in self._agent_files}
            fault = programs.missing(spec, seen, added)
        else:
            fault = programs.unrunnable(self.yard, spec._replace(volumes=self.volumes))
        if fault:
            message = (
                f"The agent's `{program}` cannot start in the image {stage.image.id[7:19]}: {fault}"
            )
            fix = "Give the agent a `source`, or use an image with it and its libraries (glibc)."
            yield self.document.finding("agent-starts", ("agent",), message, fix)


@contextmanager
def prepare(document: PlanDocument, root: Path, tasks: list[Task], run_id: str) -> Iterator[Bench]:
    """First removes what a killed process with this run ID left, and at the end leaves nothing."""
    yard = Yard(connect(), run_id)
    scratch = cache_dir() / "runs" / digest(run_id.encode())[-24:]
    bench = Bench(document, root, yard, scratch)
    with ExitStack() as cleanup:
        cleanup.callback(shutil.rmtree, scratch, ignore_errors=True)
        cleanup.callback(yard.sweep)
        cleanup.callback(bench.relays.close)
        yard.sweep()
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir(parents=True, mode=0o700)
        if findings := bench.set_up(tasks or [None]):
            raise CheckFailedError(f"{document.path}: the arms are not as declared.", findings)
        yield bench
