"""The git repositories in an image. Only their objects and refs are read, never their config."""

import re
import shutil
import tempfile
from pathlib import Path
from typing import IO

from citizen_bot.core.git import GitError, git
from citizen_bot.core.model import Model

_OBJECT = re.compile(r"(.*)/(objects/(?:pack/[^/]+\.(?:pack|idx)|[0-9a-f]{2}/[0-9a-f]{38,}))")
_REF = re.compile(r"(.*?)/(HEAD|packed-refs|shallow|refs/.+)")


class Repository(Model):
    path: str
    head: str | None  # None if it has no HEAD, or cannot be read.
    ancestors: frozenset[str]  # HEAD and the commits before it.
    commits: frozenset[str]  # All of them, whether or not a ref leads there.
    blobs: frozenset[str]
    error: str | None = None


class Histories:
    """Gathers repositories from an image's files as they stream past."""

    def __init__(self) -> None:
        self._scratch = tempfile.TemporaryDirectory()
        self._copies: dict[str, Path] = {}

    def keep(self, path: str, content: IO[bytes]) -> Path | None:
        """Copies the file if it may be part of a repository, and says where to."""
        if not (match := _OBJECT.fullmatch(path) or _REF.fullmatch(path)):
            return None
        fresh = Path(self._scratch.name, str(len(self._copies)))
        copy = self._copies.setdefault(match[1], fresh) / match[2]
        copy.parent.mkdir(parents=True, exist_ok=True)
        with copy.open("wb") as file:
            shutil.copyfileobj(content, file)
        return copy

    def read(self) -> tuple[Repository, ...]:
        with self._scratch:
            copies = self._copies.items()
            return tuple(_read(top, copy) for top, copy in copies if (copy / "objects").is_dir())


def _read(top: str, copy: Path) -> Repository:
    (copy / "refs").mkdir(exist_ok=True)
    if not (copy / "HEAD").exists():
        (copy / "HEAD").write_text("ref: refs/heads/none\n")

    def ask(*args: str) -> list[str]:
        return git(copy, *args, env={"GIT_DIR": ".", "GIT_NO_REPLACE_OBJECTS": "1"}).splitlines()

    objects, ancestors, error = [], [], None
    try:
        objects = ask(
            "cat-file", "--batch-all-objects", "--batch-check=%(objecttype) %(objectname)"
        )
        ancestors = ask("rev-list", "--ignore-missing", "HEAD", "--")
    except GitError as failure:
        error = failure.message
    return Repository(
        path=top,
        head=next(iter(ancestors), None),
        ancestors=frozenset(ancestors),
        commits=frozenset(line.split()[1] for line in objects if line.startswith("commit")),
        blobs=frozenset(line.split()[1] for line in objects if line.startswith("blob")),
        error=error,
    )
