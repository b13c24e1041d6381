"""The geometry of charts: intervals drawn in characters, and the HTML report's plots."""

import math
from collections.abc import Callable
from itertools import accumulate, pairwise
from typing import NamedTuple

from citizen_bot.core import numbers
from citizen_bot.core.page import Chart, Gauge, plain
from citizen_bot.report.escape import one_line
from citizen_bot.rules.model import Analysis

WIDTH = 36

_PLACES = {
    "frontier": "on the frontier",
    "dominated": "dominated",
    "unknown": "cost not fully known",
}


class Scale(NamedTuple):
    low: float
    high: float

    @classmethod
    def around(cls, *values: float | None, margin: float = 0.1) -> "Scale":
        known = [value for value in values if value is not None]
        pad = (max(known) - min(known)) * margin or abs(known[0]) * margin or 1
        return cls(min(known) - pad, max(known) + pad)

    @classmethod
    def of(cls, gauge: Gauge) -> "Scale":
        return cls.around(gauge.low, gauge.estimate, gauge.high, gauge.threshold)

    def share(self, value: float) -> float:
        """From 0 at the low end to 1 at the high end."""
        return (value - self.low) / (self.high - self.low)

    def ticks(self, most: int = 5) -> list[float]:
        """Round values within the scale."""
        rough = (self.high - self.low) / most
        unit = 10.0 ** math.floor(math.log10(rough))
        step = next(size * unit for size in (1, 2, 5, 10) if size * unit >= rough)
        first, last = math.ceil(self.low / step), math.floor(self.high / step)
        return [round(number * step, 12) for number in range(first, last + 1)]


def text_chart(chart: Chart) -> str:
    """Returns the chart drawn in characters."""
    return "\n\n".join("\n".join(_lines(gauge)) for gauge in chart.gauges)


class Tick(NamedTuple):
    at: float
    label: str


class Dot(NamedTuple):
    x: float
    y: float
    name: str
    kind: str
    whisker: tuple[float, float] | None = None

    @property
    def key(self) -> tuple[str, str]:
        """Its entry in a legend."""
        return self.kind, self.name


class Plot(NamedTuple):
    across: list[Tick]
    up: list[Tick]
    dots: list[Dot]
    lines: list[tuple[float, float, float, float]]


class Track(NamedTuple):
    ticks: list[Tick]
    low: float
    high: float
    estimate: float | None
    threshold: float


def track(gauge: Gauge) -> Track:
    """Returns the places of an interval and its threshold on an axis, in percent."""
    scale = Scale.of(gauge)
    return Track(
        ticks=_ticks(scale, numbers.exact),
        low=0 if gauge.low is None else _at(scale, gauge.low),
        high=100 if gauge.high is None else _at(scale, gauge.high),
        estimate=None if gauge.estimate is None else _at(scale, gauge.estimate),
        threshold=_at(scale, gauge.threshold),
    )


def pareto(analysis: Analysis) -> Plot | None:
    """Returns the plot of pass rate against mean cost, if any.

    Unknown costs are at their lower bound.
    """
    arms = {name: arm for name, arm in analysis.arms.items() if arm.attempts}
    if not arms:
        return None
    costs = {name: arm.cost_low_usd / arm.attempts for name, arm in arms.items()}
    spread = Scale.around(*costs.values(), 0.8 * min(costs.values()), margin=0.2)
    across = Scale(max(spread.low, 0), spread.high)
    bounds = [b for arm in arms.values() for b in (arm.pass_rate.low, arm.pass_rate.high)]
    rates = Scale.around(*bounds, margin=0.25)
    up = Scale(max(rates.low, 0), min(rates.high, 1))
    dots = [
        Dot(
            x=_at(across, costs[name]),
            y=_at(up, arm.passes / arm.attempts),
            name=f"{name}, {_PLACES[arm.pareto]}",
            kind=arm.pareto,
            whisker=(_at(up, arm.pass_rate.low or 0), _at(up, arm.pass_rate.high or 0)),
        )
        for name, arm in arms.items()
    ]
    frontier = sorted((dot.x, dot.y) for dot in dots if dot.kind == "frontier")
    return Plot(
        _ticks(across, numbers.usd),
        _ticks(up, lambda rate: f"{numbers.exact(rate * 100)}%"),
        dots,
        [(*start, *end) for start, end in pairwise(frontier)],
    )


