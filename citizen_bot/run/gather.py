"""Finding the run folders of one run, and refusing those that do not belong together."""

from collections.abc import Iterable, Iterator, Sequence
from filecmp import cmp
from pathlib import Path
from typing import NamedTuple

from citizen_bot.bundle import index
from citizen_bot.bundle.run import Ticket
from citizen_bot.core.errors import CheckFailedError, InputError
from citizen_bot.core.files import MIB, read_model
from citizen_bot.plan.document import repository_root

_DEEPEST = 4  # From a repository's root to a shard's folder.


class Found(NamedTuple):
    """A shard's run folder."""

    path: Path
    ticket: Ticket


def find_shards(folders: Iterable[Path]) -> list[Found]:
    """The run folders at or below these, each once. The last has the newest ticket."""
    found: dict[Path, Path] = {}
    for folder in folders:
        if not (here := list(_run_folders(folder, _DEEPEST))):
            raise InputError(
                f"{folder}: no run folder here, which is one that holds {index.TICKET} and is not "
                "a bundle. Runs are kept under .citizen-bot/runs/."
            )
        found |= {path.resolve(): path for path in here}
    shards = [Found(p, read_model(Ticket, p / index.TICKET, 64 * MIB)) for p in found.values()]
    if startless := [shard.path for shard in shards if not shard.ticket.starts]:
        raise InputError(f"{startless[0] / index.TICKET}: it names no start. Restore the file.")
    shards.sort(key=lambda shard: (len(shard.ticket.starts), shard.ticket.starts[-1].at))
    for shard in shards:
        if not _one_run(shard.ticket, shards[-1].ticket):
            raise CheckFailedError(
                f"{shard.path} and {shards[-1].path} are of different runs. "
                "Name only the folders of one run."
            )
    return shards


def project_root(run_dir: Path) -> Path:
    """The repository that keeps this run or, for a folder that was downloaded, the current one."""
    for folder in (run_dir.resolve(), *run_dir.resolve().parents):
        if folder.name == ".citizen-bot":
            return folder.parent
    return repository_root(Path("plan.md"))


def _run_folders(folder: Path, depth: int) -> Iterator[Path]:
    if (folder / index.TICKET).is_file():
        if not (folder / index.INDEX).exists():
            yield folder
    elif depth and folder.is_dir():
        for inner in sorted(folder.iterdir()):
            if not inner.is_symlink():
                yield from _run_folders(inner, depth - 1)


def _one_run(ticket: Ticket, newest: Ticket) -> bool:
    if _identity(ticket) != _identity(newest):
        return False
    # Local exploratory shards have no ledger, so each writes a start of its own.
    return ticket.exploratory or newest.starts[: len(ticket.starts)] == ticket.starts


def _identity(ticket: Ticket) -> tuple[object, ...]:
    start = ticket.starts[-1]
    return index.bundle_name(ticket.plan_path, ticket), start.plan, len(start.budgets_usd)


def handed_on(shards: Sequence[Found]) -> dict[str, Path]:
    """The records and attachments that go into the bundle as they are, by their path in it."""
    files: dict[str, Path] = {}
    for shard in shards:
        for path in sorted([*shard.path.glob("trials/*"), *shard.path.glob("judging/**/*")]):
            name = path.relative_to(shard.path).as_posix()
            if not (index.RECORD.fullmatch(name) or index.ATTACHMENT.fullmatch(name)):
                continue
            if path.is_symlink() or not path.is_file():
                raise InputError(f"{path}: not a plain file. Restore it from the runner.")
            # A copy of a folder, such as an artifact beside its source, is no second attempt.
            if files.setdefault(name, path) != path and not cmp(files[name], path, shallow=False):
                raise CheckFailedError(
                    f"{files[name]} and {path} are two different records for one place in the "
                    "run. Every attempt counts, so neither can be chosen: these are two runs."
                )
    return files
