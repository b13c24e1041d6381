"""The files of a component or an agent: from a path, a git commit or a package.

Each is kept in the cache as a copy that holds exactly the files that were hashed.
"""

import fcntl
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from citizen_bot.core.errors import CheckFailedError, InputError
from citizen_bot.core.files import MIB, cache_dir, read_model, write_model
from citizen_bot.core.hashing import canonical_digest
from citizen_bot.core.model import Model
from citizen_bot.plan import tree
from citizen_bot.plan.document import PlanDocument
from citizen_bot.plan.git_export import export_commit
from citizen_bot.plan.model import Source
from citizen_bot.plan.wheels import unpack_package
from citizen_bot.plan.yaml_tree import Keys


class _Receipt(Model):
    """Saves hashing a large download again, as long as no file of it was touched."""

    stamp: str
    files: dict[str, tuple[str, tree.FileKind]]


class Copy(NamedTuple):
    path: Path  # A file or a folder.
    listing: tree.Listing

    @property
    def digest(self) -> str:
        return tree.listing_digest(self.listing)


def sources_in(document: PlanDocument) -> Iterator[tuple[Keys, Source]]:
    """Each source that a plan names, with its keys in the front matter."""
    if document.has("agent") and document.plan.agent.source:
        yield ("agent", "source"), document.plan.agent.source
    if document.has("components"):
        for name, component in document.plan.components.items():
            yield ("components", name), component


def is_local(source: Source) -> bool:
    return not (source.commit or source.package or source.git)


def fetch(source: Source, root: Path) -> Path:
    """The pinned files."""
    copy = _copy(source, root)
    if copy.digest != source.digest:
        raise CheckFailedError(
            f"`{source.package or source.commit or source.path}` has the digest {copy.digest}, and "
            f"the plan pins {source.digest or 'none'}. Restore the pinned files or, before the "
            "plan's registered run, run `citizen-bot plan pin`."
        )
    return copy.path


def source_digest(source: Source, root: Path) -> str:
    """Of the files as they are now, whatever the plan says. A path is read and nothing more."""
    if is_local(source):
        return tree.tree_digest(_files(root, source))
    return _copy(source, root).digest


def _files(top: Path, source: Source) -> list[tree.Entry]:
    path = tree.inside(top, source.path or ".")
    if not (files := tree.entries(path, source.only)):
        raise InputError(f"`{source.path or '.'}` holds no file. Add the files, or mend the path.")
    if leaving := tree.links_leaving(path, files):
        raise InputError(
            f"The link `{leaving[0].name}` leads out of `{source.path or '.'}`. "
            "Put the file itself there."
        )
    return files


def _copy(source: Source, root: Path) -> Copy:
    # Not keyed by the plan's digest, which may be stale.
    origin = source.model_dump(include=Source.model_fields.keys() - {"digest"})
    key = canonical_digest([origin, source_digest(source, root) if is_local(source) else None])
    folder = cache_dir() / "sources" / key.removeprefix("sha256:")[:32]
    path = folder / "files" / (PurePosixPath(source.path or "").name.rstrip(".") or "source")
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if (listing := _kept(folder / "receipt.json", path)) is None:
            _fill(source, root, path)
            files = tree.entries(path)
            listing = tree.listing(files)
            write_model(folder / "receipt.json", _Receipt(stamp=_stamp(files), files=dict(listing)))
    return Copy(path, listing)


def _kept(receipt_path: Path, path: Path) -> tree.Listing | None:
    try:
        receipt = read_model(_Receipt, receipt_path, 64 * MIB)
        return receipt.files if receipt.stamp == _stamp(tree.entries(path)) else None
    except (InputError, OSError):
        return None


def _stamp(files: list[tree.Entry]) -> str:
    stats = ((entry, entry.path.lstat()) for entry in files)
    return canonical_digest([(e.name, e.kind, s.st_size, s.st_mtime_ns) for e, s in stats])


def _fill(source: Source, root: Path, path: Path) -> None:
    shutil.rmtree(path.parent, ignore_errors=True)
    path.parent.mkdir()
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        download = Path(scratch, "download")
        download.mkdir()
        if source.package:
            unpack_package(source, download)
        elif source.commit:
            path_in_commit = tree.relative_path(source.path or ".")
            for name in export_commit(root, source.git, source.commit, path_in_commit, download):
                raise InputError(
                    f"`{name}` in commit {source.commit[:12]} is a submodule. "
                    "Narrow `path`, or pin it as a component of its own."
                )
        elif source.git:
            raise InputError(f"{source.git} is named with no `commit`. Add one.")
        files = _files(root if is_local(source) else download, source)
        tree.copy_tree(files, path, move=not is_local(source))
