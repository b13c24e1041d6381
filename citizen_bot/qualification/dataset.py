"""A dataset of labelled cases: loading it from the repository or the runner, and its outline."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import RootModel

from citizen_bot.core import files
from citizen_bot.core.errors import InputError, PrerequisiteError
from citizen_bot.core.findings import Finding
from citizen_bot.core.hashing import canonical_json
from citizen_bot.plan.model import Plan
from citizen_bot.qualification.model import MAX_PAGE_LINES, Case, CaseIdentity, CaseOutline
from citizen_bot.qualification.pages import SourceText, fact_locations, sha256
from citizen_bot.qualification.seals import seal

DATASET_LIMIT = 64 * files.MIB
SOURCE_LIMIT = 2 * files.MIB
SPLITS = ("development", "held_out")
LABEL_METHODS = ("human", "deterministic")
_MOST_FINDINGS = 20
_IDENTITY = ("task_id", "group_id", "goal", "source_class", "source", "source_sha256")
_SECRET_NAME = re.compile(
    r"(?:^|/)(?:\.(?:git|ssh|aws)/|\.env(?:$|\.)|id_(?:rsa|ed25519)$"
    r"|(?:credentials|secrets?|token)(?:\.[^/]*)?$)|\.(?:pem|key|p12|pfx)$",
    re.IGNORECASE,
)

DATASETS_VARIABLE = "CITIZEN_BOT_DATASETS"
_Outlines = RootModel[list[CaseOutline]]


@dataclass(frozen=True)
class Dataset:
    """Made by `load_dataset`."""

    path: Path
    label_method: str
    cases: tuple[Case, ...]
    sha256: str  # Of the parsed manifest.
    seal: str  # Of the cases as they were loaded.

    @property
    def labels_sha256(self) -> str:
        labels = [case.model_dump(exclude={"source", "goal"}) for case in self.cases]
        return canonical_sha256(labels, self.path)

    def read(self, case: Case) -> SourceText:
        """The case's source, hashed again each time."""
        try:
            return _read_source(self.path.parent, case)
        except _CaseError as fault:
            finding = fault.finding(self.path, repr(case.task_id))
            raise InputError("A source changed after the dataset was loaded.", [finding]) from None


def dataset_error(file: object, reason: str, message: str, fix: str) -> InputError:
    """Returns an error that carries its reason code."""
    finding = Finding(rule=reason, message=message, fix=fix, file=str(file))
    return InputError("The input cannot be used.", [finding])


def canonical_sha256(value: object, name: object) -> str:
    """Returns the hash of the value's canonical JSON. Raises InputError if it has none."""
    try:
        return sha256(canonical_json(value))
    except UnicodeEncodeError as error:
        raise InputError(f"{name}: holds half of a surrogate pair. Remove that escape.") from error
    except RecursionError as error:
        raise InputError(f"{name}: the JSON is nested too deeply. Flatten it.") from error


def load_dataset(path: Path) -> Dataset:
    """Returns the dataset, checked against its sources. Raises InputError with its faults."""
    manifest = files.read_json(path, DATASET_LIMIT)
    if problem := _manifest_fault(manifest):
        raise dataset_error(path, "invalid_dataset", problem, "Correct it there.")
    digest = canonical_sha256(manifest, path)
    cases: list[Case] = []
    findings: list[Finding] = []
    seen = _Seen()
    for number, entry in enumerate(manifest["cases"], 1):
        try:
            cases.append(_load_case(entry, path.parent, seen))
        except _CaseError as fault:
            task = entry.get("task_id") if isinstance(entry, dict) else None
            findings.append(fault.finding(path, f"{number} ({task!r})" if task else str(number)))
    if findings:
        message = f"{len(findings)} of {len(manifest['cases'])} cases cannot be used."
        raise InputError(message, findings[:_MOST_FINDINGS])
    return Dataset(path, manifest["label_method"], tuple(cases), digest, _seal(cases, path))


def require_loaded(dataset: object) -> None:
    """Raises InputError unless the cases are those that `load_dataset` checked, unedited."""
    fix = "Pass the result of load_dataset, unchanged."
    if not isinstance(dataset, Dataset):
        raise dataset_error("dataset", "load_dataset_required", "not made by load_dataset", fix)
    if _seal(list(dataset.cases), dataset.path) != dataset.seal:
        raise dataset_error(
            dataset.path, "dataset_changed_since_loading", "edited after loading", fix
        )


