"""Whether a bundle's intervals support a statement, and the strongest wording that they do."""

import math
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from citizen_bot.claims.statements import Statement
from citizen_bot.claims.vocabulary import Metric, any_of, find_amounts
from citizen_bot.report.model import Verification
from citizen_bot.rules.base import Claimable, PassRateChange, Saving, Subject
from citizen_bot.rules.model import Analysis, Contrast, Interval
from citizen_bot.rules.registry import rule_named

_METRICS: dict[str, Metric] = {"cost-of-pass": "cost", "tokens": "tokens", "time": "speed"}
_BETTER: dict[Metric, str] = {
    "cost": "is {}cheaper per pass",
    "tokens": "uses {}fewer tokens per attempt",
    "speed": "takes {}less time per attempt",
    "pass-rate": "passes {}more often",
}
_WORSE: dict[Metric, str] = {
    "cost": "is {}more expensive per pass",
    "tokens": "uses {}more tokens per attempt",
    "speed": "is {}slower",
    "pass-rate": "passes {}less often",
}
_THAN = (
    any_of("than vs\\.? versus against over compared_(?:to|with) relative_to") + " (?:the |in )?"
)
_EARLIER_RELEASE = re.compile(
    rf"\b(?:{_THAN}|since )(?:before|previously|baseline|(?:version |release )?v?\d+\.[\dx]|v\d"
    r"|ever\b|(?:last|previous|prior|earlier|old) )"
)
# What a sentence compares with, unless that is a figure, as in "more than a tenth".
_RIVAL = re.compile(
    r"(?<!rather )(?<!other )\b(?:than|vs\.?|versus|compared (?:to|with)|relative to) "
    r"(?P<name>[^\d~$][^,;:()]{0,80})"
)
_WITHOUT_THE_TREATMENT = re.compile(
    r"\b(?:without|no|not|nothing|alone|bare|plain|vanilla|stock|default|unmodified|control)\b"
)
_LONG_TASKS = re.compile(r"\blong(?:er)?(?:[ -][\w-]+)? (?:tasks|sessions)\b")


class GainInterval(NamedTuple):
    """A registered interval, turned so that more is better and zero is no change."""

    subject: Subject
    metric: Metric
    low: float
    high: float
    claimable: bool  # A saving needs the whole rule, of which this interval is one part.
    reach: float = math.inf  # The most that a range may state, where that is below `high`.

    def supports(self, statement: Statement) -> bool:
        size, weak = statement.size, statement.weak_end
        if statement.metric != self.metric or not statement.has_interval:
            return False
        if statement.direction == "better":
            within = (
                size <= self.low
                if weak is None
                else weak <= self.low and size <= min(self.high, self.reach)
            )
            return self.claimable and self.low > 0 and within
        if statement.direction == "worse":
            return self.high < 0 and (not size or -self.high <= size <= -self.low)
        return statement.direction == "no-worse" and self.low >= -size

    @property
    def wording(self) -> str | None:
        """Rounded against the claim."""
        unit = " points " if self.metric == "pass-rate" else "% "
        if self.claimable and self.low > 0:
            size = math.floor(round(self.low * 100, 7))
            verb = _BETTER[self.metric].format(f"at least {size}{unit}" if size else "")
        elif self.high < 0:
            verb = _WORSE[self.metric].format("")
        elif self.metric == "pass-rate" and math.isfinite(self.low):
            loss = math.ceil(round(-self.low * 100, 7))
            verb = _WORSE[self.metric].format(f"at most {loss}{unit}")
        else:
            return None
        scope = " on long tasks" if self.subject.long_tasks else ""
        said = f"`{self.subject.treatment}` {verb} than `{self.subject.control}`{scope}"
        return said.replace(" 1 points", " 1 point")


