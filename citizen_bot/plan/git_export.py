"""The files of one commit, with no history."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from citizen_bot.core.errors import InputError
from citizen_bot.core.git import GitError, git, git_bytes
from citizen_bot.plan.tree import MAX_FILES

MAX_GIB = 16
_BATCH_BYTES = 32 << 20
_FETCH_IT = (
    "Fetch it (in a workflow, check out with `fetch-depth: 0`), or name its repository with `git`."
)
Blob = tuple[str, str, int, Path]  # Mode, ID, size and where it goes.


def export_commit(
    root: Path, url: str | None, commit: str, path: str, destination: Path
) -> list[str]:
    """Writes what the commit has at `path` to the same path below `destination`.

    Returns the paths of its submodules, which are left as empty folders. Raises GitError if the
    commit cannot be fetched, and InputError if it cannot be written.
    """
    if url is None:
        return _export(root, commit, path, destination)
    with tempfile.TemporaryDirectory() as folder:
        git(Path(folder), "init", "--quiet", "--bare")
        try:
            git(Path(folder), "fetch", "--quiet", "--depth=1", "--no-tags", "--", url, commit)
        except GitError as error:
            why = error.message.splitlines()[0].rstrip(".")
            raise GitError(
                f"Commit {commit[:12]} cannot be fetched ({why}). "
                "Check `git` and `commit`, and that this machine may read the repository."
            ) from error
        return _export(Path(folder), commit, path, destination)


def _export(repository: Path, commit: str, path: str, destination: Path) -> list[str]:
    # Not `git archive`, whose output depends on attributes and on this machine's settings.
    blobs, submodules = _listed(repository, commit, path, destination)
    if len(blobs) > MAX_FILES or sum(size for _, _, size, _ in blobs) > MAX_GIB << 30:
        raise InputError(
            f"`{path}` in commit {commit[:12]} holds over {MAX_FILES:,} files or {MAX_GIB} GiB. "
            "Narrow `path`."
        )
    folders = {target.parent for _, _, _, target in blobs}
    try:
        for folder in folders | {destination / name for name in submodules}:
            folder.mkdir(parents=True, exist_ok=True)
        for batch in _batches(blobs):
            _write(repository, batch)
    except OSError as error:
        raise InputError(
            f"The files of commit {commit[:12]} cannot be written ({error}). "
            "Narrow `path`, or set XDG_CACHE_HOME to a disk that can hold them."
        ) from error
    return submodules


def _batches(blobs: list[Blob]) -> Iterator[list[Blob]]:
    batch: list[Blob] = []
    size = 0
    for blob in blobs:
        batch.append(blob)
        size += blob[2]
        if size > _BATCH_BYTES or blob is blobs[-1]:
            yield batch
            batch, size = [], 0


def _listed(
    repository: Path, commit: str, path: str, destination: Path
) -> tuple[list[Blob], list[str]]:
    options = ("-r", "-z", "--long", "--full-tree", commit, "--", path)
    try:
        lines = git_bytes(repository, "ls-tree", *options, env={"GIT_NO_REPLACE_OBJECTS": "1"})
    except GitError as error:
        raise InputError(f"Commit {commit[:12]} is not in this clone. {_FETCH_IT}") from error
    blobs, submodules = [], []
    for line in lines.split(b"\0")[:-1]:
        details, _, name = os.fsdecode(line).partition("\t")
        mode, kind, blob, size = details.split()
        if {"..", ".git", ""} & set(name.lower().split("/")):
            raise InputError(f"`{name}` in commit {commit[:12]} is an unsafe path. Narrow `path`.")
        if kind != "blob":
            submodules.append(name)
        elif size.isdigit():
            blobs.append((mode, blob, int(size), destination / name))
        else:
            raise InputError(f"This clone lacks `{name}` of commit {commit[:12]}. {_FETCH_IT}")
    return blobs, submodules


def _write(repository: Path, blobs: list[Blob]) -> None:
    wanted = "".join(f"{blob}\n" for _, blob, _, _ in blobs).encode()
    output, position = git_bytes(repository, "cat-file", "--batch", stdin=wanted), 0
    for mode, _, size, target in blobs:
        start = output.index(b"\n", position) + 1
        content, position = output[start : start + size], start + size + 1
        if mode == "120000":
            target.symlink_to(os.fsdecode(content))
            continue
        # Every folder exists already and "x" never overwrites, so no write passes through a link.
        with target.open("xb") as file:
            file.write(content)
        target.chmod(0o755 if mode == "100755" else 0o644)
