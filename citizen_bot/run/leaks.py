"""Whether a task's answer can be read from inside an arm."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from citizen_bot.bundle.held_back import HELD_BACK
from citizen_bot.core.hashing import file_digest
from citizen_bot.core.tree import Entry, entries
from citizen_bot.run.steering import is_runner_setting
from citizen_bot.sandbox.archive import within
from citizen_bot.sandbox.history import Repository
from citizen_bot.sandbox.survey import Survey
from citizen_bot.tasks.task import Task

_MIN_BYTES = 16  # A shorter file is the same as some other by chance.
# Tests often keep their own copy of an input or a setting that the agent is meant to see.
_SHARED = re.compile(
    r"(?i)(?!.*(answer|expect|gold|solution)).*\.(csv|tsv|txt|jsonl?|ya?ml|xml|md|log|db|sqlite|parquet|png|jpe?g|pdf|bin|dat)"
)


class Secret(NamedTuple):
    name: str  # In the task's folder.
    digest: str
    blob: str  # Its ID, were it in a git repository.


def held_back(task: Task) -> list[Secret]:
    return [
        Secret(f"{folder}/{entry.name}", file_digest(entry.path), _blob_id(entry))
        for folder in ("solution", "tests")
        for entry in entries(task.path / folder)
        if entry.kind != "link"
        and entry.path.stat().st_size >= _MIN_BYTES
        and not (folder == "tests" and _may_be_seen(entry))
    ]


def reachable(secrets: Iterable[Secret], places: Mapping[str, Survey]) -> Iterator[str]:
    wanted = {secret.digest: secret for secret in secrets}
    for place, seen in places.items():
        for path in seen.under(*HELD_BACK)[:3]:
            yield f"{place} holds {path}, in a folder that is kept for the check"
        for path, digest in seen.files.items():
            if digest in wanted:
                yield f"{wanted[digest].name} can be read at {path} in {place}"
        for repository in seen.repositories:
            for secret in wanted.values():
                if secret.blob in repository.blobs:
                    yield f"{secret.name} is in the git history at {repository.path} in {place}"


def later_history(places: Mapping[str, Survey], workdir: str) -> Iterator[str]:
    """Commits that the start does not descend from. Their dates prove nothing, so all count."""
    found = [(place, repo) for place, seen in places.items() for repo in seen.repositories]
    own = [repo for _, repo in found if _is_workspace(repo, workdir)]
    for place, repo in found:
        starts = [repo] if repo in own else [mine for mine in own if mine.head in repo.commits]
        if repo.error and starts:
            yield f"the git history at {repo.path} in {place} cannot be read ({repo.error})"
        elif later := {commit for start in starts for commit in repo.commits - start.ancestors}:
            yield (
                f"{repo.path} in {place} holds {len(later)} commit(s) that the start does not "
                f"descend from, such as {min(later)[:12]}"
            )


def _may_be_seen(entry: Entry) -> bool:
    name = entry.path.name
    return is_runner_setting(name) or name == "__init__.py" or bool(_SHARED.fullmatch(entry.name))


def _blob_id(entry: Entry) -> str:
    start = hashlib.sha1(b"blob %d\0" % entry.path.stat().st_size, usedforsecurity=False)
    with entry.path.open("rb") as file:
        return hashlib.file_digest(file, lambda: start).hexdigest()


def _is_workspace(repository: Repository, workdir: str) -> bool:
    return within(repository.path, workdir) or within(
        workdir, repository.path.removesuffix("/.git")
    )
