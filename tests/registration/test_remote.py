import random

import pytest

from citizen_bot.core.git import GitError, git
from citizen_bot.registration import remote
from tests.support.plans import commit_all

FILE_BYTES = 40_000


@pytest.mark.parametrize("path", ["bundles/run", "."])
def test_a_folder_too_large_for_one_push_arrives_whole(tmp_path, monkeypatch, path):
    origin, clone, folder = (tmp_path / name for name in ("origin", "clone", "folder"))
    for each in (origin, clone / path, folder):
        each.mkdir(parents=True)
    git(origin, "init", "--quiet", "--bare")
    git(origin, "config", "receive.maxInputSize", str(3 * FILE_BYTES))
    (clone / path / "stale").write_text("Replaced.")
    parent = commit_all(clone)
    git(clone, "remote", "add", "origin", str(origin))
    files = {f"{number}.gz": random.Random(number).randbytes(FILE_BYTES) for number in range(5)}
    for name, data in files.items():
        (folder / name).write_bytes(data)
    with pytest.raises(GitError):
        remote.push_folder(clone, folder, path, parent, "evidence", "Publish")

    monkeypatch.setattr(remote, "MAX_PUSH_BYTES", 2 * FILE_BYTES)
    commit = remote.push_folder(clone, folder, path, parent, "evidence", "Publish")

    assert git(origin, "rev-parse", "evidence") == commit
    names = git(origin, "ls-tree", "-r", "--name-only", commit).split()
    assert {
        name.rpartition("/")[2]: remote.file_at(origin, commit, name) for name in names
    } == files
    assert remote.push_folder(clone, folder, path, commit, "evidence", "Publish") == commit
