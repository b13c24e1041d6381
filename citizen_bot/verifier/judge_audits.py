"""The audits of a judge's bias, on the labelled sample.

An error is the judge's verdict less the label: 1 where it alone passed an answer, -1 where it
alone failed one.
"""

from collections.abc import Sequence
from statistics import median

from citizen_bot.plan.judge import shares_family
from citizen_bot.plan.model import Plan
from citizen_bot.stats.agreement import Lean, shift, split
from citizen_bot.verifier.judge_file import JudgeFile
from citizen_bot.verifier.judge_model import AuditName, BiasAudit

LEVEL = 0.01  # For each of five audits, so that a fair judge fails one at most 5% of the time.
_MEASURES: dict[AuditName, str] = {
    "position": "With its prompt in reverse order, the judge's pass rate moves by {}",
    "length": "Against the labels, the judge passes long answers {} more often than short ones",
    "arm-identity": "Asked which agents had help, the judge tells one arm from the rest by {}",
    "arm-preference": "Against the labels, the judge passes one arm {} more often than the rest",
    "self-preference": "The judge passes its own family's answers {} more often than the labels do",
}


def unlabelled_audits(file: JudgeFile) -> list[BiasAudit]:
    pairs = [(file.decision(at), file.decision(at, "reversed")) for at in file.sample]
    flips = [after - before for before, after in pairs if before is not None and after is not None]
    guesses = [int(file.decision(at, "arm") is True) for at in file.sample]
    return [
        _audit("position", shift(flips) if flips else None, "No answer was decided in both orders"),
        _by_arm("arm-identity", guesses, file),
    ]


def labelled_audits(file: JudgeFile, errors: Sequence[int], plan: Plan) -> list[BiasAudit]:
    lengths = [len(case.answer) if (case := file.case(at)) else 0 for at in file.sample]
    own = shift(errors) if shares_family(file.judge.model, plan.model) else None
    if own and own.gap <= 0:  # Harshness is no self-preference.
        own = own._replace(p=1.0)
    return [
        _audit("length", split(errors, _longer_half(lengths)), "All answers are equally long"),
        _by_arm("arm-preference", errors, file),
        _audit("self-preference", own, "The judge is of another family than the agent's model"),
    ]


def _longer_half(lengths: Sequence[int]) -> list[bool]:
    middle = median(lengths)
    above, from_middle = [n > middle for n in lengths], [n >= middle for n in lengths]
    return min(above, from_middle, key=lambda half: abs(2 * sum(half) - len(lengths)))


def _by_arm(name: AuditName, values: Sequence[int], file: JudgeFile) -> BiasAudit:
    """The arm that stands out most from the others, with Bonferroni's allowance for choosing it."""
    arms = [file.rows[at].arm for at in file.sample]
    splits = (split(values, [each == arm for each in arms]) for arm in sorted(set(arms)))
    leans = [lean for lean in splits if lean]
    worst = min(leans, key=lambda lean: round(lean.p, 12), default=None)
    tests = len(leans) if len(leans) > 2 else 1  # Two arms make one comparison.
    found = worst and Lean(abs(worst.gap), min(1.0, worst.p * tests))
    return _audit(name, found, "The sample holds one arm")


def _audit(name: AuditName, lean: Lean | None, why_not: str) -> BiasAudit:
    if lean is None:
        return BiasAudit(name=name, status="not-applicable", message=f"{why_not}.")
    measured = _MEASURES[name].format(f"{100 * lean.gap:.0f} points")
    return BiasAudit(
        name=name,
        status="failed" if lean.p < LEVEL else "passed",
        gap=lean.gap,
        p=lean.p,
        message=f"{measured} (p = {lean.p:.2g}).",
    )
