"""The run folders of an unfinished run, kept on a branch so that any runner can resume them.

Git stores a record once, whether it is here, in a bundle or in both.
"""

import shutil
import tempfile
from pathlib import Path

from citizen_bot.core.git import git
from citizen_bot.github import remote


def folder_name(shard: int) -> str:
    return f"shard-{shard}"


def copy_public(run_dir: Path, target: Path) -> None:
    """All but what must never leave the machine, and locks and half-written files."""
    shutil.copytree(run_dir, target, ignore=shutil.ignore_patterns("private", ".*"))


def keep(root: Path, plan_name: str, folders: Path) -> str:
    branch = f"citizen-bot/journals/{plan_name}"
    blobs, parent = remote.store_folder(root, folders), remote.fetch_branch(root, branch)
    commit = remote.commit_files(root, parent, blobs, f"Keep the journals of {plan_name}", ".")
    remote.push(root, commit, branch)
    return commit


def restore(root: Path, commit: str, shard: int, target: Path) -> None:
    remote.fetch_commit(root, commit)
    if not remote.holds(root, tree := f"{commit}:{folder_name(shard)}"):
        return
    target.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as scratch:
        # A work tree of its own, so that the repository's attributes convert nothing.
        env = {
            "GIT_DIR": git(root, "rev-parse", "--absolute-git-dir"),
            "GIT_WORK_TREE": str(target.resolve()),
            "GIT_INDEX_FILE": f"{scratch}/index",
        }
        git(target, "-c", "core.autocrlf=false", "read-tree", "--reset", "-u", tree, env=env)
