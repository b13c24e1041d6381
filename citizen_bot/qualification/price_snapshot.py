"""prices.json: dated rates for the primary model and the selector."""

from collections.abc import Iterator, Mapping
from datetime import date
from typing import Any

from citizen_bot.core.findings import Finding
from citizen_bot.qualification.report import PrimaryUsage, SelectorUsage
from citizen_bot.qualification.values import is_number, number, total

_PRIMARY_RATES = tuple(
    f"{kind}_per_million" for kind in ("input", "output", "cache_read", "cache_write")
)
_SELECTOR_RATES = ("jev_input_per_million", "jev_output_per_million")
_IDENTITY = (
    *("as_of", "currency", "input_convention", "sources"),
    *("primary_model", "primary_provider", "jev_model"),
)


class PriceSnapshot:
    """Rates for another model, or with no date or source, make every cost unknown."""

    def __init__(
        self, prices: Mapping[str, Any], provenance: Mapping[str, Any], selector_model: str
    ) -> None:
        rates = _PRIMARY_RATES + _SELECTOR_RATES
        self.values = {key: prices.get(key) for key in _IDENTITY + rates}
        self._faults = list(_identity_faults(prices, provenance, selector_model))
        self._rates = {key: None if self._faults else number(prices.get(key)) for key in rates}
        self._faults += [f"{key} is no number" for key in rates if not is_number(prices.get(key))]

    def warnings(self) -> list[Finding]:
        message = f"Costs are unknown, because in the prices {'; '.join(self._faults)}"
        fix = "Correct the prices and collect again."
        finding = Finding(rule="prices-unusable", message=message, fix=fix, severity="warning")
        return [finding] if self._faults else []

    def primary_cost(self, usage: PrimaryUsage) -> float | None:
        read, written = usage.cache_read_tokens, usage.cache_write_tokens
        if usage.input_tokens is None or read is None or written is None:
            return None
        if (uncached := usage.input_tokens - read - written) < 0:
            return None
        return self._cost(_PRIMARY_RATES, uncached, usage.output_tokens, read, written)

    def selector_cost(self, usage: SelectorUsage) -> float | None:
        return self._cost(_SELECTOR_RATES, usage.input_tokens, usage.output_tokens)

    def _cost(self, keys: tuple[str, ...], *counts: int | None) -> float | None:
        pairs = zip(counts, map(self._rates.get, keys), strict=True)
        millionths = total(None if n is None or rate is None else n * rate for n, rate in pairs)
        return None if millionths is None else millionths / 1e6


def _identity_faults(
    prices: Mapping[str, Any], provenance: Mapping[str, Any], selector_model: str
) -> Iterator[str]:
    try:
        date.fromisoformat(prices["as_of"])
    except (KeyError, TypeError, ValueError):
        yield "as_of is not a date such as 2026-01-31"
    sources = prices.get("sources")
    if not (isinstance(sources, list) and sources and all(map(_is_public_url, sources))):
        yield "sources is not a list of https addresses with no @"
    wanted = {
        "currency": "USD",
        "input_convention": "inclusive_of_cache",
        "primary_model": provenance.get("primary_model"),
        "primary_provider": provenance.get("primary_provider"),
        "jev_model": selector_model,
    }
    yield from (
        f"{key} is not {value!r}" for key, value in wanted.items() if prices.get(key) != value
    )


def _is_public_url(value: object) -> bool:
    return isinstance(value, str) and value.startswith("https://") and "@" not in value
