"""What changed between two commits: the claims that were added, and the code that was measured."""

import os
import posixpath
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from citizen_bot.claims.check import Made, Notes, claims_in, read_notes
from citizen_bot.claims.release import Measured
from citizen_bot.core.errors import InputError
from citizen_bot.core.git import GitError, git, git_bytes
from citizen_bot.plan.model import Component
from citizen_bot.plan.sources import is_local, source_digest
from citizen_bot.verifier.model import Run

_MARKDOWN = (".md", ".mdx", ".markdown")
_NOT_NOTES = ("plans/", "bundles/")  # Hypotheses and generated reports.


def _diff(root: Path, *arguments: str) -> list[str]:
    listing = git_bytes(root, "--literal-pathspecs", "diff", "-z", "--no-ext-diff", *arguments)
    return os.fsdecode(listing).split("\0")[:-1]


def changed_files(root: Path, old: str, new: str, path: str) -> list[str]:
    return _diff(root, "--name-only", "--no-renames", old, new, "--", path)


def added_claims(root: Path, base: str, head: str) -> Iterator[Notes]:
    """The claims that the pull request adds to Markdown files, or whose links it changes."""
    fork = git(root, "merge-base", base, head)
    fields = iter(_diff(root, "--name-status", "--find-renames", "--diff-filter=d", fork, head))
    for change in fields:
        was = next(fields)
        name = next(fields) if change.startswith(("R", "C")) else was
        path = root / name
        if not name.lower().endswith(_MARKDOWN) or name.startswith(_NOT_NOTES) or path.is_symlink():
            continue
        is_new = change == "A" or was.startswith(_NOT_NOTES) or not was.lower().endswith(_MARKDOWN)
        before = "" if is_new else git(root, "cat-file", "blob", f"{fork}:{was}")
        yield Notes(name, list(_beyond(before, read_notes(path))), path)


def _beyond(before: str, after: str) -> Iterator[Made]:
    known = Counter((made.sentence.text, made.links) for made in claims_in(before))
    # From the end, since a changelog grows at the top.
    new = []
    for made in reversed(list(claims_in(after))):
        known[made.sentence.text, made.links] -= 1
        if known[made.sentence.text, made.links] < 0:
            new.append(made)
    return reversed(new)


def measured_code(root: Path, head: str, run: Run) -> Iterator[Measured]:
    """Each component of the treatments, against the work tree of `head`."""
    plan = run.plan
    treated = (plan.arms[arm].components for arm in plan.arms_with("treatment"))
    for name in dict.fromkeys(name for components in treated for name in components):
        yield _measured(root, head, run, name, plan.components[name])


def _measured(root: Path, head: str, run: Run, name: str, component: Component) -> Measured:
    path = posixpath.normpath(component.path or ".")
    if component.package or not (is_local(component) or _is_here(root, component.commit)):
        source = component.package or f"{component.git or path} at {(component.commit or '')[:7]}"
        return Measured(component=name, state="elsewhere", source=source)
    taken_at = component.commit or run.commit
    files = (
        changed_files(root, taken_at, head, path) if taken_at and _is_here(root, taken_at) else []
    )
    files = [file for file in files if path != "." or not file.startswith(_NOT_NOTES)]
    try:
        same = (
            source_digest(component, root) == component.digest if is_local(component) else not files
        )
    except InputError:
        return Measured(component=name, state="gone", source=path)
    if same:
        return Measured(component=name, state="same", source=path)
    return Measured(component=name, state="changed", source=path, changed_files=tuple(files))


def _is_here(root: Path, commit: str | None) -> bool:
    try:
        return commit is not None and git(root, "cat-file", "-t", commit) == "commit"
    except GitError:
        return False
