"""What the judge decided, whether people agree with it, and whether it is biased."""

import math
import re
from collections.abc import Iterator, Sequence
from statistics import median

from citizen_bot.bundle.index import ORIGINAL_INDEX
from citizen_bot.bundle.read import Bundle
from citizen_bot.core.hashing import file_digest
from citizen_bot.judging.judgments import JudgeRecords
from citizen_bot.judging.model import Labels
from citizen_bot.plan.model import Plan
from citizen_bot.providers.model import ModelSpec
from citizen_bot.report.model import Agreement, AuditName, BiasAudit, ConfusionMatrix, Judging
from citizen_bot.rules.model import Interval
from citizen_bot.rules.registry import rule_named
from citizen_bot.stats.agreement import Bias, confusion, kappa, shift, split

LEVEL = 0.01  # For each of five audits, so that a fair judge fails one at most 5% of the time.
_MEASURES: dict[AuditName, str] = {
    "position": "With its prompt in reverse order, the judge's pass rate moves by {}",
    "length": "Against the labels, the judge passes long answers {} more often than short ones",
    "arm-identity": "Asked which agents had help, the judge tells one arm from the rest by {}",
    "arm-preference": "Against the labels, the judge passes one arm {} more often than the rest",
    "self-preference": "The judge passes its own family's answers {} more often than the labels do",
}


def accepted_answers(file: JudgeRecords, plan: Plan) -> dict[int, bool]:
    """By position. Doubt never helps the hypothesis: an undecided answer counts against it."""
    decisions = {at: file.decision(at) for at in file.rows}
    return {
        at: not rule_named(plan.rule).passes_help(plan, file.rows[at].arm)
        if decision is None
        else decision
        for at, decision in decisions.items()
    }


def review_judge(file: JudgeRecords, bundle: Bundle) -> Judging:
    plan, sample, labels = bundle.plan, file.sample, file.labels
    audits, agreement = _unlabelled_audits(file), None
    if labels and sample and labels.passed.keys() == set(sample):
        passed = accepted_answers(file, plan)
        verdicts, given = [passed[at] for at in sample], [labels.passed[at] for at in sample]
        agreement = _agreement(verdicts, given, labels, bundle)
        errors = [verdict - label for verdict, label in zip(verdicts, given, strict=True)]
        audits += _labelled_audits(file, errors, plan)
    decisions = [file.decision(at) for at in file.rows]
    objections = [
        *unfinished_reasons(file, plan),
        *disagreement_reasons(agreement, file.judge.kappa_floor),
        *labeller_reasons(agreement),
        *bias_reasons(audits),
    ]
    return Judging(
        model=file.judge.model.id,
        answers=len(decisions),
        accepted=decisions.count(True),
        undecided=decisions.count(None),
        cost_low_usd=math.fsum(each.cost_low_usd for each in file.all),
        cost_high_usd=math.fsum(each.cost_high_usd for each in file.all),
        kappa_floor=file.judge.kappa_floor,
        agreement=agreement,
        audits=tuple(audits),
        counts=not objections,
        reason=objections[0] if objections else None,
    )


def unfinished_reasons(file: JudgeRecords, plan: Plan) -> Iterator[str]:
    if left := file.open_questions:
        yield f"Judging stopped with {left} of its questions still open."
        return
    undecided = sum(file.decision(at) is None for at in file.rows)
    if undecided > plan.guardrails.max_error_rate * len(file.rows):
        yield f"The judge gave no verdict on {undecided} of {len(file.rows)} answers."


def disagreement_reasons(agreement: Agreement | None, floor: float) -> Iterator[str]:
    if agreement is None:
        yield "People have not yet labelled the judge's sample."
    elif agreement.kappa.estimate is None:
        yield str(agreement.kappa.reason)
    elif agreement.kappa.estimate < floor:
        shown = math.floor(agreement.kappa.estimate * 100) / 100
        yield f"The judge's κ with the labels is {shown:.2f}, under the plan's floor of {floor:g}."


def labeller_reasons(agreement: Agreement | None) -> Iterator[str]:
    if agreement and agreement.by != "people":
        yield "The labels were made by a model, and only people's can make a judge count."


def bias_reasons(audits: Sequence[BiasAudit]) -> Iterator[str]:
    return (audit.message for audit in audits if audit.status == "failed")


def shares_family(judge: ModelSpec, agent: ModelSpec) -> bool:
    """Whether the judge may favour the agent's answers as its own."""
    one_vendor = judge.is_vendor_api and agent.is_vendor_api and judge.provider == agent.provider
    return one_vendor or _family(judge.id) in map(_family, (agent.id, *agent.secondary))


def _agreement(
    verdicts: list[bool], given: list[bool], labels: Labels, bundle: Bundle
) -> Agreement:
    counts = confusion(verdicts, given)
    found = kappa(counts)
    undefined = "The judge and the labels gave every answer the same verdict, so κ is undefined."
    return Agreement(
        by=labels.by,
        labeller=labels.labeller,
        original=file_digest(bundle.path / ORIGINAL_INDEX),
        sample=len(given),
        confusion=ConfusionMatrix(**counts._asdict()),
        kappa=Interval(**found._asdict()) if found else Interval(reason=undefined),
    )


def _unlabelled_audits(file: JudgeRecords) -> list[BiasAudit]:
    pairs = [(file.decision(at), file.decision(at, "reversed")) for at in file.sample]
    flips = [after - before for before, after in pairs if before is not None and after is not None]
    guesses = [int(file.decision(at, "arm") is True) for at in file.sample]
    return [
        _audit("position", shift(flips) if flips else None, "No answer was decided in both orders"),
        _by_arm("arm-identity", guesses, file),
    ]


def _labelled_audits(file: JudgeRecords, errors: Sequence[int], plan: Plan) -> list[BiasAudit]:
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


def _by_arm(name: AuditName, values: Sequence[int], file: JudgeRecords) -> BiasAudit:
    """The arm that stands out most from the others, with Bonferroni's allowance for choosing it."""
    arms = [file.rows[at].arm for at in file.sample]
    splits = (split(values, [each == arm for each in arms]) for arm in sorted(set(arms)))
    leans = [lean for lean in splits if lean]
    worst = min(leans, key=lambda lean: round(lean.p, 12), default=None)
    tests = len(leans) if len(leans) > 2 else 1  # Two arms make one comparison.
    found = worst and Bias(abs(worst.gap), min(1.0, worst.p * tests))
    return _audit(name, found, "The sample holds one arm")


def _audit(name: AuditName, lean: Bias | None, why_not: str) -> BiasAudit:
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


def _family(model_id: str) -> str:
    """As in `us.anthropic.claude-…`, `openai/gpt-…` and `Qwen3-…`."""
    name = re.sub(r"^(.*/|([a-z]+\.)+)", "", model_id.lower())
    return re.split(r"[^a-z]", name)[0]