def paired(analysis: Analysis) -> Plot | None:
    """Returns the plot of each task's mean cost in the two arms, on logarithmic axes, if any."""
    if analysis.control is None or analysis.treatment is None:
        return None
    points = []
    for task, cells in analysis.tasks.rows():
        old, new = cells[analysis.control], cells[analysis.treatment]
        if old.cost_usd and new.cost_usd:
            rise = new.passes * old.attempts - old.passes * new.attempts
            kind = "more" if rise > 0 else "fewer" if rise < 0 else "equal"
            x, y = (
                math.log10(cost)
                for cost in (old.cost_usd / old.attempts, new.cost_usd / new.attempts)
            )
            points.append((x, y, task, kind))
    if not points:
        return None
    scale = Scale.around(*(value for point in points for value in point[:2]))
    ticks = [Tick(_at(scale, math.log10(cost)), numbers.usd(cost)) for cost in _round_costs(scale)]
    dots = [Dot(_at(scale, x), _at(scale, y), task, kind) for x, y, task, kind in points]
    return Plot(ticks, ticks, dots, [(0, 0, 100, 100)])


def stacks(costs: dict[str, dict[str, float]]) -> dict[str, dict[str, tuple[float, float]]]:
    """Returns by arm and token class, where its part of the bar starts and how wide it is."""
    scale = Scale(0, max(sum(parts.values()) for parts in costs.values()) or 1)
    return {
        arm: {
            kind: (_at(scale, end - cost), _at(scale, cost))
            for (kind, cost), end in zip(parts.items(), accumulate(parts.values()), strict=True)
        }
        for arm, parts in costs.items()
    }


def _lines(gauge: Gauge) -> list[str]:
    scale = Scale.of(gauge)
    mark = round(scale.share(gauge.threshold) * (WIDTH - 1))

    def cell(value: float) -> int:
        # However close it is, a value is drawn on its own side of the threshold.
        found = round(scale.share(value) * (WIDTH - 1))
        side = (value > gauge.threshold) - (value < gauge.threshold)
        return found + side if found == mark else found

    first = 0 if gauge.low is None else cell(gauge.low)
    last = WIDTH - 1 if gauge.high is None else cell(gauge.high)
    track = ["─" if first <= index <= last else "·" for index in range(WIDTH)]
    track[first] = "<" if gauge.low is None else "├"
    track[last] = ">" if gauge.high is None else "┤"
    track[mark] = "╫" if first <= mark <= last else "║"
    if gauge.estimate is not None:
        track[cell(gauge.estimate)] = "●"
    needs = one_line(gauge.threshold_label)
    label = f"{needs} ╝".rjust(mark + 1) if mark > len(needs) else f"{' ' * mark}╚ {needs}"
    return [one_line(f"{plain(gauge.name)}: {gauge.interval_label}"), "".join(track), label]


def _at(scale: Scale, value: float) -> float:
    return round(100 * scale.share(value), 2)


def _ticks(scale: Scale, write: Callable[[float], str]) -> list[Tick]:
    return [Tick(_at(scale, value), write(value)) for value in scale.ticks()]


def _round_costs(logs: Scale) -> list[float]:
    if logs.high - logs.low < 0.8:
        return Scale(10**logs.low, 10**logs.high).ticks()
    powers = range(math.floor(logs.low), math.ceil(logs.high))
    costs = [size * 10.0**power for power in powers for size in (1, 2, 5)]
    within = [cost for cost in costs if logs.low <= math.log10(cost) <= logs.high]
    return within[:: math.ceil(len(within) / 5)]
