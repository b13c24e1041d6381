"""Where a plan's tasks are: in its own repository, or in the cached copy of a commit."""

import fcntl
import logging
import os
import posixpath
import re
import shutil
from pathlib import Path
from typing import NamedTuple

from pydantic import Field

from citizen_bot.core.errors import InputError
from citizen_bot.core.files import MIB, cache_dir, read_bytes, read_model, write_model
from citizen_bot.core.hashing import canonical_digest
from citizen_bot.core.model import Model
from citizen_bot.core.tree import path_inside, relative_path
from citizen_bot.plan.model import TaskSet
from citizen_bot.sources.fetch import export_commit

log = logging.getLogger(__name__)
_SUBMODULE_PATH = re.compile(r'^[ \t]*path[ \t]*=[ \t]*"?([^"\r\n]*[^"\s])', re.MULTILINE)


class Location(NamedTuple):
    """The folder that holds a task set, and the submodules whose files it lacks."""

    root: Path  # `tasks.path` starts here.
    submodules: tuple[Path, ...]  # Those whose files are absent.


class _Receipt(Model):
    """Written last, so it also shows that the copy is whole."""

    stamp: str = Field(description="A digest that changes when a file of the copy is touched.")
    submodules: tuple[str, ...] = Field(
        description="The paths of the commit's submodules, whose files are absent."
    )


def locate(tasks: TaskSet, root: Path) -> Location:
    """Returns where the set's files are, and fetches its commit unless the cache has it.

    Raises InputError for a wrong path or commit, and PrerequisiteError if the fetch fails.
    """
    if tasks.commit:
        return _cached_commit(tasks.git, tasks.commit, relative_path(tasks.path), root)
    if tasks.git:
        raise InputError("`tasks` names a repository and no commit. Add `commit`.")
    return Location(root, _empty_submodules(root))


def _cached_commit(url: str | None, commit: str, path: str, root: Path) -> Location:
    key = canonical_digest([url, commit, path]).removeprefix("sha256:")[:32]
    folder = cache_dir() / "tasks" / key
    # A commit that is one task gets this folder's name, which must be the same everywhere.
    files, receipt_path = folder / "task", folder / "receipt.json"
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if (receipt := _untouched(receipt_path, files)) is None:
            log.info("Fetching the tasks of commit %s into %s", commit[:12], files)
            receipt_path.unlink(missing_ok=True)
            shutil.rmtree(files, ignore_errors=True)
            files.mkdir()
            submodules = export_commit(root, url, commit, path, files)
            if not os.path.lexists(files / path):
                raise InputError(
                    f"Commit {commit[:12]} has no `{path}`. Give the folder's path from its top."
                )
            receipt = _Receipt(stamp=_stamp(files), submodules=tuple(submodules))
            write_model(receipt_path, receipt)
    return Location(files, tuple(files / name for name in receipt.submodules))


def _untouched(receipt_path: Path, files: Path) -> _Receipt | None:
    """An edit in the cache must not be pinned as if it were upstream's."""
    try:
        receipt = read_model(_Receipt, receipt_path, 16 * MIB)
    except InputError:
        return None
    return receipt if receipt.stamp == _stamp(files) else None


def _stamp(top: Path) -> str:
    paths = (f"{folder}/{name}" for folder, _, names in os.walk(top) for name in names)
    stats = ((path.removeprefix(str(top)), os.lstat(path)) for path in paths)
    return canonical_digest(
        sorted((ascii(name), s.st_mode, s.st_size, s.st_mtime_ns) for name, s in stats)
    )


def _empty_submodules(root: Path) -> tuple[Path, ...]:
    """Read from .gitmodules, as a pull request's tree is checked without running a program."""
    try:
        text = os.fsdecode(read_bytes(path_inside(root, ".gitmodules"), MIB))
    except InputError:
        return ()
    paths = (root / posixpath.normpath(name) for name in _SUBMODULE_PATH.findall(text))
    return tuple(path for path in paths if os.path.isdir(path) and not any(path.iterdir()))  # noqa: PTH112 (never raises)
