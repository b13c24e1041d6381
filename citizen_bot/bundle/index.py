"""bundle.json: the names of a bundle's files, and checking a folder against that list.

Nothing is opened until it is known to be a plain file.
"""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from pydantic import Field

from citizen_bot.bundle.run import RunAuthorization, Stop
from citizen_bot.bundle.split_files import PART_BYTES
from citizen_bot.core.errors import CheckFailedError, InputError
from citizen_bot.core.files import MIB, read_text, strict_json, validate
from citizen_bot.core.findings import Finding
from citizen_bot.core.hashing import digest, file_digest
from citizen_bot.core.model import Digest, Model

Format = Literal[1, 2]
FORMAT: Format = 2
INDEX = "bundle.json"
PLAN = "plan.md"
AUTHORIZATION = "run.json"
TASKS = "tasks.json"
MANIFESTS = "manifests.json"
AUDIT = "audit.json"
STOPS = "stops.json"
ROWS = "rows.jsonl"
FIGURES = "figures.json"
REPORT = "report.md"
REQUIRED = (PLAN, AUTHORIZATION, TASKS, MANIFESTS, AUDIT, STOPS, ROWS, FIGURES, REPORT)

RECORD = re.compile(r"trials/([0-9]{6})\.jsonl\.gz")
# What else a run folder may hand on. A bundle holds no file that nothing verifies.
ATTACHMENT = re.compile(r"judging/(?:[\w-]+/)?[\w-]+\.(?:json|jsonl|jsonl\.gz)", re.ASCII)

LABELS = "judging/labels.json"
ORIGINAL_INDEX = "judging/unlabelled.json"  # The original's bundle.json, byte for byte.
LABELLED_SUFFIX = "-labelled"  # Of the copy's name.
DERIVED_FILES = (
    ROWS,
    FIGURES,
    REPORT,
)  # The copy has its own of these, and shares every other file.

MAX_FILES = 250_000
MAX_INDEX_BYTES = 32 * MIB
_DEEPEST = 2  # Folders within folders.
_PART = re.compile(r"\.[1-9][0-9]{0,2}\Z")


class Index(Model):
    """bundle.json: the bundle's format, and the digest of every other file in it."""

    format: Format = Field(description="The newest of its records' formats.")
    tool_version: str = Field(description="The release of citizen-bot that assembled the bundle.")
    files: dict[str, Digest] = Field(
        description="Each file's digest, by its path inside the bundle."
    )


class Stops(Model):
    """stops.json: how each shard last stopped. One that was killed or lost left no word."""

    stops: tuple[Stop, ...] = Field(description="The last stop of each shard that recorded one.")


def bundle_name(plan_name: str, authorization: RunAuthorization) -> str:
    """Returns the name of a run's bundle: the plan's, with a suffix if the run is exploratory."""
    if not authorization.exploratory:
        return plan_name
    start = authorization.starts[-1]
    run = f"run-{start.workflow_run.id}" if start.workflow_run else start.number
    return f"{plan_name}-exploratory-{run}"


class UnsafeBundleError(CheckFailedError):
    """Nothing more of the bundle can be read. Its findings say why."""

    def __init__(self, *findings: Finding) -> None:
        super().__init__("The bundle cannot be read.", findings)


def file_finding(rule: str, file: str, message: str) -> Finding:
    """Returns a finding about a damaged file of a bundle, with the usual fix."""
    fix = "Restore the bundle as it was published, or build it again: `citizen-bot bundle`."
    # A name that is not UTF-8 could not be printed.
    return Finding(rule=rule, file=file.encode(errors="replace").decode(), message=message, fix=fix)


