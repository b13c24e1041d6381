"""Anthropic's Messages protocol. `wire.ApiProtocol` documents its functions."""

import json
import re

from pydantic_core import from_json, to_json

from citizen_bot.core.prices import Usage
from citizen_bot.providers.protocols import wire
from citizen_bot.providers.protocols.wire import (
    InspectedRequest,
    Json,
    Meter,
    NotAllowedError,
    Part,
    ToolUse,
)

PATH = "/v1/messages"
# Fields that are refused unless they are empty or have one of these values.
_FIELDS: dict[str, tuple[object, ...]] = {
    "mcp_servers": (),
    "container": (),
    "thread": (),
    "resumption.type": ("disabled",),
    "fallbacks": (),
    "fallback_credit_token": (),
    "speed": ("standard",),
    "service_tier": ("auto", "standard_only"),
    "inference_geo": ("global",),
}
# Tools that Anthropic defines and the client runs. The server adds their definitions.
_PREDEFINED = re.compile(r"(bash|text_editor|memory|computer)_\d{8}")
_PREDEFINED_TOKENS = 10_000
_IMAGE_TOKENS = 10_000  # The server scales an image down to under half of this.
_PROMPT_COUNTS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
_ATTRIBUTION = "x-anthropic-billing-header"  # Claude Code's first system block. It must stay first.


def inspect(body: Json) -> InspectedRequest:
    wire.refuse_fields(body, _FIELDS)
    tools = body.get("tools") or ()
    extra = sum(map(_tool_tokens, tools))
    sizes = {tool["name"]: len(to_json(tool)) for tool in tools if tool.get("defer_loading")}
    effort = (body.get("output_config") or {}).get("effort")
    for block in wire.blocks(body["messages"]):
        extra += _block_tokens(block, sizes)
        effort = (block.get("output_config") or {}).get("effort") or effort
    edits = (body.get("context_management") or {}).get("edits") or ()
    compacts = body.get("compaction") or any(edit["type"].startswith("compact") for edit in edits)
    return InspectedRequest(
        wire.text_or_none(effort), body.get("max_tokens"), extra, bool(compacts)
    )


def _tool_tokens(tool: Json) -> int:
    kind = tool.get("type") or "custom"
    if kind == "custom":
        return 0
    if _PREDEFINED.fullmatch(kind):
        return _PREDEFINED_TOKENS
    raise NotAllowedError(f"the tool {kind} runs on the provider's side")


def _block_tokens(block: Json, tool_sizes: dict[str, int]) -> int:
    match block.get("type"):
        case "url" | "file" | "container_upload" as kind:
            raise NotAllowedError(f"content of type {kind} comes from outside the trial")
        case "base64" if block["media_type"].startswith("image/"):
            return _IMAGE_TOKENS - len(block["data"])
        case "base64":
            return wire.UNBOUNDED  # A PDF's size says nothing about its pages.
        case "tool_addition" if block["tool"].get("type") == "tool_definition":
            return _tool_tokens(block["tool"]["definition"])
        case "tool_reference":  # The server writes the definition out at each one.
            return tool_sizes.get(block["tool_name"], 0)
    return 0


def prepare(body: Json, marker: str | None, marker_first: bool) -> None:
    """The cache is keyed on tools, then system, then messages."""
    if not marker:
        return
    tools = [
        tool
        for tool in body.get("tools") or ()
        if tool.get("type") in (None, "custom") and not tool.get("defer_loading")
    ]
    block = {"type": "text", "text": marker}
    if marker_first and tools:
        wire.mark_description(tools[0], marker)
    elif marker_first and body.get("system"):
        system = body["system"] = _as_blocks(body["system"])
        system.insert(system[0]["text"].startswith(_ATTRIBUTION), block)
    elif first := next((m for m in body["messages"] if m["role"] == "user"), None):
        first["content"] = [block, *_as_blocks(first["content"])]


def _as_blocks(content: str | list[Json]) -> list[Json]:
    """Clients switch between the two forms as cache markers move. Both must give one prompt."""
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def parts(body: Json) -> list[Part]:
    return wire.conversation(body.get("tools"), body.get("system"), body["messages"])


def meter() -> Meter:
    return _Meter()


class _Meter(Meter):
    def __init__(self) -> None:
        super().__init__()
        self._counts: Json = {}
        self._stopped = False
        self._blocks: dict[int, Json] = {}
        self._pieces: dict[tuple[int, str], list[str]] = {}

    def read_whole(self, reply: Json) -> None:
        self.read_ids(reply)
        self.note_error(reply.get("error"))
        self._blocks = dict(enumerate(reply.get("content") or ()))
        self.finished = True
        self.metered = self._count(reply["usage"])

    def read_event(self, event: Json) -> None:
        match event["type"]:
            case "message_start":
                self.read_ids(event["message"])
                self._count(event["message"]["usage"])
            case "content_block_start":
                self._blocks[event["index"]] = event["content_block"]
            case "content_block_delta":
                for name, piece in event["delta"].items():
                    if name != "type" and isinstance(piece, str):
                        self._pieces.setdefault((event["index"], name), []).append(piece)
            case "message_delta":
                counted = self._count(event["usage"])
                self._stopped |= bool(event["delta"].get("stop_reason"))
                self.metered |= counted and self._stopped
            case "message_stop":
                self.finished = True
            case "error":
                self.note_error(event["error"])

    def _count(self, counts: Json) -> bool:
        """Returns whether these counts can be the final ones."""
        self.read_service(counts)
        given = {name: value for name, value in counts.items() if value is not None}
        if not any(map(given.get, _PROMPT_COUNTS)):  # Placeholders must not erase a real count.
            given |= {name: self._counts[name] for name in _PROMPT_COUNTS if name in self._counts}
        # Later counts are cumulative: they replace the earlier ones and never add to them.
        self._counts |= given
        has_prompt = self.note_usage(_usage(self._counts))
        iterations = self._counts.get("iterations", ())
        self.compactions = tuple(_usage(i) for i in iterations if i["type"] == "compaction")
        is_placeholder = not any(map(counts.get, (*_PROMPT_COUNTS, "output_tokens")))
        # A reply that stops after compacting has no tokens but the compaction's.
        return (has_prompt and not is_placeholder) or any(each.prompt for each in self.compactions)

    def _content(self) -> list[Json]:
        for (index, name), pieces in self._pieces.items():
            block, text = self._blocks[index], "".join(pieces)
            if name != "partial_json":
                block[name] = text
            elif text:
                block["input"] = from_json(text, allow_inf_nan=False, allow_partial=True)
        return list(self._blocks.values())

    def reply_parts(self) -> list[Part]:
        return [Part("assistant", self._content())] if self._blocks else []

    def tool_calls(self) -> list[ToolUse]:
        return [
            ToolUse(name=block["name"], input=json.dumps(block["input"], ensure_ascii=False))
            for block in self._content()
            if block["type"] == "tool_use"
        ]


def _usage(counts: Json) -> Usage:
    split = counts.get("cache_creation") or {}
    long = split.get("ephemeral_1h_input_tokens") or 0
    short = split.get("ephemeral_5m_input_tokens") or 0
    return Usage(
        input=counts["input_tokens"],
        output=counts["output_tokens"],
        cache_read=counts.get("cache_read_input_tokens") or 0,
        cache_write=max(short, (counts.get("cache_creation_input_tokens") or 0) - long),
        cache_write_1h=long,
    )
