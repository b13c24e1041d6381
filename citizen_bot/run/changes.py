"""What an agent changed in its container: finding, storing, undoing and applying it."""

import base64
import difflib
import posixpath
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Literal, NamedTuple

from citizen_bot.bundle.record import Changes, FileChange
from citizen_bot.core.errors import CitizenError
from citizen_bot.core.files import MIB, write_atomically
from citizen_bot.core.hashing import digest
from citizen_bot.core.redaction import find_credentials
from citizen_bot.run.environment import RunEnvironment
from citizen_bot.run.hygiene import AGENT_FILES
from citizen_bot.run.starting_files import StartingFiles
from citizen_bot.run.steering import is_interpreter_file
from citizen_bot.run.task_environment import TaskEnvironment
from citizen_bot.sandbox import archive
from citizen_bot.sandbox.archive import Member, within
from citizen_bot.sandbox.live import Entry, LiveContainer
from citizen_bot.sandbox.survey import content_digest, printable

MAX_TOUCHED = 1_000_000  # Paths in the whole container.
MAX_LISTED = 2000  # Paths in a record.
MAX_FILE_BYTES = 2 * MIB  # Of one file's content in a record.
MAX_STORED_BYTES = 4 * MIB  # Of all of them.
_MAX_COMPARED = 256 * MIB  # A larger file that was touched counts as modified.
_MAX_DIFF_LINES = 20_000
_DEPENDENCIES = {"node_modules", "site-packages", ".venv", "venv", "target", ".git", ".cache"}


class TooManyFilesError(CitizenError):
    """The agent touched more paths than can be looked at."""


class Change(NamedTuple):
    path: str
    change: Literal["added", "modified", "deleted"]
    entry: Entry | None = None  # As it is now.


def find_changes(container: LiveContainer, environment: TaskEnvironment) -> list[Change]:
    """Those in the working directory, directly above it and among Python's start-up files.

    They are sorted, so a folder comes before its content.

    Raises:
        TooManyFilesError: Over `MAX_TOUCHED` paths were touched.
    """
    start, setup = environment.start, environment.setup
    touched = _scan(container, "/")
    for top in list(_moved_in(touched, environment)):
        touched |= _scan(container, top, everything=True)
    above = ("/", *archive.parents(setup.workdir))
    changes: dict[str, Change] = {}
    to_compare = {}
    for path, entry in touched.items():
        before = start.get(printable(path))
        changes |= {gone: Change(gone, "deleted") for gone in _deleted(entry, start)}
        if before is None:
            is_above = entry.kind == "file" and posixpath.dirname(path) in above
            if within(path, setup.workdir) or is_above or _in_interpreter(path, environment):
                changes[path] = Change(path, "added", entry)
        elif (before.kind, before.mode) != (entry.kind, entry.mode) or (
            entry.target != before.content if entry.kind == "link" else entry.size > _MAX_COMPARED
        ):
            changes[path] = Change(path, "modified", entry)
        elif entry.kind == "file":
            to_compare[path] = before.content
    for info, content in container.read(to_compare) if to_compare else ():
        if content and content_digest(content) != to_compare[info.name]:
            changes[info.name] = Change(info.name, "modified", touched[info.name])
    return sorted(changes.values())


def _scan(container: LiveContainer, top: str, *, everything: bool = False) -> dict[str, Entry]:
    entries = container.scan(top, everything=everything)
    touched = {entry.path: entry for entry in islice(entries, MAX_TOUCHED + 1)}
    if len(touched) > MAX_TOUCHED:
        raise TooManyFilesError(f"the agent touched over {MAX_TOUCHED:,} files")
    return touched


def _moved_in(touched: dict[str, Entry], environment: TaskEnvironment) -> Iterator[str]:
    """New folders with content that is not new: moving a folder does not touch its files."""
    for path, entry in touched.items():
        if within(path, environment.setup.workdir) and not environment.start.get(printable(path)):
            children = (f"{path}/{name}" for name in entry.children)
            if any(child not in touched for child in children):
                yield path


def _deleted(entry: Entry, start: StartingFiles) -> Iterator[str]:
    present = {printable(posixpath.join(entry.path, name)) for name in entry.children}
    for path in start.children(entry.path) - present:
        yield from start.below(path)


def _in_interpreter(path: str, environment: TaskEnvironment) -> bool:
    """A Python that the agent made for itself, outside the workspace, does not run the check."""
    if not is_interpreter_file(path):
        return False
    is_users = within(path, f"{environment.check_user.home}/.local/lib")
    return is_users or any(map(environment.start.get, archive.parents(path)))


def originals(
    run: RunEnvironment, environment: TaskEnvironment, paths: Iterable[str]
) -> dict[str, bytes]:
    """The starting content of those that were files. Each is read from the image once in a run."""
    states = {path: environment.start.get(path) for path in paths}
    kept = {
        path: run.scratch / "originals" / state.content[-64:]
        for path, state in states.items()
        if state and state.kind == "file"
    }
    if missing := [path for path, file in kept.items() if not file.exists()]:
        with run.start(environment.setup) as fresh, run.originals_lock:
            for info, content in fresh.read(missing):
                if content:
                    write_atomically(kept[info.name], content.read())
    return {path: file.read_bytes() for path, file in kept.items() if file.exists()}


