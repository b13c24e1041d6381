"""What must not be in an arm: anything of the host, and agent settings that nobody declared."""

import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from citizen_bot.agents.adapter import AGENT_DIR, HOME
from citizen_bot.bundle.held_back import HELD_BACK
from citizen_bot.core.files import MIB
from citizen_bot.core.findings import Finding
from citizen_bot.plan.document import PlanDocument
from citizen_bot.run.arms import Arm
from citizen_bot.run.stage import Stage
from citizen_bot.sandbox.archive import parents, within
from citizen_bot.sandbox.survey import Survey
from citizen_bot.tasks.task import Task

# Agents look for these in their home, and in every folder above the one that they work in.
_AGENT_FILES = [".agents", ".claude", ".claude.json", ".codex", ".config/mini-swe-agent"]
_AGENT_FILES += [".mcp.json", "AGENTS.md", "CLAUDE.md", "CLAUDE.local.md"]
_MANAGED = ("/etc/claude-code", "/etc/codex")
_REDIRECTS = ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "MSWEA_GLOBAL_CONFIG_DIR")
_HOST_FIX = "Use a path inside the container, or one from the top of the repository."


def host_places(root: Path) -> dict[str, str]:
    """What each path is. One that containers have too names nothing of the host."""
    named = {Path.home(): "home folder", root: "checkout"}
    places = {
        str(form): what
        for path, what in named.items()
        for form in (path.absolute(), path.resolve())
    }
    return {path: what for path, what in places.items() if not within(HOME, path)}


def plan_findings(
    document: PlanDocument, arms: Mapping[str, Arm], places: Mapping[str, str]
) -> Iterator[Finding]:
    for keys, text in document.tree.texts():
        if keys[0] in ("agent", "components", "image", "selector") and (
            named := _named(text, places)
        ):
            message = f"`{'.'.join(map(str, keys))}` names this machine's {named}"
            yield document.finding("host-path", keys, message, _HOST_FIX)
    for part in {part.name: part for arm in arms.values() for part in arm.components}.values():
        if part.component.kind in ("hooks", "mcp", "plugin", "settings"):
            for file, text in _configs(part.path):
                if named := _named(text, places):
                    message = f"{file} of component {part.name} names this machine's {named}"
                    yield document.finding(
                        "host-path", ("components", part.name), message, _HOST_FIX
                    )


def stage_findings(
    stage: Stage, task: Task | None, seen: Survey, places: Mapping[str, str]
) -> Iterator[Finding]:
    whose = f"Task {task.name}" if task else "The plan's image"
    workdir = stage.record.workdir
    variables = [*stage.image.env, *(f"{name}={value}" for name, value in stage.env.items())]
    inputs = {f"the variable {pair.partition('=')[0]}": pair for pair in variables}
    if task:
        inputs |= {f"the check's variable {name}": text for name, text in task.check_env.items()}
        inputs["its instruction"] = task.instruction
    foreign = {p: what for p, what in places.items() if p not in seen.folders and p != workdir}
    for what, text in inputs.items():
        if named := _named(text, foreign):
            message = f"{whose}: {what} names this machine's {named}"
            yield Finding(rule="host-path", message=message, fix=_HOST_FIX)
    searched = {HOME, "", *parents(workdir)}
    brought = seen.under(*_MANAGED, *(f"{top}/{name}" for top in searched for name in _AGENT_FILES))
    brought += [name for pair in variables if (name := pair.partition("=")[0]) in _REDIRECTS]
    if brought:
        yield Finding(
            rule="undeclared-settings",
            message=f"{whose} brings agent settings that no arm declares: {_some(brought)}",
            fix="Take them out of the image. If an arm needs them, declare them as a component.",
        )


def placement_findings(arms: Mapping[str, Arm], seen: Survey, workdir: str) -> Iterator[Finding]:
    """Each arm is observed on one image. This shows that it lands the same way on another."""
    for name, arm in arms.items():
        paths = [file.path for file in arm.manifest.files]
        faults = {
            "writes through a link in the image": arm.folders & seen.links.keys(),
            "needs a folder where the image has a file": arm.folders & seen.files.keys(),
            "puts a file in a folder's place": {*seen.folders, workdir, HOME}.intersection(paths),
            "writes to a reserved place": [p for p in paths if within(p, *HELD_BACK, AGENT_DIR)],
        }
        for fault, where in faults.items():
            if where:
                yield Finding(
                    rule="arm-target",
                    message=f"Arm {name} {fault}: {_some(where)}",
                    fix="Give as its `target` the full, real path of the file or folder.",
                )


def _named(text: str, places: Mapping[str, str]) -> str | None:
    for path, what in reversed(list(places.items())):
        if re.search(rf"(?:(?<![\w.}})/-])|(?<=://)){re.escape(path)}(?![\w-]|\.\w)", text):
            return what
    return None


def _configs(source: Path) -> Iterator[tuple[str, str]]:
    for path in source.rglob("*.json") if source.is_dir() else [source]:
        if path.is_file() and "node_modules" not in path.parts and path.stat().st_size <= MIB:
            yield path.name, path.read_bytes().decode(errors="replace")


def _some(paths: Iterable[str]) -> str:
    first, *others = sorted(paths)
    return f"{first} and {len(others)} more" if others else first
