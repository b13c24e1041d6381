"""The analysis of Cost-of-Pass, the same for a registered plan and for results made elsewhere."""

from collections.abc import Sequence

from citizen_bot.rules.arms import summarise_arms, task_table
from citizen_bot.rules.contrast import explain, without_verdict
from citizen_bot.rules.model import Analysis, Contrast, Interval, Note
from citizen_bot.rules.trials import Trials
from citizen_bot.stats.bounded import absent_share


def describe(trials: Trials, margin: float) -> Analysis:
    """Each arm's figures, with nothing compared yet."""
    reason = (
        "There is one arm, so nothing is compared."
        if len(trials.arms) == 1
        else "No control and treatment are named, so nothing is compared."
    )
    tasks = int(trials.cells.attempts.any(0).sum())
    return Analysis(
        rule="cost-of-pass",
        exploratory=True,
        verdict=None,
        reason=reason,
        arms=summarise_arms(trials),
        margin=margin,
        ratio=Interval(reason=reason),
        difference=Interval(reason=reason),
        absent_share=absent_share(tasks) if tasks else None,
        tasks=task_table(trials),
    )


def amended(analysis: Analysis, **fields: object) -> Analysis:
    return Analysis.model_validate({**vars(analysis), **fields})


def headed_by(analysis: Analysis, primary: Contrast) -> Analysis:
    """With this as its primary comparison."""
    return amended(
        analysis,
        verdict=primary.verdict,
        reason=explain(primary),
        without_errors=primary.without_errors,
        control=primary.control,
        treatment=primary.treatment,
        confidence=primary.confidence,
        ratio=primary.ratio,
        difference=primary.difference,
        conditions=primary.conditions,
        saving_percent=primary.saving_percent,
        paired_tasks=primary.tasks,
        absent_share=absent_share(primary.tasks) if primary.tasks else None,
    )


def withholding(analysis: Analysis, objections: Sequence[Note]) -> Analysis:
    """With any objection the figures stand, and every verdict and saving goes."""
    if not objections:
        return analysis
    return amended(without_verdicts(analysis, objections[0].message), withheld=objections)


def without_verdicts(analysis: Analysis, reason: str) -> Analysis:
    others = [without_verdict(each) for each in analysis.comparisons]
    return amended(analysis, verdict=None, reason=reason, saving_percent=None, comparisons=others)
