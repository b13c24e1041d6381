"""Setting one value in YAML text, and leaving every other character as it was."""

import json
import re
from collections.abc import Mapping, Sequence

from citizen_bot.plan.yaml_tree import Keys, Node, parse_yaml

_PLAIN = re.compile(r"\w([\w./=+-]|:(?=\S))*")


def set_value(text: str, keys: Keys, value: object) -> str:
    """The mapping that holds the last key must exist."""
    parent, key = parse_yaml(text, "plan").nearest(keys[:-1]), keys[-1]
    newline = "\r\n" if "\r\n" in text else "\n"
    old = parent.children.get(key)
    siblings = list(parent.children.values())
    if parent.flow:
        entry = f"{scalar(key)}: {_flow(value)}"
    else:
        entry = (newline + " " * siblings[0].column).join(block({key: value}))
    if old:
        return text[: old.start] + entry + text[_end(old, text) :]
    if parent.flow:
        at = siblings[-1].end if siblings else parent.end - 1
        return text[:at] + (", " if siblings else "") + entry + text[at:]
    # After the last entry's line, and after the comments that are indented under it.
    indent, at = " " * siblings[0].column, _end(siblings[-1], text)
    rest = re.compile(rf"[^\r\n]*(\r?\n{indent} +#[^\r\n]*)*").match(text, at)
    at = rest.end() if rest else at
    return text[:at] + newline + indent + entry + text[at:]


def append_items(text: str, keys: Keys, items: Sequence[object]) -> str:
    """Returns the text with `items` at the end of the list at `keys`, which is made if need be."""
    old = parse_yaml(text, "plan").nearest(keys[:-1]).children.get(keys[-1])
    if not (old and old.children):
        return set_value(text, keys, list(items))
    first, last = old.children[0], old.children[len(old.children) - 1]
    if old.flow:
        return text[: last.end] + "".join(f", {_flow(item)}" for item in items) + text[last.end :]
    newline = "\r\n" if "\r\n" in text else "\n"
    dash = re.compile(r"^ *-(?=\s)", re.MULTILINE).search(text, old.start, first.start + 1)
    lead = dash[0] if dash else " " * old.column + "-"
    end = _end(last, text)
    at = end + len(re.split(r"[\r\n]", text[end:], maxsplit=1)[0])
    return text[:at] + "".join(f"{newline}{lead} {_flow(item)}" for item in items) + text[at:]


def scalar(value: object) -> str:
    if isinstance(value, bool):
        return json.dumps(value)
    text = "" if value is None else str(value)
    plain = value is None or (_PLAIN.fullmatch(text) and text.lower() != "null")
    return text if plain else json.dumps(text, ensure_ascii=False)


def block(mapping: Mapping[str | int, object]) -> list[str]:
    lines = []
    for key, value in mapping.items():
        if isinstance(value, dict) and value:
            lines += [f"{scalar(key)}:", *(f"  {line}" for line in block(value))]
        elif isinstance(value, list) and value:
            lines += [f"{scalar(key)}:", *(f"  - {_flow(item)}" for item in value)]
        else:
            lines.append(f"{scalar(key)}: {_flow(value)}".rstrip())
    return lines


def _flow(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{scalar(k)}: {_flow(item)}" for k, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_flow, value)) + "]"
    return scalar(value)


def _end(node: Node, text: str) -> int:
    """A value written with | or > takes in the line breaks after it."""
    return len(text[: node.end].rstrip())
