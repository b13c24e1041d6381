"""Joining the shards of a run into a bundle. The same run folders always give the same bytes."""

import json
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from citizen_bot import __version__
from citizen_bot.bundle import index
from citizen_bot.bundle.ancestry import Proof
from citizen_bot.bundle.audit import Audit, join_audits
from citizen_bot.bundle.listing import plain_files
from citizen_bot.bundle.manifest import Manifests, join_manifests
from citizen_bot.bundle.pieces import write_pieces
from citizen_bot.bundle.read import read_sources
from citizen_bot.bundle.records import read_start
from citizen_bot.bundle.run import Stop, Ticket
from citizen_bot.core.errors import CheckFailedError, InputError
from citizen_bot.core.files import MIB, M, read_bytes
from citizen_bot.core.hashing import file_digest
from citizen_bot.core.model import Model
from citizen_bot.core.redaction import mask_credentials
from citizen_bot.plan.document import MAX_PLAN_BYTES
from citizen_bot.report.markdown import bundle_report
from citizen_bot.run.folder import STOP, stored
from citizen_bot.run.gather import Found, find_shards, handed_on
from citizen_bot.run.journal import close_interrupted
from citizen_bot.verifier.examine import examine
from citizen_bot.verifier.figures import figures_of
from citizen_bot.verifier.item07_trajectories import leaks
from citizen_bot.verifier.published import row_line
from citizen_bot.verifier.verify import derive, settle

_BEFORE_TRIALS = (index.PLAN, index.TASKS, index.MANIFESTS, index.AUDIT)


def assemble(run_dirs: Iterable[Path], bundles_dir: Path) -> Path:
    """Publishes whatever the run did, whole or not. A bundle appears at once or not at all."""
    shards = find_shards(run_dirs)
    for shard in shards:
        close_interrupted(shard.path)
    ticket = shards[-1].ticket
    target = bundles_dir / index.bundle_name(Path(ticket.plan_path).stem, ticket)
    bundles_dir.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".assembling-", dir=bundles_dir) as scratch:
        Path(scratch, ".gitignore").write_text("*\n")  # In case a kill leaves it behind.
        folder = Path(scratch, "bundle")
        _join(shards, folder)
        write_derived(folder)
        write_index(folder)
        if not target.exists():
            folder.rename(target)
        elif _digests(folder) != _digests(target):
            raise CheckFailedError(
                f"{target} is already there and differs, and a bundle is never overwritten. If it "
                "is an unpublished partial result, move it away; else give another folder."
            )
    return target


def write_index(folder: Path) -> None:
    listed = index.Index(format=_format(folder), tool_version=__version__, files=_digests(folder))
    (folder / index.INDEX).write_bytes(_json(listed))


def _format(folder: Path) -> index.Format:
    """A run keeps format 1, and so its own rules, only if all of its records have that format."""
    records = sorted(folder.glob("trials/*.jsonl.gz"), reverse=True)
    for path in records:
        with suppress(InputError):  # The verifier names a damaged record.
            if read_start(path).format == index.FORMAT:
                return index.FORMAT
    return 1 if records else index.FORMAT


def _digests(folder: Path) -> dict[str, str]:
    return {name: file_digest(folder / name) for name in plain_files(folder) if name != index.INDEX}


def _json(model: Model, *, as_read: bool = False) -> bytes:
    return model.model_dump_json(indent=1, exclude_unset=as_read).encode() + b"\n"


def _chunks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        while chunk := file.read(MIB):
            yield chunk


def _join(shards: Sequence[Found], folder: Path) -> None:
    ready = [s.path for s in shards if all((s.path / name).is_file() for name in _BEFORE_TRIALS)]
    if not ready:
        raise InputError(
            f"{shards[-1].path}: the run stopped before its audit ended, so it has nothing to "
            "publish. Run it again."
        )
    for name, path in {index.TASKS: ready[-1] / index.TASKS, **handed_on(shards)}.items():
        write_pieces(folder / name, _chunks(path))
    stops = {stop.shard: stop for stop in _each([shard.path for shard in shards], STOP, Stop)}
    in_order = tuple(stops[shard] for shard in sorted(stops))
    old = _format(folder) == 1  # Then its files gain no field of a later format.
    joined = {
        index.PLAN: _plan(shards[-1].ticket, ready[-1]),
        index.TICKET: _json(shards[-1].ticket, as_read=old),
        index.MANIFESTS: _json(
            join_manifests(_each(ready, index.MANIFESTS, Manifests)), as_read=old
        ),
        index.AUDIT: _json(join_audits(_each(ready, index.AUDIT, Audit)), as_read=old),
        index.STOPS: mask_credentials(_json(index.Stops(stops=in_order))),
    }
    for name, data in joined.items():
        write_pieces(folder / name, [data])


def _plan(ticket: Ticket, run_dir: Path) -> bytes:
    """As of the last start. A shard that this did not launch may lack its latest deviation."""
    if ticket.registration and (commit := ticket.starts[-1].commit):
        return Proof(ticket.registration.objects).file_at(commit, ticket.plan_path)
    return read_bytes(run_dir / index.PLAN, MAX_PLAN_BYTES)


def _each(folders: Sequence[Path], name: str, model: type[M]) -> list[M]:
    return [found for folder in folders if (found := stored(folder / name, model))]


def write_derived(folder: Path) -> None:
    """Adds the rows, the figures and the report to a folder that holds what the run wrote."""
    evidence, notes = examine(read_sources(folder, plain_files(folder), _format(folder)))
    derived = derive(evidence, notes)
    if found := leaks(derived):
        raise CheckFailedError("No bundle was written, since it would leak a credential.", found)
    figures = json.dumps(figures_of(derived), indent=1, ensure_ascii=False) + "\n"
    write_pieces(folder / index.ROWS, ["".join(map(row_line, derived.rows)).encode()])
    write_pieces(folder / index.FIGURES, [figures.encode()])
    write_pieces(folder / index.REPORT, [bundle_report(settle(derived)).encode()])
