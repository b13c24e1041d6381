"""People's labels. A published bundle never changes, so they go into a labelled copy of it."""

from typing import Literal

from pydantic import AwareDatetime

from citizen_bot.bundle.index import FIGURES, REPORT, ROWS
from citizen_bot.core.model import Model, Text

LABELS = "judging/labels.json"
ORIGINAL_INDEX = "judging/unlabelled.json"  # The original's bundle.json, byte for byte.
SUFFIX = "-labelled"  # Of the copy's name.
DERIVED = (ROWS, FIGURES, REPORT)  # The copy has its own of these, and shares every other file.

Source = Literal["people", "model"]


class Labels(Model):
    format: Literal[1] = 1
    by: Source  # As declared.
    labeller: Text
    imported_at: AwareDatetime
    passed: dict[int, bool]  # By the attempt's position.
