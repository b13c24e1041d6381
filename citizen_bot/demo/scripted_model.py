"""A model API on loopback, in three protocols, whose every answer comes from a script."""

import contextlib
import json
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Literal, NamedTuple, Self

from citizen_bot.core.prices import Usage

_COUNT_TOKENS = "/v1/messages/count_tokens"

Protocol = Literal["messages", "chat", "responses"]

_PROTOCOLS: dict[str, Protocol] = {
    "/v1/messages": "messages",
    _COUNT_TOKENS: "messages",
    "/v1/chat/completions": "chat",
    "/v1/responses": "responses",
}

Json = dict[str, Any]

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


class ScriptedModel:
    """Speaks Anthropic Messages, Chat Completions and Responses, streamed or not.

    The script runs in one thread a request, so it may block. If it raises, the request gets a 400
    and leaving the `with` block raises the same error.
    """

    def __init__(self, script: Callable[[Conversation], Turn], port: int = 0) -> None:
        self.script = script
        self.served: list[Served] = []  # Every billed answer, from the moment it is decided.
        self.failures: list[Exception] = []
        self._server = _Server(("127.0.0.1", port), Handler)
        self._server.model = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()
        if self.failures:
            raise self.failures[0]

    def answer(self, handler: "Handler", conversation: Conversation) -> None:
        handler.send_turn(self.serve(conversation, self.script(conversation)))

    def serve(self, conversation: Conversation, turn: Turn) -> Served:
        model, usage = turn.model or conversation.model, conversation.usage_of(turn)
        served = Served(conversation, turn, uuid.uuid4().hex[:24], model, usage)
        self.served.append(served)
        return served


class _Server(ThreadingHTTPServer):
    request_queue_size = 256
    model: ScriptedModel


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):  # A client may be killed at any moment.
            super().handle()

    def log_message(self, *_: object) -> None:
        """Nothing is printed."""

    def do_POST(self) -> None:
        path = self.path.partition("?")[0]
        try:
            body = json.loads(self.rfile.read(int(self.headers["content-length"])))
            conversation = _read_conversation(_PROTOCOLS[path], body, dict(self.headers))
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            return self.send_failure(400, f"The scripted model cannot read this request: {error!r}")
        if path == _COUNT_TOKENS:
            count = {"input_tokens": conversation.usage_of(Turn()).prompt}
            return self.send_body(200, json.dumps(count).encode())
        try:
            self.server.model.answer(self, conversation)
        except ConnectionError:
            raise
        except Exception as error:
            self.server.model.failures.append(error)
            self.send_failure(400, f"The script failed: {error!r}")

    def send_turn(self, served: Served) -> None:
        if served.conversation.body.get("stream"):
            self.send_stream(events(served))
        else:
            self.send_body(200, whole(served))

    def send_failure(
        self, status: int, message: str, headers: Mapping[str, str] | None = None
    ) -> None:
        error = {"type": "error", "error": {"type": "api_error", "message": message}}
        self.send_body(status, json.dumps(error).encode(), headers)

    def send_body(self, status: int, body: bytes, headers: Mapping[str, str] | None = None) -> None:
        described = {"content-type": "application/json", "content-length": str(len(body))}
        self.send_head(status, {**described, **(headers or {})})
        self.wfile.write(body)

    def send_stream(self, events: Iterable[bytes]) -> None:
        self.send_head(200, {"content-type": "text/event-stream", "transfer-encoding": "chunked"})
        for event in events:
            self.wfile.write(b"%x\r\n%b\r\n" % (len(event), event))
        self.wfile.write(b"0\r\n\r\n")

    def send_head(self, status: int, headers: Mapping[str, str]) -> None:
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()


def whole(served: Served) -> bytes:
    write = {"messages": _message, "chat": _completion, "responses": _response}
    return json.dumps(write[served.conversation.protocol](served)).encode()


def events(served: Served) -> list[bytes]:
    if served.conversation.protocol == "chat":
        chunks = [*map(json.dumps, _completion_chunks(served)), "[DONE]"]
        return [f"data: {chunk}\n\n".encode() for chunk in chunks]
    write = _message_events if served.conversation.protocol == "messages" else _response_events
    return [f"event: {e['type']}\ndata: {json.dumps(e)}\n\n".encode() for e in write(served)]


def _read_conversation(protocol: Protocol, body: Json, headers: Mapping[str, str]) -> Conversation:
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


def _calls(served: Served) -> list[tuple[str, Call]]:
    return [(f"call_{served.id}_{n}", call) for n, call in enumerate(served.turn.calls)]


