"""The files of one commit, with no history."""

import os
import tempfile
from pathlib import Path

from citizen_bot.core.errors import InputError
from citizen_bot.core.git import GitError, git, git_bytes

_BATCH_BYTES = 32 << 20
Blob = tuple[str, str, int, Path]  # Mode, ID, size and where it goes.


def export_commit(root: Path, url: str | None, commit: str, path: str, destination: Path) -> None:
    """Writes what the commit has at `path` to the same path below `destination`."""
    if url is None:
        _export(root, commit, path, destination)
        return
    with tempfile.TemporaryDirectory() as folder:
        git(Path(folder), "init", "--quiet", "--bare")
        git(Path(folder), "fetch", "--quiet", "--depth=1", "--no-tags", "--", url, commit)
        _export(Path(folder), commit, path, destination)


def _export(repository: Path, commit: str, path: str, destination: Path) -> None:
    # Not `git archive`, whose output depends on attributes and on this machine's settings.
    blobs = _blobs(repository, commit, path, destination)
    for _, _, _, target in blobs:
        target.parent.mkdir(parents=True, exist_ok=True)
    batch: list[Blob] = []
    size = 0
    for blob in blobs:
        batch.append(blob)
        size += blob[2]
        if size > _BATCH_BYTES or blob is blobs[-1]:
            _write(repository, batch)
            batch, size = [], 0


def _blobs(repository: Path, commit: str, path: str, destination: Path) -> list[Blob]:
    options = ("-r", "-z", "--long", "--full-tree", commit, "--", path)
    try:
        lines = git_bytes(repository, "ls-tree", *options, env={"GIT_NO_REPLACE_OBJECTS": "1"})
    except GitError as error:
        raise InputError(
            f"Commit {commit[:12]} is not in this clone. Fetch it (in a workflow, check out with "
            "`fetch-depth: 0`), or name its repository with `git`."
        ) from error
    blobs = []
    for line in lines.split(b"\0")[:-1]:
        details, _, name = os.fsdecode(line).partition("\t")
        mode, kind, blob, size = details.split()
        if kind != "blob" or {"..", ".git", ""} & set(name.lower().split("/")):
            raise InputError(
                f"`{name}` in commit {commit[:12]} is a submodule or an unsafe path. "
                "Narrow `path`, or pin it as a component of its own."
            )
        blobs.append((mode, blob, int(size), destination / name))
    return blobs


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
