"""From a request's bytes to what may be forwarded and the most it can cost, or to a refusal."""

from typing import Literal, NamedTuple

from pydantic_core import from_json, to_json

from citizen_bot.core.files import MIB
from citizen_bot.core.prices import ModelPrice, PriceTable
from citizen_bot.providers.protocols.wire import MALFORMED, ApiProtocol, NotAllowedError, Part
from citizen_bot.providers.provider import Provider

MAX_REQUEST_BYTES = 32 * MIB
MAX_BRACKETS = 500_000  # Parsed, a body of tiny objects takes many times its size.
_TEMPLATE_TOKENS = 2048  # What a server adds: its chat template and its tool-use instructions.
_LARGEST_PROMPT = 2_000_000  # Tokens, where the price table gives no limit.

Cause = Literal["trial-cap", "campaign-cap", "no-price", "not-allowed", "closed"]


class RefusedError(Exception):
    def __init__(self, cause: Cause, detail: str) -> None:
        super().__init__(detail)
        self.cause = cause
        self.detail = detail[:300].encode(errors="replace").decode()  # It may quote the request.


class AdmittedRequest(NamedTuple):
    body: bytes  # Written again from what was checked, so that no server can read it otherwise.
    model: str
    effort: str | None
    parts: list[Part]
    prompt_tokens: int  # An upper bound.
    output_limit: int | None
    passes: int

    def price(self, prices: PriceTable) -> ModelPrice:
        if self.model not in prices.models:
            raise RefusedError("no-price", f"the plan's price table lacks the model {self.model}")
        return prices.models[self.model]

    def max_prompt_tokens(self, price: ModelPrice) -> int:
        return min(self.prompt_tokens, price.max_prompt_tokens or _LARGEST_PROMPT)


def protocol_at(provider: Provider, method: str, path: str) -> ApiProtocol:
    if method != "POST" or path not in provider.endpoints:
        raise RefusedError(
            "not-allowed", f"{method} {path} is no model endpoint of {provider.name}"
        )
    return provider.endpoints[path]


def check_size(size: int) -> None:
    if size > MAX_REQUEST_BYTES:
        limit = MAX_REQUEST_BYTES // MIB
        raise RefusedError("not-allowed", f"the request is larger than {limit} MiB")


def admit(protocol: ApiProtocol, data: bytes, marker: str | None, front: bool) -> AdmittedRequest:
    if data.count(b"{") + data.count(b"[") > MAX_BRACKETS:
        raise RefusedError("not-allowed", f"the request opens over {MAX_BRACKETS:,} brackets")
    try:
        body = from_json(data, allow_inf_nan=False)
        if not isinstance(body["model"], str):
            raise TypeError("the model is not text")
        asked = protocol.inspect(body)
        protocol.prepare(body, marker, front)
        parts = protocol.parts(body)
    except NotAllowedError as error:
        raise RefusedError("not-allowed", str(error)) from error
    except MALFORMED as error:
        raise RefusedError("not-allowed", f"the request is malformed: {error!r}") from error
    sent = to_json(body, inf_nan_mode="null")
    check_size(len(sent))  # Written again, 1e15 takes four times the room.
    limit = asked.output_limit
    return AdmittedRequest(
        body=sent,
        model=body["model"],
        effort=asked.effort and asked.effort[:50],
        parts=parts,
        # No token is under a byte.
        prompt_tokens=len(sent) + asked.hidden_tokens + _TEMPLATE_TOKENS,
        output_limit=limit if type(limit) is int and 0 < limit < 1 << 32 else None,
        passes=2 if asked.compacts else 1,
    )
