"""YAML as a tree that remembers where each value stands.

Every scalar stays text, and the model that reads it decides its type. So `version: 1.10` is not
1.1, and `effort: off` is not false.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NoReturn

from ruamel.yaml import YAML, events
from ruamel.yaml.error import YAMLError

from citizen_bot.core.errors import InputError
from citizen_bot.core.findings import Finding

MAX_CHARACTERS = 256 << 10
MAX_DEPTH = 16
MAX_VALUES = 20_000  # Counting each use of an alias in full, and a long text as several.

Keys = tuple[str | int, ...]
_NULLS = ("", "~", "null", "Null", "NULL")


@dataclass
class Node:
    """A value. In a mapping, `line`, `column` and `start` are those of its key."""

    line: int
    column: int
    start: int
    end: int
    plain: Any = None  # The value as text, lists and dicts.
    children: dict[str | int, "Node"] = field(default_factory=dict)
    flow: bool = False  # Written in brackets or braces.
    size: int = 1
    height: int = 0

    def nearest(self, keys: Keys) -> "Node":
        """The node at `keys`, or its closest ancestor that exists."""
        node = self
        for key in keys:
            if key not in node.children:
                break
            node = node.children[key]
        return node

    def texts(self, keys: Keys = ()) -> Iterator[tuple[Keys, str]]:
        if isinstance(self.plain, str):
            yield keys, self.plain
        for key, child in self.children.items():
            yield from child.texts((*keys, key))


def parse_yaml(text: str, name: str, first_line: int = 1) -> Node:
    return _Parser(text, name, first_line).document()


class _Parser:
    def __init__(self, text: str, name: str, first_line: int) -> None:
        self.text, self.name, self.first_line = text, name, first_line
        self.events = YAML(typ="safe", pure=True).parse(text)
        self.anchors: dict[str, Node] = {}

    def refuse(self, line: int, message: str, fix: str) -> NoReturn:
        finding = Finding(
            rule="yaml", message=f"{message}.", fix=fix, file=self.name, line=line + self.first_line
        )
        raise InputError(f"{self.name}: the YAML cannot be read.", [finding])

    def document(self) -> Node:
        if len(self.text) > MAX_CHARACTERS:
            self.refuse(0, f"The YAML is over {MAX_CHARACTERS:,} characters", "Shorten it.")
        try:
            roots = [self.node(e, 0) for e in self.events if isinstance(e, events.NodeEvent)]
        except (YAMLError, ValueError, OverflowError, AssertionError) as error:
            self.refuse_syntax(error)
        if len(roots) > 1:
            self.refuse(0, "There are several YAML documents", "Keep one.")
        return roots[0] if roots else Node(self.first_line, 0, 0, 0)

    def refuse_syntax(self, error: Exception) -> NoReturn:
        mark = getattr(error, "problem_mark", None)
        line = mark.line if mark else self.text.count("\n", 0, getattr(error, "position", 0))
        problem = getattr(error, "problem", None) or str(error).partition("\n")[0]
        self.refuse(
            line,
            f"Not valid YAML: {problem}",
            "Indent with spaces, close every bracket and quote, and put quotes around a value "
            "that holds a colon or starts with a symbol.",
        )

    def node(self, event: Any, depth: int) -> Node:
        mark = event.start_mark
        node = Node(mark.line + self.first_line, mark.column, mark.index, event.end_mark.index)
        if isinstance(event, events.AliasEvent):
            self.follow(node, event)
        elif isinstance(event, events.ScalarEvent):
            node.plain = None if not event.style and event.value in _NULLS else event.value
            node.size += len(event.value) // 100
        elif depth < MAX_DEPTH:
            self.fill(node, event, depth)
        else:
            node.height = 1
        if depth + node.height > MAX_DEPTH:
            self.refuse(mark.line, f"Values are nested over {MAX_DEPTH} deep", "Flatten them.")
        if event.anchor and not isinstance(event, events.AliasEvent):
            self.anchors[event.anchor] = node
        return node

    def follow(self, node: Node, alias: Any) -> None:
        if (target := self.anchors.get(alias.anchor)) is None:
            message = f"*{alias.anchor} names no earlier anchor"
            self.refuse(alias.start_mark.line, message, "Put the value in quotes.")
        node.plain, node.children = target.plain, target.children
        node.size, node.height, node.flow = target.size, target.height, target.flow

    def fill(self, node: Node, start: Any, depth: int) -> None:
        is_mapping = isinstance(start, events.MappingStartEvent)
        node.flow = bool(start.flow_style)
        while not isinstance(event := next(self.events), events.CollectionEndEvent):
            child = self.node(event, depth + 1)
            key: str | int = len(node.children)
            if is_mapping:
                key, child = self.key_in(node, child), self.value_of(child, depth + 1)
            node.children[key] = child
            node.end, node.size = child.end, node.size + child.size
            node.height = max(node.height, child.height + 1)
            if node.size > MAX_VALUES:
                message = f"There are over {MAX_VALUES:,} values, with aliases expanded"
                self.refuse(event.start_mark.line, message, "Use fewer aliases.")
        if node.flow:
            node.end = event.end_mark.index
        plain = {key: child.plain for key, child in node.children.items()}
        node.plain = plain if is_mapping else list(plain.values())

    def key_in(self, mapping: Node, key: Node) -> str:
        line = key.line - self.first_line
        if not isinstance(key.plain, str):
            self.refuse(line, "A key is not text", "Put it in quotes, or remove the braces.")
        if first := mapping.children.get(key.plain):
            message = f"`{key.plain}` is given twice, here and on line {first.line}"
            self.refuse(line, message, "Keep one of them.")
        return key.plain

    def value_of(self, key: Node, depth: int) -> Node:
        value = self.node(next(self.events), depth)
        if value.start == value.end:  # Left empty, and the parser marks it at the next token.
            value.end = key.end + self.text.startswith(":", key.end)
        value.line, value.column, value.start = key.line, key.column, key.start
        return value
