"""The dated price table and the one function that turns tokens into dollars."""

import re
from datetime import date

from pydantic import Field

from citizen_bot.core.model import Count, Model, Text, Usd

_DATE_SUFFIX = re.compile(r"(-\d{8}|-\d{4}-\d\d-\d\d)?")


class Usage(Model):
    """Tokens by class. The classes do not overlap: `input` excludes cache reads and writes."""

    input: Count = 0
    output: Count = 0  # Reasoning included.
    cache_read: Count = 0
    cache_write: Count = 0  # At the provider's default lifetime.
    cache_write_1h: Count = 0  # At its extended lifetime.

    @property
    def prompt(self) -> int:
        """Every input token, cached or not."""
        return self.input + self.cache_read + self.cache_write + self.cache_write_1h

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(**{name: getattr(self, name) + getattr(other, name) for name in TOKEN_CLASSES})


TOKEN_CLASSES = ("input", "output", "cache_read", "cache_write", "cache_write_1h")


class Rates(Model):
    """Dollars per million tokens. Every class needs a rate: unknown is never zero."""

    input: Usd
    output: Usd
    cache_read: Usd
    cache_write: Usd
    cache_write_1h: Usd


class Tier(Rates):
    """Rates for the whole of a request whose prompt is longer than `above` tokens."""

    above: Count


class ModelPrice(Rates):
    max_output_tokens: int = Field(gt=0)  # The worst case of a request that sends no limit.
    max_prompt_tokens: int | None = Field(default=None, gt=0)  # The worst case of a PDF.
    tiers: tuple[Tier, ...] = ()

    def rates_for(self, prompt_tokens: int) -> Rates:
        reached = [tier for tier in self.tiers if prompt_tokens > tier.above]
        return max(reached, key=lambda tier: tier.above) if reached else self

    def cost_by_class(self, usage: Usage) -> dict[str, float]:
        """The cost of one request. Tiers apply per request, so never pass a sum of several."""
        rates = self.rates_for(usage.prompt)
        return {name: getattr(usage, name) * getattr(rates, name) / 1e6 for name in TOKEN_CLASSES}

    def cost(self, usage: Usage) -> float:
        return sum(self.cost_by_class(usage).values())

    def worst_case(self, prompt_tokens: int, output_tokens: int) -> float:
        """The most that a request with at most these token counts can cost."""
        possible = [self, *(tier for tier in self.tiers if prompt_tokens > tier.above)]
        dearest_input = max(
            max(r.input, r.cache_read, r.cache_write, r.cache_write_1h) for r in possible
        )
        dearest_output = max(r.output for r in possible)
        return (prompt_tokens * dearest_input + output_tokens * dearest_output) / 1e6


class PriceTable(Model):
    read_on: date
    sources: tuple[Text, ...] = Field(min_length=1)  # The pages the prices were read from.
    drafted_with: str | None = None
    models: dict[str, ModelPrice] = Field(min_length=1)  # By exact model ID.


def is_snapshot_of(served: str, requested: str) -> bool:
    """Whether the API answered with the requested ID itself, or with that ID and a date."""
    return served.startswith(requested) and bool(_DATE_SUFFIX.fullmatch(served, len(requested)))
