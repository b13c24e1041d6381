"""What an event asks us to check: a tree of files, and the commit that it would change."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from citizen_bot.core.errors import InputError
from citizen_bot.core.git import git
from citizen_bot.core.model import Commit
from citizen_bot.github import remote
from citizen_bot.github.action.job import Job
from citizen_bot.github.api import Api
from citizen_bot.github.ledger import Ledger
from citizen_bot.github.replies import Pull, Reply, Repository


class _PullEvent(Reply):
    pull_request: Pull


class _Group(Reply):
    base_sha: Commit
    head_ref: str


class _QueueEvent(Reply):
    merge_group: _Group


class _FinishedRun(Reply):
    head_sha: Commit
    head_branch: str
    head_repository: Repository


class _RunEvent(Reply):
    workflow_run: _FinishedRun


class Proposal:
    def __init__(self, tree: Path, target: str, pull: Pull | None) -> None:
        self.tree = tree
        self.pull = pull  # None if a merge queue does not name it.
        self.commit = git(tree, "rev-parse", "HEAD")
        self.base = git(tree, "merge-base", target, self.commit)

    @cached_property
    def changed(self) -> list[str]:
        """A renamed file counts as one deleted and one added."""
        options = ("-r", "-z", "--no-renames", "--name-only", self.base, self.commit)
        listing = git(self.tree, "diff-tree", *options, "--", "plans", "bundles")
        return [path for path in listing.split("\0") if path]

    @cached_property
    def ledger(self) -> Ledger:
        return Ledger.fetch(self.tree)

    def before(self, path: str) -> bytes | None:
        return remote.file_at(self.tree, self.base, path)

    def after(self, path: str) -> bytes | None:
        return remote.file_at(self.tree, self.commit, path)

    def had(self, path: str) -> bool:
        return remote.holds(self.tree, f"{self.base}:{path}")

    def has(self, path: str) -> bool:
        return remote.holds(self.tree, f"{self.commit}:{path}")


def pull_of(job: Job, api: Api) -> Pull | None:
    """The event's pull request, with its words as they are now. None if it needs no check."""
    if job.event_name == "pull_request":
        then = job.event(_PullEvent).pull_request
        now = api.pull(then.number)
        # The job's result goes on the event's commit, so that one is checked even if it is old.
        return now.model_copy(update={"head": then.head}) if now.state == "open" else None
    if job.event_name == "workflow_run":
        # The event lists no pull request for a fork, and nothing that the fork made is trusted.
        run = job.event(_RunEvent).workflow_run
        owner = run.head_repository.full_name.partition("/")[0]
        pulls = api.open_pulls_from(owner, run.head_branch)
        wanted = (run.head_repository, run.head_sha)
        return next((pull for pull in pulls if (pull.head.repo, pull.head.sha) == wanted), None)
    raise InputError(
        f"The check does not run on {job.event_name}. Trigger it by pull_request, merge_group "
        "or workflow_run."
    )


@contextmanager
def proposal_of(job: Job, api: Api, pull: Pull | None) -> Iterator[Proposal]:
    """`pull` is None in a merge queue, where only the branch's name tells of the pull request."""
    root = job.root
    remote.fetch_history(root)
    if not pull:
        group = job.event(_QueueEvent).merge_group
        named = re.search(r"/pr-([0-9]+)-[0-9a-f]+$", group.head_ref)
        yield Proposal(root, group.base_sha, api.pull(int(named[1])) if named else None)
        return
    target = remote.fetch_branch(root, pull.base.ref) or pull.base.sha
    remote.fetch_commit(root, pull.head.sha)
    if job.event_name == "pull_request":
        if not remote.is_ancestor(root, pull.head.sha, "HEAD"):
            raise InputError("The checkout is not of the pull request. Give checkout no `ref`.")
        yield Proposal(root, target, pull)
        return
    merged = remote.fetch_ref(root, f"refs/pull/{pull.number}/merge")
    current = merged if merged and remote.is_ancestor(root, pull.head.sha, merged) else None
    with _as_data(root, current or pull.head.sha) as tree:
        yield Proposal(tree, target, pull)


@contextmanager
def _as_data(root: Path, commit: str) -> Iterator[Path]:
    """A work tree outside the workspace, made with no hook, no link and no download."""
    settings = ("-c", "core.symlinks=false", "-c", "core.hooksPath=/dev/null")
    with tempfile.TemporaryDirectory(prefix="citizen-bot-") as scratch:
        add = ("worktree", "add", "--quiet", "--detach", scratch, commit)
        git(root, *settings, *add, env={"GIT_LFS_SKIP_SMUDGE": "1"})
        yield Path(scratch).resolve()
    git(root, "worktree", "prune")
