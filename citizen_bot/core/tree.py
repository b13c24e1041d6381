"""The files under a path, as git sees them: content, the executable bit, and links unfollowed."""

import os
import posixpath
import shutil
import stat
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from pathlib import Path
from typing import Literal, NamedTuple

from citizen_bot.core.errors import InputError
from citizen_bot.core.hashing import canonical_digest, digest, file_digest

MAX_FILES = 200_000
MAX_DEPTH = 64
_READ_WHOLE = 1 << 20  # Bytes. Streaming a small file takes three times as long.
# What tools leave beside the files. It is neither hashed nor given to a container.
IGNORED_NAMES = frozenset(
    {
        ".git",
        ".citizen-bot",
        ".DS_Store",
        "Thumbs.db",
        "__pycache__",
        ".pytest_cache",
        ".mypy_cache",
        ".ruff_cache",
    }
)


FileKind = Literal["file", "executable", "link"]
Listing = Mapping[str, tuple[str, FileKind]]  # By name: the digest of the content or link target.


class Entry(NamedTuple):
    """One file or link: its name below the top folder, its kind, and its place on disk."""

    name: str  # Below the top, with forward slashes. Empty if the top is itself a file.
    kind: FileKind
    place: str  # As text, since a Path for each of thousands of files takes as long as the walk.

    @property
    def path(self) -> Path:
        return Path(self.place)


def entries(top: Path, only: Iterable[str] = ()) -> list[Entry]:
    """Returns the files at `top`, sorted by name. Folders are implied, as in a git clone.

    Raises InputError if the files cannot be pinned, as when there are over MAX_FILES.
    """
    parts = [path_inside(top, part) for part in only] or [top]
    walks = (_walk(str(part), "/".join(part.relative_to(top).parts), 0) for part in parts)
    found = list(islice(chain.from_iterable(walks), MAX_FILES + 1))
    if len(found) > MAX_FILES:
        raise InputError(f"{top}: holds over {MAX_FILES:,} files. Pin a smaller folder.")
    return sorted({entry.name: entry for entry in found}.values())


def listing(files: Iterable[Entry]) -> Listing:
    """Returns each file's digest and kind, by name."""
    return {entry.name: (_content(entry), entry.kind) for entry in files}


def listing_digest(files: Listing) -> str:
    """Returns the digest by which a plan pins the listed files."""
    return canonical_digest(files)


def tree_digest(files: Iterable[Entry]) -> str:
    """Reads the files, and returns the digest by which a plan pins them."""
    return listing_digest(listing(files))


def links_leaving(top: Path, files: Iterable[Entry]) -> list[Entry]:
    """Returns the links among `files` that lead outside `top`."""
    return [entry for entry in files if entry.kind == "link" and _leaves(top, entry)]


def copy_tree(files: Iterable[Entry], destination: Path, *, move: bool = False) -> None:
    """Copies or moves the files to `destination`, with the same modes under any umask."""
    for entry in files:
        target = destination / entry.name
        target.parent.mkdir(parents=True, exist_ok=True)
        if move:
            entry.path.rename(target)
        else:
            shutil.copyfile(entry.path, target, follow_symlinks=False)
        if entry.kind != "link":
            target.chmod(0o755 if entry.kind == "executable" else 0o644)
    for folder, _, _ in os.walk(destination):
        Path(folder).chmod(0o755)


def relative_path(relative: str) -> str:
    """Returns a plan's path in its plainest form. Raises InputError if it leads outside."""
    clean = posixpath.normpath(relative.replace("\\", "/"))
    if clean.startswith(("/", "~")) or clean.split("/")[0] == ".." or "\0" in clean:
        raise InputError(f"`{relative}` leads outside. Give a path from the top, with no `..`.")
    if ".git" in clean.split("/"):
        raise InputError(f"`{relative}` is inside .git. Name files that are committed.")
    return clean


def path_inside(root: Path, relative: str) -> Path:
    """Returns the path that a plan names.

    Raises InputError unless it exists below `root` and passes through no link.
    """
    path = root
    for part in relative_path(relative).split("/"):
        path /= part
        if not os.path.lexists(path):
            raise InputError(f"`{relative}` does not exist. Give its path from the top folder.")
        if path.is_symlink():
            raise InputError(f"`{relative}` passes through a link, `{part}`. Give the real path.")
    return path


def _walk(path: str, name: str, depth: int) -> Iterator[Entry]:
    mode = os.lstat(path).st_mode
    if stat.S_ISLNK(mode):
        yield Entry(name, "link", path)
    elif stat.S_ISREG(mode):
        yield Entry(name, "executable" if mode & stat.S_IXUSR else "file", path)
    elif not stat.S_ISDIR(mode):
        raise InputError(f"{path}: not a file, folder or link. Remove it.")
    elif depth > MAX_DEPTH:
        raise InputError(f"{path}: folders are nested over {MAX_DEPTH} deep. Flatten them.")
    else:
        above = f"{name}/" if name else ""
        with os.scandir(path) as children:
            for child in children:
                if not child.name.isprintable():
                    raise InputError(f"{path}: {child.name!a} is not a plain name. Rename it.")
                if child.name not in IGNORED_NAMES:
                    yield from _walk(child.path, above + child.name, depth + 1)


def _content(entry: Entry) -> str:
    if entry.kind == "link":
        return digest(os.readlink(os.fsencode(entry.place)))  # noqa: PTH115 (Path tidies it)
    with open(entry.place, "rb", buffering=0) as file:  # noqa: PTH123
        is_small = os.fstat(file.fileno()).st_size <= _READ_WHOLE
        return digest(file.readall()) if is_small else file_digest(entry.path)


def _leaves(top: Path, link: Entry) -> bool:
    written = posixpath.normpath(posixpath.dirname(link.name) / link.path.readlink())
    if written.startswith("/") or written.split("/")[0] == "..":
        return True
    return not Path(os.path.realpath(link.path)).is_relative_to(top.resolve())
