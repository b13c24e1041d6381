"""Proving tasks and arms with no model call."""

import threading
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from itertools import islice
from typing import Any

from citizen_bot.agents.adapter import AGENT_DIR
from citizen_bot.bundle.audit import Audit, TaskAudit
from citizen_bot.bundle.record import Check
from citizen_bot.core.files import MIB
from citizen_bot.run import leaks
from citizen_bot.run.bench import Bench, in_parallel
from citizen_bot.run.check import collected, run_check, tail
from citizen_bot.run.stage import scripts
from citizen_bot.sandbox import archive, process
from citizen_bot.sandbox.containers import Container, hosts_file
from citizen_bot.sandbox.process import Watch
from citizen_bot.sandbox.survey import Survey, survey, survey_of

_KEPT_OUTPUT = 4000  # Characters.
_SHOWN = 10  # Places of each kind, for each task.


def audit(bench: Bench) -> Audit:
    return _Auditor(bench).run()


class _Auditor:
    def __init__(self, bench: Bench) -> None:
        self._bench = bench
        self._over = threading.Event()
        self._fields: dict[str, dict[str, Any]] = {name: {} for name in sorted(bench.exams)}
        self._second_builds: dict[str, str] = {}

    def run(self) -> Audit:
        bench = self._bench
        arms, by_image = self._arm_files(), defaultdict(list)
        for name in self._fields:
            by_image[bench.stage(name).image.id].append(name)
        jobs: list[Callable[[], None]] = [
            *(partial(job, name) for name in self._fields for job in (self._solve, self._leave)),
            *(partial(self._search, image, names, arms) for image, names in by_image.items()),
            *(partial(self._rebuild, arm) for arm in bench.arms),
        ]
        in_parallel(jobs, self._over)
        tasks = {
            name: TaskAudit(
                digest=bench.exams[name].task.digest,
                image=bench.stage(name).record.digest,
                **fields,
            )
            for name, fields in self._fields.items()
        }
        builds = {
            arm: (bench.arms[arm].digest, self._second_builds[arm]) for arm in bench.plan.arms
        }
        return Audit(tasks=tasks, builds=builds)

    def _rebuild(self, arm: str) -> None:
        self._second_builds[arm] = self._bench.build_arm(arm, "second").digest

    def _solve(self, name: str) -> None:
        """With the agent's user, limits and tools, less the agent itself."""
        bench, stage, task = self._bench, self._bench.stage(name), self._bench.exams[name].task
        watch = Watch(stage.timeout_sec, bench.plan.limits.output_mb * MIB, self._over.is_set)
        with bench.yard.create(stage.spec(["/solution/solve.sh"], task.solution_env)) as container:
            solution = scripts(task.path / "solution", "/solution")
            container.put(stage.files(), hosts_file(), archive.pack(solution))
            ran = process.run(container, watch)
            self._fields[name]["reference"] = self._check(name, container)
        stopped = f"\n[killed: {ran.stopped}]" if ran.stopped else ""
        self._fields[name]["solution_output"] = (
            tail(ran.stdout + ran.stderr, _KEPT_OUTPUT) + stopped
        )

    def _leave(self, name: str) -> None:
        self._fields[name]["untouched"] = self._check(name, None)

    def _check(self, name: str, container: Container | None) -> Check:
        with collected(self._bench, name, container) as work:
            check = run_check(self._bench, name, work, self._over)
        return check.model_copy(update={"output": tail(check.output, _KEPT_OUTPUT)})

    def _search(self, image: str, names: list[str], arms: dict[str, Survey]) -> None:
        """An arm is an image, a task's files and its own. Each is searched once, with no trial."""
        in_image = survey(self._bench.yard, image)
        for name in names:
            stage, task = self._bench.stage(name), self._bench.exams[name].task
            places = {"the image": in_image, **arms}
            for tar in stage.start[1:]:
                places["the workspace"] = survey_of(archive.unpack(archive.load(tar)))
            self._fields[name].update(
                reachable=tuple(islice(leaks.reachable(leaks.held_back(task), places), _SHOWN)),
                later_history=tuple(
                    islice(leaks.later_history(places, stage.record.workdir), _SHOWN)
                ),
                downloads=tuple(islice(leaks.downloads(task), _SHOWN)),
            )

    def _arm_files(self) -> dict[str, Survey]:
        arms = self._bench.arms.items()
        places = {
            f"arm {name}": survey_of(archive.unpack(archive.load(arm.tar))) for name, arm in arms
        }
        files = {f"{AGENT_DIR}/{file.path}": file.content for file in self._bench.manifests.agent}
        agent = survey_of([]).model_copy(update={"files": files})
        return {**places, "the agent's files": agent}