def is_text(value: object) -> bool:
    """Returns whether the value is a string that is not blank."""
    return isinstance(value, str) and bool(value.strip())


def dataset_is_available(plan: Plan) -> bool:
    """Returns whether the dataset is here.

    A private one is absent where pull requests are checked.
    """
    return not _private_name(plan) or bool(os.environ.get(DATASETS_VARIABLE))


def dataset_of(plan: Plan, root: Path) -> Dataset:
    """Returns the plan's dataset.

    Raises PrerequisiteError if it is private and not here, and InputError if it has faults.
    """
    if not dataset_is_available(plan):
        raise PrerequisiteError(
            f"{DATASETS_VARIABLE} is not set, and the plan's dataset is private. "
            f"Set it to the folder that holds {_private_name(plan)}."
        )
    if name := _private_name(plan):
        return load_dataset(_below(Path(os.environ[DATASETS_VARIABLE]), name))
    return load_dataset(_below(root, plan.tasks.path))


def outlines(plan: Plan, root: Path) -> list[CaseOutline]:
    """Returns the cases without their text, from the dataset or else its stored outline.

    Raises InputError if neither can be read.
    """
    if dataset_is_available(plan):
        return _outlines_of(dataset_of(plan, root))
    return files.read_model(_Outlines, _below(root, plan.tasks.path), DATASET_LIMIT).root


def write_outline(plan: Plan, root: Path, dataset: Dataset) -> None:
    """Writes a private dataset's outline to `tasks.path`.

    Raises InputError if that would replace anything but an outline.
    """
    if not _private_name(plan):
        return
    path = _below(root, plan.tasks.path)
    try:
        if path.exists():
            files.read_model(_Outlines, path, DATASET_LIMIT)
    except InputError as error:
        message = (
            f"{plan.tasks.path} is not an outline. Give `tasks.path` a new file to be written."
        )
        raise InputError(message) from error
    files.write_model(path, _Outlines(_outlines_of(dataset)))


def outline_of(case: Case, source: SourceText, label_method: str) -> CaseOutline:
    """Returns the case with its goal and answer sealed, and its facts as line ranges."""
    facts = fact_locations(case.critical_facts, source.lines[:MAX_PAGE_LINES], 1)
    return CaseOutline(
        **{name: getattr(case, name) for name in CaseIdentity.model_fields},
        label_method=label_method,
        goal=seal(case.goal, source),
        facts=tuple(map(tuple, facts)),
        answer=seal(case.expected_answer, source),
    )


class _CaseError(Exception):
    """Its arguments are a reason code, a message and a fix. None quotes a source or a label."""

    def finding(self, path: Path, case: str) -> Finding:
        rule, message, fix = self.args
        return Finding(rule=rule, message=f"case {case}: {message}", fix=fix, file=str(path))


def _seal(cases: list[Case], path: Path) -> str:
    return canonical_sha256([dict(case) for case in cases], path)


def _manifest_fault(manifest: Any) -> str | None:
    if not isinstance(manifest, dict):
        return "not a JSON object with version, label_method and cases"
    if type(version := manifest.get("version")) is not int or version != 1:
        return f"version is {version!r:.50}, not 1"
    if (method := manifest.get("label_method")) not in LABEL_METHODS:
        return f"label_method is {method!r:.50}, not 'human' or 'deterministic'"
    if not (isinstance(manifest.get("cases"), list) and manifest["cases"]):
        return "cases is not a list that holds a case"
    return None


class _Seen:
    """What earlier cases have claimed, so that no task, group or source crosses a boundary."""

    def __init__(self) -> None:
        self._tasks: set[str] = set()
        self._splits: dict[str, str] = {}
        self._groups: dict[str, str] = {}

    def claim_task(self, task: str, group: str, split: Any) -> None:
        if task in self._tasks or split not in SPLITS:
            found = "its task_id is used twice" if split in SPLITS else f"its split is {split!r}"
            fix = 'Give each case its own task_id, and a split of "development" or "held_out".'
            raise _CaseError("duplicate_task_or_invalid_split", found, fix)
        self._tasks.add(task)
        if self._splits.setdefault(group, split) != split:
            found = f"group {group!r} is in both splits"
            raise _CaseError("source_group_leaks_across_splits", found, "Move it into one split.")

    def claim_source(self, case: Case) -> None:
        if (owner := self._groups.setdefault(case.source_sha256, case.group_id)) != case.group_id:
            found = f"its source is also in group {owner!r}"
            fix = "Give cases that share a source one group_id."
            raise _CaseError("source_group_mismatch", found, fix)


