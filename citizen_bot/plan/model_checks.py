"""Items 3 and 4: exact models, each with a dated price."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from citizen_bot.core.findings import Finding
from citizen_bot.plan.document import PlanDocument
from citizen_bot.plan.schema import did_you_mean
from citizen_bot.plan.vendor import VENDOR_APIS, ModelSpec
from citizen_bot.plan.yaml_tree import Keys

# Names that move to a newer model. Some exact IDs carry no date, so its absence proves nothing.
_ALIAS = re.compile(
    r"(.*[-:@/_])?(latest|default|auto)"
    r"|(claude-)?(sonnet|opus|haiku|opusplan|best)(\[\w+\])?"
    r"|claude-(sonnet|opus|haiku)-4(-[015])?"
    r"|gpt-(3\.5-turbo|4|4-turbo|4o|4o-mini)",
    re.IGNORECASE,
)
_API = re.compile(
    r"(https://(\[[\da-f:]+\]|[\w.-]+)|http://(localhost|127(\.\d+){3}|\[::1\]))"
    r"(:\d{1,5})?(/[\w./~%-]*)?"
)
_EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
_SPEAKS = {"claude-code": "anthropic", "codex": "openai"}


class ModelUse(NamedTuple):
    id: str
    keys: Keys  # Of the ID.
    spec: ModelSpec


def models_in(document: PlanDocument) -> Iterator[ModelUse]:
    """Every model that the plan lets anything call."""
    for keys, spec in _specs(document):
        yield ModelUse(spec.id, (*keys, "id"), spec)
        for index, other in enumerate(spec.secondary):
            yield ModelUse(other, (*keys, "secondary", index), spec)


def model_findings(document: PlanDocument) -> Iterator[Finding]:
    for use in models_in(document):
        if _ALIAS.fullmatch(use.id):
            message = f"`{use.id}` is an alias, which can move to another model."
            fix = "Give the exact model ID, as the API's replies report it."
            yield document.finding("model-pinned", use.keys, message, fix)
    for keys, spec in _specs(document):
        yield from _api_findings(document, (*keys, "api"), spec)
        if spec.effort not in _EFFORTS:  # Only a warning, since vendors add levels.
            message = f"`{spec.effort}` is not a known effort, so it may be refused or ignored."
            fix = f"{did_you_mean(spec.effort, _EFFORTS)}The usual ones are {', '.join(_EFFORTS)}."
            yield document.finding("effort", (*keys, "effort"), message, fix, "warning")
    dated_tasks = document.has("model", "rule") and document.plan.rule != "qualification"
    if dated_tasks and document.plan.model.training_cutoff is None:
        message = "With no training cutoff, the result cannot say that the tasks were unseen."
        fix = "Add `training_cutoff: YYYY-MM-DD`, from the vendor's page for the model."
        yield document.finding("training-cutoff", ("model",), message, fix, "warning")
    if document.has("agent", "model"):
        agent, provider = document.plan.agent.name, document.plan.model.provider
        if _SPEAKS.get(agent, provider) != provider:
            message = f"`{agent}` does not speak the `{provider}` protocol."
            fix = f"Set `provider: {_SPEAKS[agent]}`, with an API that speaks it."
            yield document.finding("api", ("model", "provider"), message, fix)


def price_findings(document: PlanDocument) -> Iterator[Finding]:
    if not document.has("prices"):
        return
    fix = "Run `citizen-bot plan pin`, then check its draft against the vendor's page."
    if (table := document.plan.prices) is None:
        yield document.finding("price-missing", ("model",), "There is no price table.", fix)
        return
    for use in models_in(document):
        if use.id not in table.models:
            yield document.finding("price-missing", use.keys, f"`{use.id}` has no price.", fix)


def _specs(document: PlanDocument) -> Iterator[tuple[Keys, ModelSpec]]:
    if document.has("model"):
        yield ("model",), document.plan.model
    for field in ("judge", "selector"):
        if document.has(field) and (owner := getattr(document.plan, field)) and owner.model:
            yield (field, "model"), owner.model


def _api_findings(document: PlanDocument, keys: Keys, spec: ModelSpec) -> Iterator[Finding]:
    example = VENDOR_APIS[spec.provider]
    if not _API.fullmatch(spec.api):
        message = "`api` is not a plain https address, or an http one on this machine."
        fix = f"Write it like {example}, with no user, key or query."
        yield document.finding("api", keys, message, fix)
    elif spec.api.rstrip("/").endswith("/v1"):
        message = "`api` ends in /v1, which each request adds again."
        yield document.finding("api", keys, message, "Leave out the /v1.")
    elif not spec.is_vendor_api:
        message = f"The model is served by {spec.api}, which is shown beside the verdict."
        fix = f"Use {example} unless you mean that."
        yield document.finding("api", keys, message, fix, "warning")
