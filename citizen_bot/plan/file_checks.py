"""The checks that compare a plan with the files that it pins."""

import os
import posixpath
from collections.abc import Iterator
from pathlib import Path

from citizen_bot.core.errors import CitizenError
from citizen_bot.core.findings import Finding
from citizen_bot.core.git import GitError, git_bytes
from citizen_bot.plan import tree
from citizen_bot.plan.document import PlanDocument, path_in
from citizen_bot.plan.input_checks import RUN_PIN
from citizen_bot.plan.model import PLUGIN_MANIFEST, Component, Source
from citizen_bot.plan.qualification import dataset_findings
from citizen_bot.plan.schema import did_you_mean, dotted
from citizen_bot.plan.sources import is_local, source_digest, sources_in
from citizen_bot.plan.treatment import plugins_in
from citizen_bot.plan.yaml_tree import Keys
from citizen_bot.tasks.findings import fault_findings, task_warnings
from citizen_bot.tasks.manifest import TaskManifest, entry_of, manifest_of, task_manifest
from citizen_bot.tasks.task import read_tasks

_HINTS = 20  # Each searches the name of every task.


def check_tasks(document: PlanDocument, root: Path) -> tuple[TaskManifest | None, list[Finding]]:
    if not document.has("tasks", "rule", "selector"):
        return None, []
    try:
        if document.plan.rule == "qualification":
            manifest = task_manifest(document, root)
            findings = [] if document.broken else dataset_findings(document, root)
        else:
            tasks = read_tasks(document, root)
            manifest = manifest_of(document, map(entry_of, tasks))
            names = set(manifest.names)
            running = [task for task in tasks if task.name in names]
            sound = [task for task in running if not task.faults]
            findings = [*fault_findings(document, running), *task_warnings(document, sound)]
    except CitizenError as error:
        key = "include" if "`tasks.include`" in error.message else "path"
        return None, [document.failure("tasks", ("tasks", key), error)]
    findings += _stale(document, ("tasks",), document.plan.tasks.digest, manifest.digest)
    return manifest, [*findings, *_exclusion_findings(document, manifest)]


def check_sources(document: PlanDocument, root: Path, *, fetch: bool) -> Iterator[Finding]:
    for keys, source in sources_in(document):
        # A download with no digest to compare it with would be wasted.
        if source.path if is_local(source) else fetch and source.digest:
            try:
                yield from _stale(document, keys, source.digest, source_digest(source, root))
                yield from _plugin_findings(document, keys, source, root)
            except CitizenError as error:
                yield document.failure("source", keys, error)


def check_ignored(document: PlanDocument, root: Path) -> Iterator[Finding]:
    """A pinned file that git ignores gives another digest in every other clone."""
    paths = {
        keys: [posixpath.join(source.path, part) for part in source.only] or [source.path]
        for keys, source in sources_in(document)
        if is_local(source) and source.path
    }
    if document.has("tasks", "rule") and document.plan.rule != "qualification":
        tasks = document.plan.tasks
        if not (tasks.commit or tasks.git):
            included = [posixpath.join(tasks.path, one, "*") for one in tasks.include]
            paths["tasks",] = included or [tasks.path]
    for keys, named in paths.items():
        if ignored := _ignored(root, named):
            more = f" and {len(ignored) - 1} more" if len(ignored) > 1 else ""
            message = f"git ignores `{ignored[0]}`{more}, so a clone would not match the digest."
            fix = "Delete it or commit it with `git add --force`, then pin again."
            yield document.finding("ignored-file", (*keys, "path"), message, fix)


def _plugin_findings(
    document: PlanDocument, keys: Keys, source: Source, root: Path
) -> Iterator[Finding]:
    if not (isinstance(source, Component) and source.kind == "plugin" and is_local(source)):
        return
    folder = tree.inside(root, source.path or ".")
    if not (folder / PLUGIN_MANIFEST).is_file():
        fix = "Point `path` at the plugin's own folder, and not at a marketplace."
        for below in plugins_in(folder)[:1]:
            fix = f"Set `path: {path_in(root, folder / below)}`, with no `only`."
        message = f"`{source.path}` is not a plugin: it has no {PLUGIN_MANIFEST}."
        yield document.finding("component", (*keys, "path"), message, fix)


def _ignored(root: Path, paths: list[str]) -> list[str]:
    options = ("-z", "--others", "--ignored", "--exclude-standard", "--", *paths)
    try:
        names = os.fsdecode(git_bytes(root, "ls-files", *options)).split("\0")[:-1]
    except GitError:  # Not a repository, so there are no clones.
        return []
    return [name for name in names if tree.LITTER.isdisjoint(name.split("/"))]


def _stale(document: PlanDocument, keys: Keys, pinned: str | None, found: str) -> list[Finding]:
    if pinned in (None, found):
        return []
    message = f"The files of `{dotted(keys)}` have changed since they were pinned."
    fix = f"{RUN_PIN} If its registered run has begun, restore the files instead."
    return [document.finding("stale-digest", (*keys, "digest"), message, fix)]


def _exclusion_findings(document: PlanDocument, manifest: TaskManifest) -> Iterator[Finding]:
    names = {task.name for task in manifest.tasks}
    for index, exclusion in enumerate(document.plan.tasks.exclude):
        if exclusion.task not in names:
            message = f"There is no task `{exclusion.task}` to exclude."
            hint = did_you_mean(exclusion.task, names) if index < _HINTS else ""
            fix = f"{hint}Give the name of the folder of a task that the plan includes."
            yield document.finding("exclusion", ("tasks", "exclude", index), message, fix)
    if not manifest.names:
        fix = "Keep at least one."
        yield document.finding("exclusion", ("tasks", "exclude"), "Every task is excluded.", fix)
