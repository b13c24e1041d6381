"""How the attempts ended, and the guardrails and sample ratio that they are held to."""

from citizen_bot.report import numbers
from citizen_bot.report.page import Block, Fold, Paragraph, Table, Text, present, prose, say, status
from citizen_bot.rules.model import Analysis, Guardrail, SampleRatio
from citizen_bot.verifier.model import Run

GUARDRAILS: dict[str, str] = {
    "max_fallback_rate": "fallback rate",
    "max_error_rate": "error rate",
    "max_cap_rate": "rate of cap hits",
    "max_time_ratio": "agent time over the control's",
}


def safeguards(analysis: Analysis, run: Run | None) -> list[Block]:
    passed = sum(not guardrail.met for guardrail in analysis.guardrails)
    summary = f"Guardrails: {f'{passed} exceeded' if passed else 'all within their ceilings'}"
    sample = _sample_ratio(analysis.sample_ratio)
    if run is None:
        return present(sample)
    rows = [_guardrail(guardrail) for guardrail in analysis.guardrails]
    table = Table(["Guardrail", "Arm", "Found", "Ceiling", "Outcome"], rows, "llrr")
    blocks = present(_endings(analysis, run), table, sample)
    return [Fold(summary if rows else "How the attempts ended", blocks, unfold=bool(passed))]


def _endings(analysis: Analysis, run: Run) -> Table:
    outcomes = sorted({outcome for counts in run.outcomes.values() for outcome in counts})
    rows = [
        [
            say("`{}`", name),
            *(f"{run.outcomes.get(name, {}).get(outcome, 0):,}" for outcome in outcomes),
            f"{arm.fallbacks or 0:,}",
        ]
        for name, arm in analysis.arms.items()
    ]
    columns = ["Attempts of", *outcomes, "on a fallback model"]
    return Table(columns, rows, "l" + "r" * (len(outcomes) + 1))


def _guardrail(guardrail: Guardrail) -> list[Text]:
    places = numbers.places_apart([guardrail.value], guardrail.ceiling, 3)
    return [
        GUARDRAILS[guardrail.name],
        say("`{}`", guardrail.arm),
        prose(guardrail.reason or numbers.fixed(guardrail.value, places)),
        numbers.exact(guardrail.ceiling),
        status("good", "within") if guardrail.met else status("bad", "exceeded"),
    ]


def _sample_ratio(test: SampleRatio | None) -> Block | None:
    if test is None:
        return None
    observed = " : ".join(f"{number:,}" for number in test.observed.values())
    expected = " : ".join(numbers.fixed(number, 0) for number in test.expected.values())
    outcome = status("bad", "mismatch") if test.mismatch else status("good", "no mismatch")
    template = "**Sample ratio:** {}; {} against an expected {} (p {})."
    return Paragraph(
        say(template, outcome, observed, expected, numbers.p_value(test.p_value, 0.001))
    )