def _load_case(entry: Any, folder: Path, seen: _Seen) -> Case:
    given = entry if isinstance(entry, dict) else {}
    if missing := [name for name in _IDENTITY if not is_text(given.get(name))]:
        found = f"no text in {', '.join(missing)}"
        raise _CaseError(
            "dataset_identity_required", found, "Give each a string that is not empty."
        )
    seen.claim_task(entry["task_id"], entry["group_id"], entry.get("split"))
    facts = entry.get("critical_facts")
    if not (isinstance(facts, list) and facts and all(map(is_text, facts))):
        found = "critical_facts is not a list of strings that are not blank"
        fix = "List the passages of the source that the answer needs."
        raise _CaseError("independent_critical_facts_required", found, fix)
    if "expected_answer" not in entry:
        fix = "Add it, as any JSON value."
        raise _CaseError("independent_task_answer_required", "no expected_answer", fix)
    values = {name: entry[name] for name in Case.model_fields}
    case = Case.model_validate({**values, "source_sha256": entry["source_sha256"].lower()})
    source = _read_source(folder, case)
    seen.claim_source(case)
    if problem := next(_unmatched(case.critical_facts, source.text), None):
        fix = "Copy each fact once from the source, exactly, line ends included."
        raise _CaseError("critical_facts_must_match_source", problem, fix)
    return case


def _unmatched(facts: tuple[str, ...], text: str) -> Iterator[str]:
    if len(set(facts)) < len(facts):
        yield "a critical fact is listed twice"
    for number, fact in enumerate(facts, 1):
        if fact not in text:
            yield f"critical fact {number} is not in the source"


def _locate(folder: Path, name: str) -> Path:
    inside = "Put the file below the dataset's folder, and give its path from there."
    if Path(name).is_absolute() or "\0" in name:
        raise _CaseError("relative_source_path_required", f"{name!r} is not relative", inside)
    try:
        folder, path = folder.resolve(), (folder / name).resolve()
        is_file = path.is_file() and path.stat().st_size <= SOURCE_LIMIT
    except (OSError, RuntimeError) as error:  # Python 3.11 raises the latter for a loop of links.
        raise _CaseError("evidence_file_limit", f"{name!r} cannot be opened", inside) from error
    if not path.is_relative_to(folder):
        raise _CaseError("outside_approved_workspace", f"{name!r} leads outside", inside)
    if _SECRET_NAME.search(name) or _SECRET_NAME.search(path.relative_to(folder).as_posix()):
        fix = "Leave it out, or rename it if it holds no secret."
        found = f"{name!r} is named like a file of credentials"
        raise _CaseError("credential_or_private_file_denied", found, fix)
    if not is_file:
        found = f"{name!r} is missing, or is not a regular file of at most 2 MiB"
        raise _CaseError("evidence_file_limit", found, "Check the path, with / between folders.")
    return path


def _read_source(folder: Path, case: Case) -> SourceText:
    data = files.read_bytes(_locate(folder, case.source), SOURCE_LIMIT)
    if (digest := sha256(data)) != case.source_sha256:
        found = f"{case.source!r} has the hash {digest}, not its source_sha256"
        fix = "Restore the file (an editor or git may have changed its line ends), or relabel it."
        raise _CaseError("source_hash_mismatch", found, fix)
    if b"\0" in data:
        found = f"{case.source!r} holds a NUL byte"
        raise _CaseError("binary_evaluation_source", found, "Save it as UTF-8 text.")
    return SourceText(files.decode(data, folder / case.source), digest)


def _outlines_of(dataset: Dataset) -> list[CaseOutline]:
    return [outline_of(case, dataset.read(case), dataset.label_method) for case in dataset.cases]


def _private_name(plan: Plan) -> str | None:
    return plan.selector.private_dataset if plan.selector else None


def _below(folder: Path, name: str) -> Path:
    if "\0" in name or not Path(os.path.realpath(folder / name)).is_relative_to(folder.resolve()):
        raise InputError(f"{name!r} leads out of {folder}. Move the file into that folder.")
    return folder / name