def undo(
    run: RunEnvironment,
    environment: TaskEnvironment,
    container: LiveContainer,
    changes: Sequence[Change],
) -> None:
    """Puts these paths back as they were at the start."""
    container.remove(change.path for change in changes if change.change == "added")
    if restored := [change.path for change in changes if change.change != "added"]:
        with run.start(environment.setup) as fresh:
            container.put(fresh.read(restored))


def copy_workspace(
    source: LiveContainer, target: LiveContainer, changes: Iterable[Change], workdir: str
) -> None:
    """Makes a fresh container's working directory what the agent left."""
    inside = [change for change in changes if within(change.path, workdir)]
    target.remove(change.path for change in inside if change.change == "deleted")
    target.put(source.read(change.path for change in inside if change.change != "deleted"))


def record_entries(
    run: RunEnvironment,
    environment: TaskEnvironment,
    container: LiveContainer,
    changes: Iterable[Change],
) -> tuple[list[FileChange], Changes]:
    """The changes to the working directory, as a record holds them."""
    worth = _worth_storing(changes, environment)
    # Where a limit leaves something out, that should be installed packages and not the work.
    listed = sorted(worth, key=lambda c: not _DEPENDENCIES.isdisjoint(c.path.split("/")))[
        :MAX_LISTED
    ]
    room, stored = MAX_STORED_BYTES, []
    for path, _, entry in listed:
        if entry and entry.kind == "file" and entry.size <= min(room, MAX_FILE_BYTES):
            room -= entry.size
            stored.append(path)
    members = container.read(stored) if stored else ()
    contents = {info.name: content.read() for info, content in members if content}
    # Redaction cannot see into base64, so such a file is left out.
    contents = {
        p: c for p, c in contents.items() if _text(c) is not None or not find_credentials(c)
    }
    edited = (path for path in contents if _is_reviewed(path) and _text(contents[path]) is not None)
    before = originals(run, environment, edited)
    files = [_file_change(c, contents.get(c.path), before.get(c.path)) for c in sorted(listed)]
    complete = len(listed) == len(worth) and all(
        printable(path + (entry.target if entry else "")) == path + (entry.target if entry else "")
        and (entry is None or entry.kind != "file" or path in contents)
        for path, _, entry in listed
    )
    return files, Changes(workdir=environment.setup.workdir, count=len(worth), complete=complete)


def _worth_storing(changes: Iterable[Change], environment: TaskEnvironment) -> list[Change]:
    setup = environment.setup
    # Where the working directory is the user's home, the agent keeps its own state there.
    private = [f"{setup.user.home}/{name}" for name in (*AGENT_FILES, ".cache")]
    deleted, kept = set(), []
    for change in changes:
        path = change.path
        if change.change == "deleted":
            deleted.add(path)
        is_implied = posixpath.dirname(path) in deleted or "/__pycache__/" in f"{path}/"
        if within(path, setup.workdir) and not within(path, *private) and not is_implied:
            kept.append(change)
    return kept


def _is_reviewed(path: str) -> bool:
    return _DEPENDENCIES.isdisjoint(path.split("/"))


def _text(data: bytes) -> str | None:
    try:
        return None if b"\0" in data else data.decode()
    except UnicodeDecodeError:
        return None


def _file_change(change: Change, content: bytes | None, before: bytes | None) -> FileChange:
    path, entry = printable(change.path), change.entry
    if entry is None:
        return FileChange(path=path, change="deleted")
    text = printable(entry.target) if entry.kind == "link" else None
    if content is not None:
        text = _text(content)
    return FileChange(
        path=path,
        change=change.change,
        kind=entry.kind,
        mode=entry.mode,
        size=entry.size if content is None else len(content),
        digest=None if content is None else digest(content),
        text=text,
        base64=base64.b64encode(content).decode() if content is not None and text is None else None,
        diff=_diff(_text(before), text) if before is not None and content is not None else None,
    )


def _diff(before: str | None, after: str | None) -> str | None:
    if before is None or after is None:
        return None
    old, new = (text.removesuffix("\n").split("\n") for text in (before, after))
    if len(old) + len(new) > _MAX_DIFF_LINES:
        return None
    return "".join(
        f"{line}\n" for line in islice(difflib.unified_diff(old, new, lineterm=""), 2, None)
    )


def content_of(file: FileChange) -> bytes | None:
    """A stored file's bytes. None if they were left out, or altered by redaction."""
    if file.text is None and file.base64 is None:
        return None
    try:
        data = file.text.encode() if file.text is not None else base64.b64decode(file.base64 or "")
    except ValueError:
        return None
    return data if digest(data) == file.digest else None


def apply_stored(
    container: LiveContainer, environment: TaskEnvironment, files: Sequence[FileChange], at: float
) -> None:
    """Makes a record's changes again, as the task's user and with the time `at`."""

    def member(file: FileChange) -> Member:
        if file.kind == "file":
            made = archive.file(file.path, content_of(file) or b"", mode=file.mode)
        elif file.kind == "link":
            made = archive.link(file.path, file.text or "")
        else:
            made = archive.folder(file.path, mode=file.mode)
        made.info.mtime = at
        return made

    user = environment.setup.user
    container.remove(file.path for file in files if file.change == "deleted")
    members = (member(file) for file in files if file.change != "deleted")
    container.put(archive.owned(members, user.uid, user.gid))
