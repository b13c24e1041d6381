"""The files of a task's container before its agent starts, against which changes are found."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from citizen_bot.run.steering import is_interpreter_file
from citizen_bot.sandbox.archive import within
from citizen_bot.sandbox.live import Kind
from citizen_bot.sandbox.survey import Survey


class FileState(NamedTuple):
    kind: Kind
    content: str  # A file's digest, or a link's target.
    mode: int


class Listing:
    """The part of a survey that matters: the working directory, and Python's start-up files.

    Tasks that share an image share this, and the rest of the survey need not stay in memory.
    """

    def __init__(self, seen: Survey, workdir: str) -> None:
        def wanted(path: str) -> bool:
            return path.startswith(below) or path == workdir or is_interpreter_file(path)

        below, mode = f"{workdir}/", seen.modes.get
        self.states = {
            **{p: FileState("folder", "", mode(p, 0o755)) for p in seen.folders if wanted(p)},
            **{p: FileState("file", d, mode(p, 0o644)) for p, d in seen.files.items() if wanted(p)},
            **{p: FileState("link", to, 0o777) for p, to in seen.links.items() if wanted(p)},
        }
        self.children: dict[str, set[str]] = defaultdict(set)
        for path in self.states:
            folder, _, name = path.rpartition("/")
            self.children[folder or "/"].add(name)


class StartingFiles:
    """An image's listing, with the task's own files over it and the removed ones left out."""

    def __init__(self, listings: Sequence[Listing], removed: Sequence[str] = ()) -> None:
        self._listings, self._removed = listings[::-1], removed

    def get(self, path: str) -> FileState | None:
        states = (listing.states.get(path) for listing in self._listings)
        return None if within(path, *self._removed) else next(filter(None, states), None)

    def children(self, folder: str) -> set[str]:
        """The paths directly in it."""
        names = {name for listing in self._listings for name in listing.children.get(folder, ())}
        paths = (posixpath.join(folder, name) for name in names)
        return {path for path in paths if not within(path, *self._removed)}

    def below(self, top: str) -> Iterator[str]:
        """`top` and every path in it."""
        pending = [top]
        while pending:
            yield (path := pending.pop())
            pending += self.children(path)
