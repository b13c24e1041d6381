"""Made-up rows with a known truth, and plans to decide them."""

import math
from datetime import UTC, datetime
from functools import cache

from citizen_bot.bundle.row import Row
from citizen_bot.core.prices import Usage
from citizen_bot.plan.document import parse_plan
from citizen_bot.rules.schedule import schedule
from citizen_bot.tasks.manifest import TaskEntry, TaskManifest
from tests.support.plans import DIGEST, MODEL, plan_text

TWO_BY_TWO = {
    "factors": ["a", "b"],
    "arms": {
        name: {
            "role": "treatment" if on else "control",
            "components": list(on),
            "levels": {factor: factor in on for factor in "ab"},
        }
        for name, on in {"bare": "", "ab": "ab", "a": "a", "b": "b"}.items()
    },
}
_MOMENT = datetime(2027, 1, 1, tzinfo=UTC)
_ROW = Row(
    task="",
    arm="",
    trial=1,
    passed=True,
    cost_usd=1,
    cost_low_usd=1,
    cost_high_usd=1,
    started_at=_MOMENT,
    finished_at=_MOMENT,
    position=1,
    exploratory=False,
    outcome="completed",
    detail="",
    launches=1,
    agent_seconds=10,
    model=MODEL,
    effort="none",
    served_models=(MODEL,),
    fallback=False,
    requests=1,
    tokens=Usage(input=100),
    first_request_cache_read=0,
    agent_cost_usd=None,
    agent_version="1.0",
    image=DIGEST,
    manifest=DIGEST,
    schedule_seed=1,
    fired=(),
    format=2,
)


def document_of(**front_matter):
    return parse_plan(plan_text(**front_matter).encode(), "plans/2027-01-01-example.md")


def plan_of(**front_matter):
    return document_of(**front_matter).plan


@cache
def manifest_of(tasks, long=0):
    """Tasks t000, t001 and so on. The first `long` of them are long."""
    entries = [TaskEntry(name=f"t{n:03}", digest=DIGEST, long=n < long) for n in range(tasks)]
    return TaskManifest(digest=DIGEST, tasks=entries)


def rows_of(plan, manifest, attempt):
    """A row for each slot of the schedule. `attempt(task number, arm, trial)` gives its fields."""
    rows = []
    for slot in schedule(plan, manifest.names):
        fields = attempt(int(slot.task[1:]), slot.arm, slot.trial)
        cost = fields.get("cost_usd", 1.0)
        bounds = {"cost_low_usd": cost, "cost_high_usd": cost}
        rows.append(_ROW.model_copy(update=slot._asdict() | bounds | fields))
    return rows


def priced(**ratios):
    """Every attempt passes. Each named arm costs about that many times what the others do."""

    def attempt(task, arm, trial):
        wobble = math.exp(0.1 * math.sin(task * len(arm) + trial))
        return {"cost_usd": (1 + task % 3) * ratios.get(arm, 1) * wobble}

    return attempt


def drawn(family, ratio, tasks, trials, rng):
    """One campaign of `bare` and `candidate`, drawn attempt by attempt.

    It shares no sampling code with `stats.simulate`, so each checks the other.
    """
    control_rate, treatment_rate = family.pass_rates()
    scale = ratio * treatment_rate / control_rate / math.exp(family.effect_cost_sd**2 / 2)
    results = {}
    for task in range(tasks):
        size = rng.lognormvariate(0, family.task_cost_sd)
        odds = rng.gauss(family.log_odds, family.task_pass_sd)
        treated_size = size * scale * rng.lognormvariate(0, family.effect_cost_sd)
        treated_odds = rng.gauss(odds + family.shift, family.effect_pass_sd)
        for arm, mean, logit in (("bare", size, odds), ("candidate", treated_size, treated_odds)):
            for trial in range(1, trials + 1):
                results[task, arm, trial] = {
                    "passed": rng.random() < 1 / (1 + math.exp(-logit)),
                    "cost_usd": mean * rng.lognormvariate(0, family.trial_cost_sd),
                }
    return results


def mappings_of(results):
    """What `drawn` gives, as `analyze` takes it."""
    return [
        {"task": task, "arm": arm, "trial": trial, **fields}
        for (task, arm, trial), fields in results.items()
    ]
