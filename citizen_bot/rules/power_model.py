"""What sizing a plan says. Every figure is simulated."""

from typing import Literal

from citizen_bot.core.model import Model
from citizen_bot.plan.design import Assumptions
from citizen_bot.rules.model import Estimand


class Design(Model):
    """One size of campaign, and what to expect of it."""

    tasks: int
    trials: int
    attempts: int  # Over all arms, if it runs to the end.
    power: float
    cost_usd: float | None  # Expected. Null when no cost per attempt is assumed.


class Spend(Model):
    """A sequential design at one true ratio."""

    ratio: float
    supported: float  # The chance of that verdict.
    attempts: float  # Expected.
    cost_usd: float | None
    fixed_cost_usd: float | None
    share_of_fixed: float


class SequentialPower(Model):
    fixed: Design  # The smallest design with no looks and the same power.
    spend: tuple[Spend, ...]


class PowerAnalysis(Model):
    """From simulated campaigns that the plan's own rule decided."""

    estimand: Estimand = "hypothetical"
    source: Literal["assumptions", "pilot"]
    assumptions: Assumptions
    true_ratio: float
    campaigns: int
    required: float
    planned: Design  # Its power is joint: every condition holds.
    ratio_power: float  # Of each condition alone, at the last look.
    difference_power: float
    stop_condition_power: float | None
    minimum_detectable_effect: float | None  # The smallest saving with the required joint power.
    tasks_for_a_tie: int  # With fewer, a tie on every task cannot show non-inferiority.
    cheapest: Design | None  # With the required power and no looks, if tasks can be added.
    with_these_tasks: Design | None  # The same, by changing the trials alone.
    reason: str | None = None
    sequential: SequentialPower | None = None
