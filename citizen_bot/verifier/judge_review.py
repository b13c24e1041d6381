"""What the judge decided, and whether that counts."""

import math
from collections.abc import Iterator, Sequence

from citizen_bot.bundle.labels import ORIGINAL_INDEX, Labels
from citizen_bot.bundle.read import Bundle
from citizen_bot.core.hashing import file_digest
from citizen_bot.plan.model import Plan
from citizen_bot.rules.model import Interval
from citizen_bot.stats.agreement import confusion, kappa
from citizen_bot.verifier.judge_audits import labelled_audits, unlabelled_audits
from citizen_bot.verifier.judge_file import JudgeFile
from citizen_bot.verifier.judge_model import Agreement, BiasAudit, ConfusionMatrix, Judging


def accepted(file: JudgeFile, plan: Plan) -> dict[int, bool]:
    """By position. Doubt never helps the hypothesis: an undecided answer counts against it."""
    decisions = {at: file.decision(at) for at in file.rows}
    return {
        at: not _passes_help(plan, file.rows[at].arm) if decision is None else decision
        for at, decision in decisions.items()
    }


def _passes_help(plan: Plan, arm: str) -> bool:
    if (bar := plan.threshold) and bar.arm == arm:
        return bar.at_least is not None
    return arm in plan.arms_with("treatment")


def review(file: JudgeFile, bundle: Bundle) -> Judging:
    plan, sample, labels = bundle.plan, file.sample, file.labels
    audits, agreement = unlabelled_audits(file), None
    if labels and sample and labels.passed.keys() == set(sample):
        passed = accepted(file, plan)
        verdicts, given = [passed[at] for at in sample], [labels.passed[at] for at in sample]
        agreement = _agreement(verdicts, given, labels, bundle)
        errors = [verdict - label for verdict, label in zip(verdicts, given, strict=True)]
        audits += labelled_audits(file, errors, plan)
    decisions = [file.decision(at) for at in file.rows]
    objections = [
        *unfinished(file, plan),
        *disagreement(agreement, file.judge.kappa_floor),
        *not_by_people(agreement),
        *bias(audits),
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


def unfinished(file: JudgeFile, plan: Plan) -> Iterator[str]:
    if left := file.open_questions:
        yield f"Judging stopped with {left} of its questions still open."
        return
    undecided = sum(file.decision(at) is None for at in file.rows)
    if undecided > plan.guardrails.max_error_rate * len(file.rows):
        yield f"The judge gave no verdict on {undecided} of {len(file.rows)} answers."


def disagreement(agreement: Agreement | None, floor: float) -> Iterator[str]:
    if agreement is None:
        yield "People have not yet labelled the judge's sample."
    elif agreement.kappa.estimate is None:
        yield str(agreement.kappa.reason)
    elif agreement.kappa.estimate < floor:
        shown = math.floor(agreement.kappa.estimate * 100) / 100
        yield f"The judge's κ with the labels is {shown:.2f}, under the plan's floor of {floor:g}."


def not_by_people(agreement: Agreement | None) -> Iterator[str]:
    if agreement and agreement.by != "people":
        yield "The labels were made by a model, and only people's can make a judge count."


def bias(audits: Sequence[BiasAudit]) -> Iterator[str]:
    return (audit.message for audit in audits if audit.status == "failed")
