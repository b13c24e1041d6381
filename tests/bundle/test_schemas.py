import gzip
import json

import jsonschema
import pytest

from citizen_bot.bundle.read import open_bundle
from citizen_bot.bundle.schemas import schemas
from tests.support.bundles import build_bundle
from tests.support.places import ROOT


def published(name):
    schema = json.loads((ROOT / "schemas" / f"{name}.schema.json").read_text())
    return jsonschema.Draft202012Validator(schema)


def test_the_published_schemas_are_current():
    stored = {path.name: json.loads(path.read_text()) for path in (ROOT / "schemas").iterdir()}
    current = {name: json.loads(text) for name, text in schemas().items()}

    assert stored == current, "Run: python -m citizen_bot.bundle.schemas schemas"


def undescribed(name, schema):
    for model, part in {name: schema, **schema.get("$defs", {})}.items():
        for field, described in part.get("properties", {}).items():
            if not described.get("description", "").strip():
                yield f"{model}.{field}"


def test_every_property_has_a_description():
    files = sorted((ROOT / "schemas").iterdir())
    lacking = {
        field for file in files for field in undescribed(file.name, json.loads(file.read_text()))
    }

    assert files
    # Pydantic drops a field's description if it only repeats the docstring of the field's model.
    assert sorted(lacking) == []


def test_another_library_accepts_a_bundle_by_them_and_refuses_a_bad_row(tmp_path):
    path = build_bundle(tmp_path, tasks=1, trials=1)
    row = json.loads((path / "rows.jsonl").read_text().splitlines()[0])

    for name in ("bundle", "run", "tasks", "manifests", "audit", "stops"):
        published(name).validate(json.loads((path / f"{name}.json").read_text()))
    for line in gzip.decompress((path / "trials/000001.jsonl.gz").read_bytes()).splitlines():
        published("record").validate(json.loads(line))
    published("plan").validate(open_bundle(path).plan.model_dump(mode="json"))
    published("row").validate(row)
    with pytest.raises(jsonschema.ValidationError):
        published("row").validate(row | {"cost_low_usd": -1})
