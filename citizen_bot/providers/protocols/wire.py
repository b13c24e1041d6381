"""What the protocols have in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple, Protocol

from citizen_bot.core.prices import Usage

Json = dict[str, Any]

# What reading JSON of an unexpected shape raises.
MALFORMED = (LookupError, TypeError, AttributeError, ValueError, RecursionError)
UNBOUNDED = 1 << 40  # Tokens, of something that only the model's context window limits.


class NotAllowedError(Exception):
    """Names the part of a request that the gateway does not forward."""


class Part(NamedTuple):
    """A message, or the tools or system prompt ahead of them."""

    role: str
    content: Any


class ToolUse(NamedTuple):
    """A tool call in a model's reply."""

    name: str
    input: str  # As JSON text.


class InspectedRequest(NamedTuple):
    effort: str | None
    output_limit: object  # As the request gives it.
    hidden_tokens: int  # To add to the body's size for a bound on the prompt.
    compacts: bool = False


class Meter(ABC):
    """Reads one reply, whole or event by event."""

    def __init__(self) -> None:
        self.model: str | None = None
        self.response_id: str | None = None
        self.usage: Usage | None = None
        self.compactions: tuple[Usage, ...] = ()
        self.finished = False  # The protocol's last event came.
        self.metered = False  # `usage` is final.
        self.error: str | None = None

    def identify(self, reply: Json) -> None:
        self.model = text_or_none(reply.get("model")) or self.model
        self.response_id = text_or_none(reply.get("id")) or self.response_id

    def note_error(self, error: object) -> None:
        if error:
            self.error = str(error.get("message", error) if isinstance(error, dict) else error)

    @abstractmethod
    def read_whole(self, reply: Json) -> None: ...

    @abstractmethod
    def read_event(self, event: Json) -> None: ...

    @abstractmethod
    def said(self) -> list[Part]: ...

    @abstractmethod
    def tool_calls(self) -> list[ToolUse]: ...


class ApiProtocol(Protocol):
    """Each protocol's module is one."""

    def inspect(self, body: Json) -> InspectedRequest:
        """Raises NotAllowedError for whatever reaches the web or cannot be priced."""

    def prepare(self, body: Json, marker: str | None, front: bool) -> None:
        """Put the marker ahead of the messages or, with `front`, ahead of everything."""

    def parts(self, body: Json) -> list[Part]: ...

    def meter(self) -> Meter: ...


def text_or_none(value: object) -> str | None:
    return value if isinstance(value, str) and value else None


def refuse_fields(body: Json, harmless: Mapping[str, tuple[object, ...]]) -> None:
    """Each listed field, dotted if nested, must be empty or have one of its harmless values."""
    for path, values in harmless.items():
        value: Any = body
        for name in path.split("."):
            value = (value or {}).get(name)
        if value not in (None, [], *values):
            raise NotAllowedError(
                f"`{path}` reaches beyond the trial or has a price that the table cannot express"
            )


def blocks(items: Iterable[Json]) -> Iterator[Json]:
    """Every message and content block, however nested. Tool inputs are data, and left out."""
    for item in items:
        yield item
        for name in ("content", "output", "source", "tool_changes"):
            inner = item.get(name)
            if isinstance(inner, list):
                yield from blocks(block for block in inner if isinstance(block, dict))
            elif isinstance(inner, dict):
                yield from blocks([inner])


def as_part(item: Json) -> Part:
    rest = {name: value for name, value in item.items() if name != "role" and value is not None}
    if rest.keys() - {"type", "id", "status"} == {"content"} and "role" in item:
        return Part(str(item["role"]), rest["content"])
    return Part(str(item.get("role") or item.get("type")), rest)


def conversation(tools: object, system: object, items: Iterable[Json]) -> list[Part]:
    ahead = [Part("tools", tools), Part("system", system)]
    return [*(part for part in ahead if part.content), *map(as_part, items)]


def marked(content: str | list[Json], marker: str, text_type: str = "text") -> str | list[Json]:
    if isinstance(content, str):
        return marker + content
    return [{"type": text_type, "text": marker}, *content]


def mark_description(tool: Json, marker: str) -> None:
    tool["description"] = marker + (tool.get("description") or "")