def _halves(text: str) -> tuple[str, str]:
    """Two deltas, so that a reader has to join them."""
    return text[: len(text) // 2], text[len(text) // 2 :]


def _message(served: Served) -> Json:
    text, usage = served.turn.text, served.usage
    uses = [
        {"type": "tool_use", "id": call_id, "name": call.name, "input": call.input}
        for call_id, call in _calls(served)
    ]
    return {
        "id": served.id,
        "type": "message",
        "role": "assistant",
        "model": served.model,
        "content": [{"type": "text", "text": text}, *uses] if text else uses,
        "stop_reason": "tool_use" if uses else "end_turn",
        "stop_sequence": None,
        "usage": {
            "input_tokens": usage.input,
            "output_tokens": usage.output,
            "cache_read_input_tokens": usage.cache_read,
            "cache_creation_input_tokens": usage.cache_write + usage.cache_write_1h,
            "cache_creation": {
                "ephemeral_5m_input_tokens": usage.cache_write,
                "ephemeral_1h_input_tokens": usage.cache_write_1h,
            },
        },
    }


def _message_events(served: Served) -> Iterator[Json]:
    message = _message(served)
    early = message["usage"] | {"output_tokens": min(1, served.usage.output)}
    opening: Json = message | {"content": [], "stop_reason": None, "usage": early}
    yield {"type": "message_start", "message": opening}
    for index, block in enumerate(message["content"]):
        if block["type"] == "text":
            empty = block | {"text": ""}
            deltas = [{"type": "text_delta", "text": half} for half in _halves(block["text"])]
        else:
            empty = block | {"input": {}}
            halves = _halves(json.dumps(block["input"]))
            deltas = [{"type": "input_json_delta", "partial_json": half} for half in halves]
        yield {"type": "content_block_start", "index": index, "content_block": empty}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    yield {
        "type": "message_delta",
        "delta": {"stop_reason": message["stop_reason"], "stop_sequence": None},
        "usage": {name: n for name, n in message["usage"].items() if name != "cache_creation"},
    }
    yield {"type": "message_stop"}


def _openai_usage(served: Served, prompt: str, output: str) -> Json:
    usage = served.usage
    return {
        f"{prompt}_tokens": usage.prompt,
        f"{prompt}_tokens_details": {
            "cached_tokens": usage.cache_read,
            "cache_write_tokens": usage.cache_write + usage.cache_write_1h,
        },
        f"{output}_tokens": usage.output,
        f"{output}_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": usage.prompt + usage.output,
    }


def _completion(served: Served) -> Json:
    calls = [
        {"id": id_, "type": "function", "function": {"name": c.name, "arguments": c.arguments}}
        for id_, c in _calls(served)
    ]
    message: Json = {"role": "assistant", "content": served.turn.text or None}
    if calls:
        message["tool_calls"] = calls
    finish = "tool_calls" if calls else "stop"
    return {
        "id": served.id,
        "object": "chat.completion",
        "created": 0,
        "model": served.model,
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        "usage": _openai_usage(served, "prompt", "completion"),
    }


def _completion_chunks(served: Served) -> Iterator[Json]:
    completion = _completion(served)
    (choice,) = completion["choices"]
    chunk = completion | {"object": "chat.completion.chunk", "usage": None}
    deltas: list[Json] = [{"role": "assistant"}]
    deltas += [{"content": half} for half in _halves(served.turn.text) if half]
    for index, call in enumerate(choice["message"].get("tool_calls", ())):
        first, rest = _halves(call["function"]["arguments"])
        opening = call | {"index": index, "function": call["function"] | {"arguments": first}}
        deltas.append({"tool_calls": [opening]})
        deltas.append({"tool_calls": [{"index": index, "function": {"arguments": rest}}]})
    for delta in deltas:
        yield chunk | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    yield chunk | {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}
    if (served.conversation.body.get("stream_options") or {}).get("include_usage"):
        yield chunk | {"choices": [], "usage": completion["usage"]}


def _response(served: Served) -> Json:
    output: list[Json] = []
    if served.turn.text:
        part = {"type": "output_text", "text": served.turn.text, "annotations": []}
        output.append({"type": "message", "role": "assistant", "content": [part]})
    for call_id, call in _calls(served):
        item = {"call_id": call_id, "name": call.name}
        if namespace := served.conversation.tools.get(call.name):
            item["namespace"] = namespace
        if isinstance(call.input, str):
            output.append({"type": "custom_tool_call", **item, "input": call.input})
        else:
            output.append({"type": "function_call", **item, "arguments": call.arguments})
    return {
        "id": served.id,
        "object": "response",
        "created_at": 0,
        "status": "completed",
        "model": served.model,
        "output": [
            item | {"id": f"item_{served.id}_{n}", "status": "completed"}
            for n, item in enumerate(output)
        ],
        "usage": _openai_usage(served, "input", "output"),
    }


def _response_events(served: Served) -> Iterator[Json]:
    response = _response(served)
    opening: Json = response | {"status": "in_progress", "output": [], "usage": None}
    yield {"type": "response.created", "response": opening}
    for index, item in enumerate(response["output"]):
        empty = item | {"content": []} if item["type"] == "message" else item
        yield {"type": "response.output_item.added", "output_index": index, "item": empty}
        for part in item.get("content", ()):
            place = {"item_id": item["id"], "output_index": index, "content_index": 0}
            yield {"type": "response.content_part.added", **place, "part": part | {"text": ""}}
            for half in _halves(part["text"]):
                yield {"type": "response.output_text.delta", **place, "delta": half}
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    yield {"type": "response.completed", "response": response}
