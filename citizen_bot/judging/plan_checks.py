"""Checks of the judge that a plan registers."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from citizen_bot.core.findings import Finding
from citizen_bot.judging.model import Judge

if TYPE_CHECKING:
    from citizen_bot.plan.document import PlanDocument
    from citizen_bot.plan.model import Plan

_SMALLEST_SAMPLE = 20
_LOWEST_FLOOR = 0.4
_SHORTEST_NAME = 3  # Shorter names are ordinary words.


def arm_name_pattern(plan: "Plan") -> re.Pattern[str]:
    """Finds the names of arms and components, which would tell a judge whose answer it reads."""
    names = [name for name in {*plan.arms, *plan.components} if len(name) >= _SHORTEST_NAME]
    choices = "|".join(map(re.escape, sorted(names, key=lambda name: (-len(name), name))))
    return re.compile(rf"(?<![^\W_])(?:{choices or '(?!)'})(?![^\W_])", re.IGNORECASE)


def judge_findings(document: "PlanDocument") -> list[Finding]:
    if not document.has("judge", "arms", "components") or document.plan.judge is None:
        return []
    return list(_findings(document, document.plan.judge))


def _findings(document: "PlanDocument", judge: Judge) -> Iterator[Finding]:
    if judge.sample < _SMALLEST_SAMPLE:
        message = f"A sample of {judge.sample} is too small to show agreement or a bias."
        fix = f"Have people label at least {_SMALLEST_SAMPLE} answers. 100 is common."
        yield document.finding("judge-sample", ("judge", "sample"), message, fix)
    if judge.kappa_floor < _LOWEST_FLOOR:
        message = f"A κ of {judge.kappa_floor:g} is closer to chance than to agreement."
        fix = f"Set the floor to {_LOWEST_FLOOR} or more. 0.6 and 0.7 are common."
        yield document.finding("judge-floor", ("judge", "kappa_floor"), message, fix)
    if named := arm_name_pattern(document.plan).search(judge.rubric):
        message = f"The rubric says `{named[0]}`, which is the name of an arm or a component."
        fix = "Reword the rubric, or rename that. The judge must not know of the arms."
        yield document.finding("judge-blind", ("judge", "rubric"), message, fix)
