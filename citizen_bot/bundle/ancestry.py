"""Proof, from raw git objects alone, that a run's commit descends from the plan's commit.

An object's ID is the hash of its bytes, so a reader who hashes them again needs no repository.
"""

import base64
import hashlib
import io
import re
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path

from citizen_bot.core.errors import CheckFailedError
from citizen_bot.core.git import git, git_bytes

_PARENT = re.compile(rb"^parent ([0-9a-f]{40})$", re.MULTILINE)
_TREE = re.compile(rb"tree ([0-9a-f]{40})\n")
_COMMITTED = re.compile(rb"^committer .* (\d{1,11}) [+-]\d{4}$", re.MULTILINE)
_TREE_ENTRY = re.compile(rb"[0-7]{5,6} ([^\0]+)\0(.{20})", re.DOTALL)


class BrokenProofError(CheckFailedError):
    """An object is missing, or is not what its ID says."""


def collect(root: Path, run_commits: Iterable[str], plan_commit: str, path: str) -> dict[str, str]:
    """Returns the git objects, in base64 by ID, that tie each run commit to `plan_commit`.

    They are the commits between them, and the plan's file at both ends.
    """
    run_commits = list(run_commits)
    graph = git(root, "rev-list", "--parents", *run_commits, f"^{plan_commit}")
    parents = {commit: rest for commit, *rest in map(str.split, graph.splitlines())}
    names = []
    for commit in run_commits:
        names += _shortest_line(commit, plan_commit, lambda child: parents.get(child, []))
    parts = path.split("/")
    for commit in (plan_commit, *run_commits):
        names += [f"{commit}:{'/'.join(parts[:depth])}" for depth in range(len(parts) + 1)]
    return _read_objects(root, list(dict.fromkeys(names)))


class Proof:
    """Answers questions about history from collected objects, hashing each one that it reads."""

    def __init__(self, objects: Mapping[str, str]) -> None:
        self._objects = objects

    def descends(self, commit: str, ancestor: str) -> bool:
        """Returns whether the objects show that `commit` descends from `ancestor`."""
        return bool(_shortest_line(commit, ancestor, self._parents))

    def committed_at(self, commit: str) -> datetime:
        """Returns the commit's date. Raises BrokenProofError if the objects do not give it."""
        if not (match := _COMMITTED.search(self._header(commit))):
            raise BrokenProofError(f"commit {commit[:7]} has no committer date")
        return datetime.fromtimestamp(int(match[1]), UTC)

    def file_at(self, commit: str, path: str) -> bytes:
        """Returns the file at the commit. Raises BrokenProofError if the objects lack it."""
        if not (match := _TREE.match(self._header(commit))):
            raise BrokenProofError(f"commit {commit[:7]} has no tree")
        object_id = match[1].decode()
        for name in path.encode().split(b"/"):
            entries = dict(_TREE_ENTRY.findall(self._body(object_id, "tree")))
            if name not in entries:
                raise BrokenProofError(f"commit {commit[:7]} does not hold {path}")
            object_id = entries[name].hex()
        return self._body(object_id, "blob")

    def _parents(self, commit: str) -> list[str]:
        if commit not in self._objects:
            return []
        return [parent.decode() for parent in _PARENT.findall(self._header(commit))]

    def _header(self, commit: str) -> bytes:
        # The message is cut off, since anyone can write a line that looks like a parent in it.
        return self._body(commit, "commit").partition(b"\n\n")[0]

    def _body(self, object_id: str, kind: str) -> bytes:
        try:
            raw = base64.b64decode(self._objects[object_id], validate=True)
        except (KeyError, ValueError) as error:
            raise BrokenProofError(f"git object {object_id[:7]} is missing") from error
        if hashlib.sha1(raw).hexdigest() != object_id:
            raise BrokenProofError(f"git object {object_id[:7]} does not hash to its ID")
        if not raw.startswith(f"{kind} ".encode()):
            raise BrokenProofError(f"git object {object_id[:7]} is not a {kind}")
        return raw.partition(b"\0")[2]


def _shortest_line(commit: str, ancestor: str, parents: Callable[[str], list[str]]) -> list[str]:
    """The commits from `ancestor` up to `commit`; empty if there is no such line."""
    child_of: dict[str, str | None] = {commit: None}
    queue = deque([commit])
    while queue and ancestor not in child_of:
        child = queue.popleft()
        for parent in parents(child):
            if parent not in child_of:
                child_of[parent] = child
                queue.append(parent)
    line = [ancestor] if ancestor in child_of else []
    while line and (later := child_of[line[-1]]):
        line.append(later)
    return line


def _read_objects(root: Path, names: Sequence[str]) -> dict[str, str]:
    request = "".join(f"{name}\n" for name in names).encode()
    stream = io.BytesIO(git_bytes(root, "cat-file", "--batch", stdin=request))
    objects = {}
    for name in names:
        header = stream.readline()
        if header.endswith(b" missing\n"):
            raise BrokenProofError(f"The repository does not hold {name}. Fetch its full history.")
        object_id, kind, size = header.split()
        raw = b"%s %s\0%s" % (kind, size, stream.read(int(size)))
        stream.readline()
        objects[object_id.decode()] = base64.b64encode(raw).decode()
    return objects
