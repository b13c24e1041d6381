"""The JSON Schemas of plans and bundles. `python -m citizen_bot.bundle.schemas DIR` writes them."""

import json
import sys
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from citizen_bot.bundle.audit import Audit
from citizen_bot.bundle.index import Index, Stops
from citizen_bot.bundle.manifest import Manifests
from citizen_bot.bundle.record import Entry
from citizen_bot.bundle.row import Row
from citizen_bot.bundle.run import RunAuthorization
from citizen_bot.plan.model import Plan
from citizen_bot.tasks.manifest import TaskManifest

_DIALECT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
_MODELS: dict[str, Any] = {
    "plan": Plan,
    "bundle": Index,
    "run": RunAuthorization,
    "tasks": TaskManifest,
    "manifests": Manifests,
    "audit": Audit,
    "stops": Stops,
    "row": Row,
    "record": Entry,
}


def schemas() -> dict[str, str]:
    """Returns each schema's text, by the name of its file."""
    return {
        f"{name}.schema.json": json.dumps(_DIALECT | TypeAdapter(model).json_schema(), indent=1)
        + "\n"
        for name, model in _MODELS.items()
    }


if __name__ == "__main__":
    for file, text in schemas().items():
        Path(sys.argv[1], file).write_text(text)