class PassRateFloor(NamedTuple):
    """The lower bound on a pass rate that a plan registered."""

    subject: Subject
    low: float
    metric: Metric = "pass-rate"

    def supports(self, statement: Statement) -> bool:
        is_level = (statement.metric, statement.direction) == (self.metric, "level")
        return is_level and statement.size <= self.low

    @property
    def wording(self) -> str:
        share = math.floor(round(self.low * 100, 7))
        return f"`{self.subject.treatment}` has a pass rate of at least {share}%"


def supported_bounds(verification: Verification) -> list[GainInterval | PassRateFloor]:
    """Returns the bounds that may back a claim: those that the plan's rule registered."""
    analysis = verification.analysis
    claimable = rule_named(analysis.rule).claimable(analysis) if analysis else ()
    return [
        each
        for each in map(_bound_of, claimable)
        if verification.backs("pass-rate" if each.metric == "pass-rate" else "cost")
    ]


def _bound_of(result: Claimable) -> GainInterval | PassRateFloor:
    if isinstance(result, Saving):
        return _saving(result.subject, _METRICS[result.metric], result.test)
    if isinstance(result, PassRateChange):
        return _rise(result.subject, result.test)
    return PassRateFloor(result.subject, round(result.low, 9))


def _bounds(*intervals: Interval | None) -> Iterator[tuple[float, float]]:
    for each in filter(None, intervals):
        yield (
            -math.inf if each.low is None else each.low,
            math.inf if each.high is None else each.high,
        )


def _gain(
    subject: Subject, metric: Metric, bounds: Iterable[tuple[float, float]], claimable: bool
) -> GainInterval:
    """What holds both as assigned and without the attempts that ended in an error."""
    lows, highs = zip(*((round(low, 9), round(high, 9)) for low, high in bounds), strict=True)
    return GainInterval(subject, metric, min(lows), max(highs), claimable, reach=min(highs))


def _saving(subject: Subject, metric: Metric, test: Analysis | Contrast) -> GainInterval:
    ratios = _bounds(test.ratio, test.without_errors.ratio if test.without_errors else None)
    savings = ((1 - high, 1 - low) for low, high in ratios)
    return _gain(subject, metric, savings, test.verdict == "supported")


def _rise(subject: Subject, test: Analysis | Contrast) -> GainInterval:
    second = test.without_errors.difference if test.without_errors else None
    return _gain(subject, "pass-rate", _bounds(test.difference, second), claimable=True)


def _described_control(text: str, analysis: Analysis) -> str | None:
    """The arm that a sentence compares with but does not name. Another product is no arm."""
    by_role = {arm.role: name for name, arm in analysis.arms.items()}
    if _EARLIER_RELEASE.search(text):
        return by_role.get("baseline", "an earlier release")
    figures = {amount.start for amount in find_amounts(text)}
    for rival in _RIVAL.finditer(text):
        if rival.start("name") not in figures:
            is_control = _WITHOUT_THE_TREATMENT.search(rival["name"])
            return by_role.get("control", "no treatment") if is_control else rival["name"]
    return None


def subject_of(sentence: str, analysis: Analysis) -> Subject:
    """The primary comparison, but for the arms, earlier release or long tasks that it names."""
    text = sentence.lower()
    labels = [*analysis.arms, *(x for c in analysis.comparisons for x in (c.treatment, c.control))]

    def named(before: str, among: list[str]) -> str | None:
        found = (
            label
            for label in sorted(among, key=len, reverse=True)
            if re.search(rf"{before}(?<![\w-]){re.escape(label.lower())}(?![\w-])", text)
        )
        return next(found, None)

    control = named(rf"\b{_THAN}`?", labels)
    control = control or _described_control(text.replace("`", ""), analysis)
    others = [label for label in labels if label != control]
    # An arm may be called "cli" or "bare", so outside code only a treatment's name counts.
    treatments = [
        name for name in others if name in analysis.arms and analysis.arms[name].role == "treatment"
    ]
    treatment = named("`", others) or named("", treatments)
    is_long = _LONG_TASKS.search(text) is not None
    default = rule_named(analysis.rule).default_subject(analysis)
    return Subject(treatment or default.treatment, control or default.control, is_long)
