"""Where a plan's dataset is: in the repository, or on the runner with its outline checked in."""

import os
from pathlib import Path

from pydantic import RootModel

from citizen_bot.core import files
from citizen_bot.core.errors import InputError, PrerequisiteError
from citizen_bot.plan.case_outline import CaseOutline, outline_of
from citizen_bot.plan.dataset import DATASET_LIMIT, Dataset, load_dataset
from citizen_bot.plan.model import Plan

DATASETS_VARIABLE = "CITIZEN_BOT_DATASETS"
_Outlines = RootModel[list[CaseOutline]]


def is_at_hand(plan: Plan) -> bool:
    """A private dataset is not, where a pull request is checked."""
    return not _private_name(plan) or bool(os.environ.get(DATASETS_VARIABLE))


def dataset_of(plan: Plan, root: Path) -> Dataset:
    if not is_at_hand(plan):
        raise PrerequisiteError(
            f"{DATASETS_VARIABLE} is not set, and the plan's dataset is private. "
            f"Set it to the folder that holds {_private_name(plan)}."
        )
    if name := _private_name(plan):
        return load_dataset(_below(Path(os.environ[DATASETS_VARIABLE]), name))
    return load_dataset(_below(root, plan.tasks.path))


def outlines(plan: Plan, root: Path) -> list[CaseOutline]:
    if is_at_hand(plan):
        return _outlines_of(dataset_of(plan, root))
    return files.read_model(_Outlines, _below(root, plan.tasks.path), DATASET_LIMIT).root


def check_in_outline(plan: Plan, root: Path, dataset: Dataset) -> None:
    """Writes a private dataset's outline to `tasks.path`. Only an outline is ever replaced."""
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


def _outlines_of(dataset: Dataset) -> list[CaseOutline]:
    return [outline_of(case, dataset.read(case), dataset.label_method) for case in dataset.cases]


def _private_name(plan: Plan) -> str | None:
    return plan.selector.private_dataset if plan.selector else None


def _below(folder: Path, name: str) -> Path:
    if "\0" in name or not Path(os.path.realpath(folder / name)).is_relative_to(folder.resolve()):
        raise InputError(f"{name!r} leads out of {folder}. Move the file into that folder.")
    return folder / name
