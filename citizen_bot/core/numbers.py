"""Numbers as people read them. Decisions use unrounded values, so rounding must not hide one."""

import math
import re
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from decimal import Decimal

MINUS = "−"
UNDEFINED = "undefined"
_MOST_PLACES = 17


def fixed(value: float | None, places: int = 2, *, signed: bool = False) -> str:
    if value is None:
        return UNDEFINED
    digits = f"{abs(value):,.{places}f}"
    if not digits.strip("0."):
        return digits
    return (MINUS if value < 0 else "+" if signed else "") + digits


def places_apart(values: Iterable[float | None], threshold: float, places: int) -> int:
    """The fewest decimal places, from `places`, at which no value looks like the threshold."""
    others = [value for value in values if value is not None and value != threshold]
    while places < _MOST_PLACES and any(
        round(value, places) == round(threshold, places)
        or (round(value, places) < threshold) != (value < threshold)
        for value in others
    ):
        places += 1
    return places


def round_outwards(value: float | None, places: int, *, up: bool) -> float | None:
    """A bound, rounded so that its interval only grows."""
    if value is None:
        return None
    scaled = round(value * 10**places, 6)  # Or 0.07 would be rounded up to 0.08.
    return float((math.ceil(scaled) if up else math.floor(scaled)) / 10**places)


def places_for_bounds(low: float | None, high: float | None, threshold: float, places: int) -> int:
    """The fewest places, from `places`, that leave each bound on its side of the threshold."""

    def side(value: float | None) -> int:
        return 0 if value is None else (value > threshold) - (value < threshold)

    while places < _MOST_PLACES and (
        side(round_outwards(low, places, up=False)) != side(low)
        or side(round_outwards(high, places, up=True)) != side(high)
    ):
        places += 1
    return places


def exact(value: float) -> str:
    """A registered value, as its plan gives it."""
    return f"{Decimal(repr(round(value, 12))).normalize():,f}".replace("-", MINUS)


def percent(share: float | None, places: int = 0) -> str:
    """Never 0% or 100% unless it is."""
    if share is None:
        return UNDEFINED
    for edge in (0, 100):
        places = places_apart([share * 100], edge, places)
    return fixed(share * 100, places) + "%"


def usd_places(amounts: Iterable[float | None], digits: int = 4) -> int:
    """For a column: cents or, if an amount is below a dollar, its first `digits` digits."""
    sizes = [abs(amount) for amount in amounts if amount]
    smallest = min(sizes, default=1)
    return 2 if smallest >= 1 else min(digits - 1 - math.floor(math.log10(smallest)), 9)


def usd(amount: float | None, places: int | None = None) -> str:
    if amount is None:
        return UNDEFINED
    digits = f"{abs(amount):,.{places or usd_places([amount])}f}"
    if places is None:
        digits = re.sub(r"(\.\d\d\d*?)0+$", r"\1", digits)
    return f"{MINUS if amount < 0 else ''}${digits}"


def usd_between(low: float, high: float | None, places: int | None = None) -> str:
    """A cost that is known only within bounds, if they differ."""
    least = usd(low, places)
    if high is None:
        return f"at least {least}" if low else "unknown"
    return least if math.isclose(low, high) else f"{least} to {usd(high, places)}"


def p_value(p: float | None, threshold: float) -> str:
    if p is not None and p < threshold / 100:
        return f"< {exact(threshold / 100)}"
    return fixed(p, places_apart([p], threshold, 3 if p is None or p >= 0.001 else 5))


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def duration(span: timedelta) -> str:
    """In its largest whole unit."""
    seconds = int(abs(span).total_seconds())
    for unit, size in (("day", 86_400), ("hour", 3_600), ("minute", 60)):
        if seconds >= size:
            return count(seconds // size, unit)
    return count(seconds, "second")


def moment(at: datetime) -> str:
    return at.astimezone(UTC).strftime("%Y-%m-%d %H:%M UTC")
