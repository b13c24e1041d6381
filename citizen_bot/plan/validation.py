"""Reading a YAML tree into a model, with a finding for every value that does not fit."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from difflib import get_close_matches
from types import NoneType, UnionType
from typing import Annotated, Any, Generic, Literal, NamedTuple, Union, get_args, get_origin

from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic_core import ErrorDetails

from citizen_bot.core.files import M
from citizen_bot.core.findings import Finding
from citizen_bot.plan.yaml_tree import Keys, Node

_FIXES = {
    "int": "Write a whole number, with no unit or separator.",
    "float": "Write the number alone, with a point for decimals and no thousands separator.",
    "bool": "Write true or false.",
    "date": "Write the date as YYYY-MM-DD.",
    "tuple": "Write a list, such as [first, second].",
    "dict": "Write `key: value` lines below it, indented.",
    "model": "Write `key: value` lines below it, indented.",
}
_FORMS = {
    "digest": "Remove it and run `citizen-bot plan pin`.",
    "commit": "Give all 40 characters of the commit: `git rev-parse REF^{commit}` prints them.",
    "package": "Give one exact version, as name==version.",
    "dependencies": "Give one exact version of each, as name==version.",
    "python": "Give the major and minor version, such as 3.11.",
    "git": "Give an https or ssh address. For a commit of this repository, leave `git` out.",
}
_NAME_FORM = "Use letters, digits, dots, dashes and underscores only."

# 1,200 is left out: it could be 1.2.
_AMOUNT = re.compile(r"(?:\$|USD)? ?((?:[1-9]\d{0,2}(?:,\d{3})+\.|\d*\.)?\d+) ?(%|\$|USD)?", re.I)
_DATES = ("%Y %m %d", "%d %B %Y", "%d %b %Y", "%B %d %Y", "%b %d %Y")


class ParseResult(NamedTuple, Generic[M]):
    """`value` is whole only if `broken`, the top-level fields that it lacks, is empty."""

    value: M
    broken: frozenset[str]
    findings: list[Finding]


def read_tree(model: type[M], tree: Node, name: str) -> ParseResult[M]:
    """Returns the model's valid fields, and a finding in the file `name` for each fault."""
    data = _without_blanks(tree.plain) if isinstance(tree.plain, dict) else {}
    try:
        return ParseResult(model.model_validate(data), frozenset(), [])
    except ValidationError as error:
        faults = [fault for fault in error.errors() if not _respell(model, data, fault)]
    unknown = [fault["loc"] for fault in faults if fault["type"] == "extra_forbidden"]
    findings = [_unknown_key(model, tree, name, keys) for keys in unknown]
    for keys in unknown:
        _parent(data, keys).pop(keys[-1], None)
    try:
        return ParseResult(model.model_validate(data), frozenset(), findings)
    except ValidationError as error:
        faults = list(_own_faults(error.errors()))
    suggested = {(keys[:-1], finding.fix) for keys, finding in zip(unknown, findings, strict=True)}
    findings += [_bad_value(model, tree, name, f) for f in faults if not _is_mistyped(f, suggested)]
    broken = frozenset(str(fault["loc"][0]) for fault in faults if fault["loc"])
    return ParseResult(
        _salvage(model, data, broken), broken or frozenset(model.model_fields), findings
    )


def dotted(keys: Keys) -> str:
    """Returns the keys as a person writes them, such as `arms.bare.role`."""
    return ".".join(str(key) for key in keys if key != "[key]")


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """Returns "Did you mean `x`? " if a known name is close to `word`, and else no text."""
    by_case = {name.lower(): name for name in known}
    close = get_close_matches(word[:100].lower(), by_case, n=1)
    return f"Did you mean `{by_case[close[0]]}`? " if close else ""


def _without_blanks(value: Any) -> Any:
    """A copy in which a key with no value counts as not given."""
    if isinstance(value, dict):
        return {key: _without_blanks(item) for key, item in value.items() if item is not None}
    return [_without_blanks(item) for item in value] if isinstance(value, list) else value


def _parent(data: Any, keys: Keys) -> Any:
    for key in keys[:-1]:
        try:
            data = data[key]
        except (LookupError, TypeError):  # Pydantic names a union's branch as if it were a key.
            return {}
    return data


def _respell(model: type[BaseModel], data: dict[str, Any], fault: ErrorDetails) -> bool:
    if (value := _respelled(model, fault)) is not None:
        _parent(data, fault["loc"])[fault["loc"][-1]] = value
    return value is not None


def _own_faults(faults: list[ErrorDetails]) -> Iterator[ErrorDetails]:
    """Pydantic also calls a list too short when its only items are faulty."""
    parents = {fault["loc"][:n] for fault in faults for n in range(len(fault["loc"]))}
    return (f for f in faults if f["type"] != "too_short" or f["loc"] not in parents)


