"""Checking a request before it is forwarded, and bounding what it can cost."""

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
    """A request that the gateway does not forward. The client gets `detail` with a 403."""

    def __init__(self, cause: Cause, detail: str) -> None:
        super().__init__(detail)
        self.cause = cause
        self.detail = detail[:300].encode(errors="replace").decode()  # It may quote the request.


class AdmittedRequest(NamedTuple):
    """A request that passed the checks, with the bounds on its size."""

    body: bytes  # Serialised from what was checked, so that a server cannot parse it differently.
    model: str
    effort: str | None
    parts: list[Part]
    prompt_tokens: int  # An upper bound.
    output_limit: int | None
    passes: int  # How often the model may run: twice if the server may compact the prompt.

    def price(self, prices: PriceTable) -> ModelPrice:
        """Returns the model's price. Raises RefusedError if the table lacks it."""
        if self.model not in prices.models:
            raise RefusedError("no-price", f"the plan's price table lacks the model {self.model}")
        return prices.models[self.model]

    def max_prompt_tokens(self, price: ModelPrice) -> int:
        """Returns the most prompt tokens that the request can be billed for."""
        return min(self.prompt_tokens, price.max_prompt_tokens or _LARGEST_PROMPT)


def protocol_at(provider: Provider, method: str, path: str) -> ApiProtocol:
    """Returns an endpoint's protocol. Raises RefusedError if the provider has no such endpoint."""
    if method != "POST" or path not in provider.endpoints:
        raise RefusedError(
            "not-allowed", f"{method} {path} is no model endpoint of {provider.name}"
        )
    return provider.endpoints[path]


def check_size(size: int) -> None:
    """Raises RefusedError if a request of this many bytes is too large."""
    if size > MAX_REQUEST_BYTES:
        limit = MAX_REQUEST_BYTES // MIB
        raise RefusedError("not-allowed", f"the request is larger than {limit} MiB")


def admit(
    protocol: ApiProtocol, data: bytes, marker: str | None, marker_first: bool
) -> AdmittedRequest:
    """Returns the request as it will be forwarded, with the cache marker in it.

    Raises RefusedError if it is malformed or too large, reaches beyond the trial, or has a cost
    that the price table cannot bound.
    """
    if data.count(b"{") + data.count(b"[") > MAX_BRACKETS:
        raise RefusedError("not-allowed", f"the request opens over {MAX_BRACKETS:,} brackets")
    try:
        body = from_json(data, allow_inf_nan=False)
        if not isinstance(body["model"], str):
            raise TypeError("the model is not text")
        inspected = protocol.inspect(body)
        protocol.prepare(body, marker, marker_first)
        parts = protocol.parts(body)
    except NotAllowedError as error:
        raise RefusedError("not-allowed", str(error)) from error
    except MALFORMED as error:
        raise RefusedError("not-allowed", f"the request is malformed: {error!r}") from error
    sent = to_json(body, inf_nan_mode="null")
    check_size(len(sent))  # Written again, 1e15 takes four times the room.
    limit = inspected.output_limit
    return AdmittedRequest(
        body=sent,
        model=body["model"],
        effort=inspected.effort and inspected.effort[:50],
        parts=parts,
        # No token is under a byte.
        prompt_tokens=len(sent) + inspected.extra_tokens + _TEMPLATE_TOKENS,
        output_limit=limit if type(limit) is int and 0 < limit < 1 << 32 else None,
        passes=2 if inspected.compacts else 1,
    )
