"""The conclusion of an analysis, in one line."""

from collections.abc import Iterable, Sequence

from citizen_bot.plan.design import Threshold
from citizen_bot.report import numbers
from citizen_bot.report.page import Headline, Text, Tone, joined, names, say, status
from citizen_bot.report.wording.intervals import points
from citizen_bot.rules.model import Analysis, Condition, NoteKind, Verdict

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
        return f"passes over {points(-condition.threshold)} less often"
    return "costs more on long tasks" if condition.figure == "long-ratio" else "costs more per pass"


def _undecided(condition: Condition) -> str:
    if condition.figure == "difference":
        return f"a drop of {points(-condition.threshold)} in pass rate is not ruled out"
    subject = "long tasks' cost" if condition.figure == "long-ratio" else "cost"
    return f"the {subject} interval {'is unbounded' if condition.value is None else 'includes 1'}"
