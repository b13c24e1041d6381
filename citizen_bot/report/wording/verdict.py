"""The conclusion of an analysis in one line, and its intervals in words and figures."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from citizen_bot.plan.model import Threshold
from citizen_bot.report import numbers
from citizen_bot.report.page import Headline, Text, Tone, joined, names, say, status
from citizen_bot.rules.model import Analysis, Condition, Estimand, Interval, NoteKind, Verdict

EXPLORATORY = Headline("exploratory", "Exploratory: not evidence")
VERDICTS: dict[Verdict | None, tuple[Tone, str]] = {
    "supported": ("good", "Supported"),
    "not-supported": ("neutral", "Not supported"),
    "inconclusive": ("neutral", "Inconclusive"),
    None: ("bad", "No verdict"),
}
_WITHHELD: dict[NoteKind, str] = {
    "guardrail": "a guardrail was exceeded",
    "incomplete": "the run is incomplete",
    "overrun": "the run went on past its stopping rule",
    "sample-ratio": "the arms are not the size that was assigned",
    "few-trials": "too few trials",
    "few-tasks": "too few tasks",
    "judge": "the judge does not count",
}
_COUNTED = {
    "pass-rate": "pass rate",
    "passes": "number of passes",
    "error-rate": "error rate",
    "errors": "number of errors",
    "firing-rate": "firing rate",
    "firings": "number of firings",
}

ESTIMANDS: dict[Estimand, str] = {
    "intention-to-treat": "intention to treat",
    "adherence": "adherence",
    "complier": "complier effect",
    "hypothetical": "hypothetical",
}


def conclusion(analysis: Analysis) -> Headline:
    """What the rule says of the rows, whether or not they are evidence."""
    if analysis.withheld:
        return no_verdict(note.kind for note in analysis.withheld)
    if analysis.rule == "pilot":
        return Headline("neutral", "Pilot: estimates for sizing a plan, and no claim")
    if analysis.verdict is None:
        return Headline("neutral", "Nothing is compared")
    tone, word = VERDICTS[analysis.verdict]
    if analysis.without_errors and analysis.without_errors.decides == "verdict":
        return Headline(tone, f"{word}: the result rests on attempts that ended in an error")
    if analysis.threshold:
        return Headline(tone, say("{}: {}", word, _of_threshold(analysis)))
    pair = [arm for arm in (analysis.control, analysis.treatment) if arm in analysis.arms]
    if idle := [arm for arm in pair if arm and not analysis.arms[arm].passes]:
        return Headline("neutral", say("Pass-rate result only: {} passed nothing", names(idle)))
    return Headline(tone, say("{}: {}", word, _of_comparison(analysis)))


def no_verdict(kinds: Iterable[NoteKind], missed: Sequence[int] = ()) -> Headline:
    causes = [_WITHHELD.get(kind, kind.replace("-", " ")) for kind in kinds]
    if missed:
        causes.append(f"item{'s' if missed[1:] else ''} {', '.join(map(str, missed))} missed")
    return Headline("bad", "No verdict: " + "; ".join(dict.fromkeys(causes)))


def verdict_status(verdict: Verdict | None) -> Text:
    tone, word = VERDICTS[verdict]
    return status(tone, word.lower())


def counted(threshold: Threshold) -> Text:
    """What a threshold bounds, such as "pass rate of `candidate`"."""
    mechanism = say("`{}` in ", threshold.mechanism) if threshold.mechanism else ""
    return say("{} of {}`{}`", _COUNTED[threshold.metric], mechanism, threshold.arm)


def bound(threshold: Threshold) -> str:
    word = "at most" if threshold.at_least is None else "at least"
    value = threshold.at_least or threshold.at_most or 0
    return f"{word} {numbers.exact(value * 100)}%" if threshold.is_rate else f"{word} {value:,g}"


class Style(NamedTuple):
    places: int
    signed: bool
    neutral: float  # The value that means no effect.


RATIO = Style(2, signed=False, neutral=1)
DIFFERENCE = Style(3, signed=True, neutral=0)
RATE = Style(3, signed=False, neutral=0)


@dataclass(frozen=True)
class FormattedInterval:
    estimate: str
    low: str
    high: str
    bounded: bool

    @property
    def range(self) -> str:
        return f"{self.low} to {self.high}" if self.bounded else "none"

    def __str__(self) -> str:
        return f"{self.estimate} ({self.range})" if self.bounded else self.estimate

    def stressing(self, bound: str) -> Text:
        """The range, with the bound that decides in bold."""
        template = {"low": "**{}** to {}", "high": "{} to **{}**"}.get(bound)
        return say(template, self.low, self.high) if template and self.bounded else self.range


def format_interval(
    interval: Interval, style: Style, threshold: float | None = None
) -> FormattedInterval:
    """With the bounds rounded outwards, and with more digits where one is near the threshold."""
    low, high = interval.low, interval.high
    decisive = style.neutral if threshold is None else threshold
    places = numbers.places_for_bounds(low, high, decisive, style.places)

    def write(value: float | None, missing: str) -> str:
        return missing if value is None else numbers.fixed(value, places, signed=style.signed)

    bounded = low is not None or high is not None
    return FormattedInterval(
        write(interval.estimate, "unknown" if bounded else numbers.UNDEFINED),
        write(numbers.round_outwards(low, places, up=False), "unbounded"),
        write(numbers.round_outwards(high, places, up=True), "unbounded"),
        bounded,
    )


def describe_interval(interval: Interval, write: Callable[[float | None], str]) -> str:
    """An interval that decides nothing, in a unit of its own."""
    bounded = interval.low is not None and interval.high is not None
    estimate, low, high = map(write, (interval.estimate, interval.low, interval.high))
    return str(FormattedInterval(estimate, low, high, bounded))


def level(confidence: float) -> str:
    places = numbers.places_apart([confidence * 100], 100, 2)
    return f"{numbers.exact(round(confidence * 100, places))}% interval"


def _of_threshold(analysis: Analysis) -> Text:
    assert analysis.threshold
    registered = analysis.threshold.registered
    verb = {"supported": "is", "not-supported": "is not"}.get(analysis.verdict or "")
    return say("the {} {} {}", counted(registered), verb or "is not shown to be", bound(registered))


def _of_comparison(analysis: Analysis) -> Text:
    if analysis.verdict == "supported":
        size = f"at least {analysis.saving_percent}% " if analysis.saving_percent else ""
        return say(
            "`{}` is {}cheaper per pass than `{}`", analysis.treatment, size, analysis.control
        )
    unmet = [condition for condition in analysis.conditions if not condition.met]
    if ruled_out := [condition for condition in unmet if condition.ruled_out]:
        causes = joined(" and ", map(_ruled_out, ruled_out))
        return say("`{}` {} than `{}`", analysis.treatment, causes, analysis.control)
    if analysis.sequential and analysis.sequential.stop == "futility":
        return "the run stopped by its rule, as a saving had become unlikely"
    return joined("; ", map(_undecided, unmet))


def _ruled_out(condition: Condition) -> str:
    if condition.figure == "difference":
        return f"passes over {_points(-condition.threshold)} less often"
    return "costs more on long tasks" if condition.figure == "long-ratio" else "costs more per pass"


def _undecided(condition: Condition) -> str:
    if condition.figure == "difference":
        return f"a drop of {_points(-condition.threshold)} in pass rate is not ruled out"
    subject = "long tasks' cost" if condition.figure == "long-ratio" else "cost"
    return f"the {subject} interval {'is unbounded' if condition.value is None else 'includes 1'}"


def _points(share: float) -> str:
    return f"{numbers.exact(share * 100)} point{'' if share == 0.01 else 's'}"
