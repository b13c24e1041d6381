"""Opening a bundle, which is untrusted data: nothing in it is run, and no link is followed."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from citizen_bot.bundle import index as names
from citizen_bot.bundle.audit import Audit
from citizen_bot.bundle.index import (
    Format,
    Stops,
    UnsafeBundleError,
    error_detail,
    file_finding,
    listing_faults,
    plain_files,
    read_index,
)
from citizen_bot.bundle.manifest import Manifests
from citizen_bot.bundle.record_reader import Record, read_record, record_name
from citizen_bot.bundle.run import RunAuthorization, Stop
from citizen_bot.bundle.split_files import read_whole
from citizen_bot.core.errors import InputError
from citizen_bot.core.files import MIB, M, decode, strict_json, validate
from citizen_bot.core.findings import Finding
from citizen_bot.plan.document import PlanDocument, parse_plan
from citizen_bot.plan.model import Plan
from citizen_bot.tasks.manifest import TaskEntry, TaskManifest

MAX_DOCUMENT_BYTES = 128 * MIB  # Any file but a record, over all its parts.
MAX_TRIALS = 100_000
T = TypeVar("T")


@dataclass(frozen=True)
class Bundle:
    """What the run wrote. What derives from that (rows, figures, report) is read on request."""

    path: Path
    format: Format
    files: frozenset[str]
    authorization: RunAuthorization
    document: PlanDocument
    tasks: TaskManifest
    manifests: Manifests
    audit: Audit
    stops: tuple[Stop, ...]

    @property
    def plan(self) -> Plan:
        return self.document.plan

    @cached_property
    def positions(self) -> list[int]:
        """Of the schedule's trials that have a record."""
        return sorted(int(m[1]) for name in self.files if (m := names.RECORD.fullmatch(name)))

    @property
    def shards(self) -> int:
        return len(self.authorization.starts[-1].budgets_usd)

    @cached_property
    def task_entries(self) -> dict[str, TaskEntry]:
        """The tasks to run, by name."""
        return {task.name: task for task in self.tasks.tasks if task.excluded is None}

    @cached_property
    def arm_digests(self) -> dict[str, str]:
        return {name: arm.digest for name, arm in self.manifests.arms.items()}

    def record(self, position: int) -> Record:
        return read_record(self.path / record_name(position))

    def records(self) -> Iterator[Record]:
        return map(self.record, self.positions)

    def text(self, name: str) -> str:
        return decode(read_whole(self.path / name, MAX_DOCUMENT_BYTES), name)

    def json(self, name: str) -> Any:
        return strict_json(self.text(name), name)


def open_bundle(path: Path) -> Bundle:
    """Refuses a bundle whose files are not exactly those of its index."""
    bundle, faults = read_bundle(path)
    if faults:
        raise UnsafeBundleError(*faults[:20])
    return bundle


def read_bundle(path: Path) -> tuple[Bundle, list[Finding]]:
    """The bundle, and each way in which its files differ from its index."""
    index, present = read_index(path), plain_files(path)
    faults = list(listing_faults(path, index, present))
    absent = [name for name in names.REQUIRED if name not in present]
    try:
        if absent:
            message = "Every bundle holds this file, and it is missing"
            raise UnsafeBundleError(*(file_finding("listed", name, message) for name in absent))
        return read_sources(path, present, index.format), faults
    except UnsafeBundleError as error:
        raise UnsafeBundleError(*error.findings, *faults) from error


def read_sources(path: Path, present: list[str], bundle_format: Format) -> Bundle:
    def read(name: str, parse: Callable[[bytes], T]) -> T:
        try:
            return parse(read_whole(path / name, MAX_DOCUMENT_BYTES))
        except InputError as error:
            said = "; ".join(each.message for each in error.findings[:3]) or error_detail(
                error, name
            )
            raise UnsafeBundleError(file_finding("well-formed", name, said)) from error

    def model(kind: type[M], name: str) -> M:
        return read(name, lambda data: validate(kind, strict_json(decode(data, name), name), name))

    authorization = model(RunAuthorization, names.AUTHORIZATION)
    if not authorization.starts or not all(start.budgets_usd for start in authorization.starts):
        message = "It names no start, or a start with no shards"
        raise UnsafeBundleError(file_finding("well-formed", names.AUTHORIZATION, message))
    bundle = Bundle(
        path=path,
        format=bundle_format,
        files=frozenset(present),
        authorization=authorization,
        document=read(names.PLAN, lambda data: parse_plan(data, authorization.plan_path)),
        tasks=model(TaskManifest, names.TASKS),
        manifests=model(Manifests, names.MANIFESTS),
        audit=model(Audit, names.AUDIT),
        stops=model(Stops, names.STOPS).stops,
    )
    if len(bundle.tasks.names) * len(bundle.plan.arms) * bundle.plan.trials > MAX_TRIALS:
        message = f"Its schedule is longer than the limit of {MAX_TRIALS:,} trials"
        raise UnsafeBundleError(file_finding("sizes", names.PLAN, message))
    return bundle
