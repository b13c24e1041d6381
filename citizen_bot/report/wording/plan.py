"""Whether a plan can be registered, and what merging it commits its author to."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from citizen_bot.core.findings import Finding, errors
from citizen_bot.plan.design import Comparison
from citizen_bot.plan.model import Plan, Reward
from citizen_bot.report import numbers
from citizen_bot.report.page import (
    Block,
    Bullets,
    Fold,
    Headline,
    Paragraph,
    Text,
    joined,
    names,
    present,
    say,
    section,
)
from citizen_bot.report.wording import inputs, power, provenance, qualification
from citizen_bot.report.wording.designs import METRICS
from citizen_bot.report.wording.safeguards import GUARDRAILS
from citizen_bot.report.wording.verdict import bound, counted

if TYPE_CHECKING:
    from citizen_bot.verifier.plan_review import PlanReview, Size


def headline(review: PlanReview, findings: Sequence[Finding]) -> Headline:
    if failed := errors(findings):
        fixes = numbers.count(len(failed), "fix", "fixes")
        when = "" if review.deviations else " before it can be registered"
        return Headline("bad", say("Plan `{}` needs {}{}", review.name, fixes, when))
    warnings = f", with {numbers.count(len(findings), 'warning')}" if findings else ""
    state = "is in order" if review.deviations else "is ready to register"
    return Headline("good", say("Plan `{}` {}{}", review.name, state, warnings))


def plan_blocks(review: PlanReview, findings: Sequence[Finding]) -> list[Block]:
    blocks: list[Block] = []
    if plan := review.plan:
        commitments = Bullets(list(_commitments(review, plan)), essential=True)
        blocks += section("Merging commits you to", commitments)
        blocks += provenance.deviations(review.deviations)
        blocks += present(
            Fold("Power and other sizes", power.sizing(review.power) if review.power else []),
            Fold("Pinned inputs", [inputs.pinned(plan)]),
        )
    if review.unfetched:
        template = "Not downloaded here, so the run checks their digests: {}."
        blocks.append(Paragraph(say(template, names(review.unfetched))))
    if not review.deviations:
        step = "make the fixes, then merge" if errors(findings) else "merge"
        template = "**Next:** {} **before the first trial**. Later changes go in the deviation log."
        blocks.append(Paragraph(say(template, step)))
    return blocks


def _commitments(review: PlanReview, plan: Plan) -> Iterator[Text]:
    yield from _rule(plan)
    if plan.tasks.reward != Reward():
        yield say("**A pass:** {}.", inputs.passing(plan.tasks.reward))
    yield from _design(plan)
    if review.size:
        yield from _size(review.size, plan)
    if review.power:
        yield from power.power_lines(review.power)
    if plan.selector:  # Its gates allow no error at all.
        return
    ceilings = plan.guardrails.model_dump(exclude_none=True)
    limits = (f"{GUARDRAILS[name]} {numbers.exact(value)}" for name, value in ceilings.items())
    yield say("**Guardrails:** no verdict if any arm is above a ceiling: {}.", ", ".join(limits))


def _rule(plan: Plan) -> Iterator[Text]:
    if plan.rule == "pilot":
        yield say("**Rule:** a pilot. It estimates variances and can back no claim.")
    elif plan.rule == "qualification" and plan.selector:
        yield from qualification.commitments(plan.selector)
    elif plan.rule == "threshold" and (threshold := plan.threshold):
        how = ", over the whole of its 95% interval" if threshold.is_rate else ""
        yield say("**Rule:** the {} is {}{}.", counted(threshold), bound(threshold), how)
    elif plan.rule == "cost-of-pass":
        yield say(
            "**Rule:** for {} against {}, the 95% Cost-of-Pass ratio interval is wholly below 1, "
            "**and** the pass-rate difference's lower bound is above {}.",
            names(plan.arms_with("treatment")[:1]) or "the treatment",
            names(plan.arms_with("control")[:1]) or "the control",
            numbers.exact(-plan.margin),
        )


def _design(plan: Plan) -> Iterator[Text]:
    if plan.stop_condition:
        yield say("**Stop condition:** no saving is claimed unless the long tasks show one too.")
    if looks := plan.sequential:
        stops = ["success", *["futility"] * bool(looks.futility), *["harm"] * looks.harm]
        yield say(
            "**Looks:** after {} tasks, with the spending function `{}`. The run stops by "
            "itself for {}, and shows no interim result.",
            ", ".join(map(str, looks.looks)),
            looks.spending,
            " or ".join(filter(None, [", ".join(stops[:-1]), stops[-1]])),
        )
    if plan.factors:
        yield say("**Factors:** {}, in every combination.", names(plan.factors))
    if plan.comparisons:
        tests = joined("; ", map(_comparison, plan.comparisons))
        yield say("**Further tests (Holm-corrected):** {}. Any other is exploratory.", tests)
    if plan.mechanisms:
        yield say(
            "**Mechanisms:** {}. One that never fires gets no credit.", names(plan.mechanisms)
        )
    if judge := plan.judge:
        yield say(
            "**Judge:** `{}`. It counts only once κ reaches {} against {} that people label.",
            judge.model.id,
            numbers.exact(judge.kappa_floor),
            numbers.count(judge.sample, "output"),
        )


def _comparison(test: Comparison) -> Text:
    pair = say("`{}` against `{}`", test.treatment, test.control)
    subject = say("the factor `{}`", test.factor) if test.factor else pair
    subset = " on long tasks" if test.tasks == "long" else ""
    return say("{} of {}{}", METRICS[test.metric], subject, subset)


def _size(size: Size, plan: Plan) -> Iterator[Text]:
    excluded = f", and {size.excluded_tasks:,} excluded" if size.excluded_tasks else ""
    yield say(
        "**Size:** {}{} × {} × {} ({}) = {}.",
        numbers.count(size.tasks, "task"),
        "" if plan.selector else f" ({size.long_tasks} long{excluded})",
        numbers.count(size.trials_per_task, "trial"),
        numbers.count(size.arms, "arm"),
        names(plan.arms),
        numbers.count(size.trials, "trial"),
    )
    yield say(
        "**Cost ceiling:** {} for the campaign. A trial is stopped once it has spent {}.",
        numbers.usd(size.cost_ceiling_usd),
        numbers.usd(plan.budget.trial_usd),
    )
