"""What a script sees and says, the same for every protocol."""

import json
from collections.abc import Iterator, Mapping
from typing import Any, Literal, NamedTuple

from citizen_bot.core.prices import Usage

Json = dict[str, Any]
Protocol = Literal["messages", "chat", "responses"]
BYTES_PER_TOKEN = 4


class Call(NamedTuple):
    name: str
    input: Json | str  # Text only for a free-form tool of the Responses protocol.

    @property
    def arguments(self) -> str:
        return self.input if isinstance(self.input, str) else json.dumps(self.input)


class Turn(NamedTuple):
    text: str = ""
    calls: tuple[Call, ...] = ()
    usage: Usage | None = None  # By default, from the sizes of the request and the reply.
    model: str | None = None  # By default, the one requested.


class Conversation(NamedTuple):
    protocol: Protocol
    model: str
    text: str  # The system prompt and every message, tool calls and results included.
    tools: dict[str, str | None]  # Each tool's name, with its namespace if it has one.
    tool_results: tuple[str, ...]
    turn: int  # How often the model has spoken so far: 0 for a first request.
    headers: Mapping[str, str]  # With lower-case names.
    body: Json

    def usage_of(self, turn: Turn) -> Usage:
        prompt = self.text + "".join(_strings(self.body.get("tools")))
        reply = turn.text + "".join(call.name + call.arguments for call in turn.calls)
        return turn.usage or Usage(input=_tokens(prompt), output=_tokens(reply))


class Served(NamedTuple):
    conversation: Conversation
    turn: Turn
    id: str
    model: str
    usage: Usage


def read_conversation(protocol: Protocol, body: Json, headers: Mapping[str, str]) -> Conversation:
    items = body.get("messages") or body.get("input") or []
    if isinstance(items, str):
        items = [{"role": "user", "content": items}]
    declared = [*(body.get("tools") or ()), *(t for item in items for t in item.get("tools") or ())]
    spoken = [_is_the_models(item) for item in items]
    return Conversation(
        protocol=protocol,
        model=body["model"],
        text="\n".join(_strings([body.get("system"), body.get("instructions"), items])),
        tools=dict(_tools(declared)),
        tool_results=tuple(
            "\n".join(_strings(found)) for item in items for found in _results(item)
        ),
        turn=sum(now and not before for before, now in zip([False, *spoken], spoken, strict=False)),
        headers={name.lower(): value for name, value in headers.items()},
        body=body,
    )


def _tokens(text: str) -> int:
    return len(text.encode()) // BYTES_PER_TOKEN + 1


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _strings(item)
    elif isinstance(value, dict):
        for name, item in value.items():
            if name not in ("type", "role", "id", "cache_control") and not name.endswith("_id"):
                yield from _strings(item)


def _tools(tools: list[Json], namespace: str | None = None) -> Iterator[tuple[str, str | None]]:
    for tool in tools:
        if tool.get("type") == "namespace":
            yield from _tools(tool["tools"], tool["name"])
        else:
            yield tool.get("function", tool).get("name") or tool["type"], namespace


def _is_the_models(item: Json) -> bool:
    return item.get("role") == "assistant" or item.get("type", "").endswith(("_call", "reasoning"))


def _results(item: Json) -> list[object]:
    if item.get("role") == "tool":
        return [item["content"]]
    if item.get("type", "").endswith("_call_output"):
        return [item["output"]]
    blocks = item["content"] if isinstance(item.get("content"), list) else []
    return [block.get("content") for block in blocks if block.get("type") == "tool_result"]