def read_index(folder: Path) -> Index:
    """Returns the folder's bundle.json.

    Raises InputError if the folder is not a bundle that can be read, and UnsafeBundleError if the
    index is a link or a special file.
    """
    path = folder / INDEX
    if not os.path.lexists(path):
        found = sorted(str(index.parent) for index in folder.glob(f"*/{INDEX}"))
        fix = f"Name one bundle, such as {found[0]}" if found else "Name a folder under bundles/"
        raise InputError(f"{folder}: not a bundle, which is a folder that holds {INDEX}. {fix}.")
    if path.is_symlink() or not path.is_file():
        raise UnsafeBundleError(
            file_finding("plain-files", INDEX, "It is a link or a special file")
        )
    try:
        value = strict_json(read_text(path, MAX_INDEX_BYTES), path)
        version = value.get("format") if isinstance(value, dict) else None
        if not isinstance(version, int) or version <= FORMAT:
            return validate(Index, value, path)
    except InputError as error:
        raise UnsafeBundleError(
            file_finding("well-formed", INDEX, error_detail(error, path))
        ) from error
    raise InputError(
        f"{path}: this bundle has format {version}, and this release reads formats up to {FORMAT}. "
        "Upgrade citizen-bot."
    )


def error_detail(error: Exception, file: object) -> str:
    """Returns an error's message alone, for a finding that gives the file and the fix itself."""
    words = str(error).removeprefix(str(file)).removeprefix(": ")
    return words.removesuffix(" Correct it there.")


def plain_files(folder: Path) -> list[str]:
    """Returns every file's path from the folder, sorted.

    Raises UnsafeBundleError if a file is unsafe to read or there are over MAX_FILES.
    """
    names: list[str] = []
    for name in _walk(folder, ""):
        names.append(name)
        if len(names) > MAX_FILES:
            raise UnsafeBundleError(
                file_finding("sizes", INDEX, f"There are over {MAX_FILES:,} files")
            )
    return sorted(names)


def listing_faults(folder: Path, index: Index, present: list[str]) -> Iterator[Finding]:
    """Yields a finding for each difference between the index and the files that are present.

    Only files found in the folder are opened, so no path in the index can lead out of it.
    """
    for name in sorted(index.files.keys() - present):
        if name.startswith("/") or ".." in re.split(r"[/\\]", name):
            yield file_finding(
                "plain-files", INDEX, f"It lists {name!r}, a path that leaves the folder"
            )
        else:
            yield file_finding("listed", name, f"{INDEX} lists it, and it is missing")
    for name in present:
        if name == INDEX:
            continue
        if name not in index.files:
            yield file_finding("listed", name, f"{INDEX} does not list it")
        elif not _has_a_place(folder, name):
            yield file_finding(
                "listed", name, "No bundle holds such a file, so nothing verifies it"
            )
        elif file_digest(folder / name) != index.files[name]:
            yield file_finding("digests", name, _change(folder / name, index.files[name]))


def _walk(folder: Path, prefix: str) -> Iterator[str]:
    with os.scandir(folder) as entries:
        for entry in entries:
            name = prefix + entry.name
            if entry.is_dir(follow_symlinks=False):
                if name.count("/") >= _DEEPEST:
                    raise UnsafeBundleError(
                        file_finding("listed", name, "No bundle holds this folder")
                    )
                yield from _walk(Path(entry.path), f"{name}/")
            elif not entry.is_file(follow_symlinks=False):
                message = "It is a link or a special file"
                raise UnsafeBundleError(file_finding("plain-files", name, message))
            elif entry.stat().st_size > PART_BYTES:
                message = f"It is larger than the limit of {PART_BYTES // MIB} MiB for one file"
                raise UnsafeBundleError(file_finding("sizes", name, message))
            else:
                yield name


def _change(path: Path, listed: str) -> str:
    if digest(path.read_bytes().replace(b"\r\n", b"\n")) == listed:
        return "Its line ends were changed to CRLF, as git does unless .gitattributes has `* -text`"
    return f"It has changed: its digest is not the one in {INDEX}"


def _has_a_place(folder: Path, name: str) -> bool:
    if piece := _PART.search(name):
        whole, number = name[: piece.start()], int(piece[0][1:])
        before = folder / (f"{whole}.{number - 1}" if number > 1 else whole)
        return before.is_file() and before.stat().st_size == PART_BYTES
    return bool(RECORD.fullmatch(name) or name in REQUIRED or ATTACHMENT.fullmatch(name))