def _is_mistyped(fault: ErrorDetails, suggested: set[tuple[Keys, str]]) -> bool:
    """A key that is missing because it was mistyped has its finding already."""
    if fault["type"] != "missing":
        return False
    key = str(fault["loc"][-1])
    return (fault["loc"][:-1], did_you_mean(key, [key]).strip()) in suggested


def _types_at(annotation: Any, keys: Keys) -> Iterator[Any]:
    """The types that a value may have at `keys`, which is a location as pydantic gives it."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        yield from _types_at(arguments[0], keys)
    elif origin in (Union, UnionType):
        branches = [branch for branch in arguments if branch is not NoneType]
        for branch in branches:  # Where there are several, the first key names the branch.
            yield from _types_at(branch, keys[1:] if len(branches) > 1 else keys)
    elif not keys:
        yield annotation
    elif origin is dict and keys[1:] == ("[key]",):
        yield from _types_at(arguments[0], ())
    elif origin in (dict, tuple, list):
        yield from _types_at(arguments[1 if origin is dict else 0], keys[1:])
    elif field := getattr(annotation, "model_fields", {}).get(keys[0]):
        yield from _types_at(field.annotation, keys[1:])


def _unknown_key(model: type[BaseModel], tree: Node, name: str, keys: Keys) -> Finding:
    owners = _types_at(model, keys[:-1])
    known = [key for owner in owners for key in getattr(owner, "model_fields", ())]
    return Finding(
        rule="unknown-key",
        message=f"`{dotted(keys)}` is not a known key.",
        fix=did_you_mean(str(keys[-1]), known).strip() or f"Use one of: {', '.join(known)}.",
        file=name,
        line=tree.nearest(keys).line,
    )


def _bad_value(model: type[BaseModel], tree: Node, name: str, fault: ErrorDetails) -> Finding:
    keys, kind, given = fault["loc"], fault["type"], fault["input"]
    should = str(fault["ctx"]["error"]) if kind == "value_error" else fault["msg"]
    shown = f" is `{given[:80]}`" if isinstance(given, str) else ""
    message = f"`{dotted(keys)}`{shown}: {should[:1].lower()}{should[1:]}"
    fix = _FIXES.get(kind.partition("_")[0], "Change the value.")
    if kind == "missing":
        message, fix = f"`{dotted(keys)}` is missing", f"Give `{keys[-1]}` a value."
    elif kind == "too_long":
        message, fix = f"`{dotted(keys)}` has over {fault['ctx']['max_length']} items", "Use fewer."
    elif kind == "literal_error":
        allowed = map(str, _choices(model, keys))
        fix = did_you_mean(str(given), allowed).strip() or f"Write {fault['ctx']['expected']}."
    elif kind == "string_pattern_mismatch":
        field = next(str(key) for key in reversed(keys) if isinstance(key, str))
        message = f"`{dotted(keys)}`{shown}, which has the wrong form"
        fix = _FORMS.get(field.rpartition("_")[2], _NAME_FORM)
    return Finding(
        rule="value", message=f"{message}.", fix=fix, file=name, line=tree.nearest(keys).line
    )


def _salvage(model: type[M], data: dict[str, Any], broken: frozenset[str]) -> M:
    sound = {
        key: TypeAdapter[Any](field.annotation or Any).validate_python(data[key])
        for key, field in model.model_fields.items()
        if key in data and key not in broken
    }
    return model.model_construct(**sound)


def _respelled(model: type[BaseModel], fault: ErrorDetails) -> object:
    """What `Control`, `$5`, `10%` or `4 March 2026` stands for, or None."""
    text, kind = fault["input"], fault["type"]
    if not isinstance(text, str):
        return None
    if kind == "literal_error":
        choices = _choices(model, fault["loc"])
        return next((c for c in choices if _word(str(c)) == _word(text)), None)
    if kind == "float_parsing":
        return _amount(text, is_money=str(fault["loc"][-1]).endswith("_usd"))
    return _date(text) if kind.startswith("date") else None


def _choices(model: type[BaseModel], keys: Keys) -> list[object]:
    """What the Literal at `keys` allows."""
    literals = (found for found in _types_at(model, keys) if get_origin(found) is Literal)
    return [choice for literal in literals for choice in get_args(literal)]


def _word(text: str) -> str:
    return re.sub(r"[ _]", "-", text.lower())


def _amount(text: str, is_money: bool) -> str | None:
    if not (amount := _AMOUNT.fullmatch(text)) or (is_money and amount[2] == "%"):
        return None
    return str(Decimal(amount[1].replace(",", "")) / (100 if amount[2] == "%" else 1))


def _date(text: str) -> date | None:
    words = " ".join(re.split(r"[-/., ]+", text))
    for form in _DATES:
        with suppress(ValueError):
            return datetime.strptime(words, form).date()  # noqa: DTZ007 (a date has no zone)
    return None
