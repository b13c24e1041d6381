"""What a bundle shows of its judge."""

from typing import Literal

from citizen_bot.bundle.labels import Source
from citizen_bot.core.model import Digest, Model
from citizen_bot.rules.model import Interval

AuditName = Literal["position", "length", "arm-identity", "arm-preference", "self-preference"]


class BiasAudit(Model):
    name: AuditName
    status: Literal["passed", "failed", "not-applicable"]
    gap: float | None = None  # A difference between two shares.
    p: float | None = None
    message: str


class ConfusionMatrix(Model):
    both_pass: int
    only_judge: int  # The judge passed it, and the labels do not.
    only_people: int
    both_fail: int


class Agreement(Model):
    by: Source  # As declared.
    labeller: str
    original: Digest  # Of the bundle that was labelled, which is the one in the ledger.
    sample: int
    confusion: ConfusionMatrix
    kappa: Interval


class Judging(Model):
    estimand: Literal["intention-to-treat"] = "intention-to-treat"
    model: str
    answers: int  # Of the attempts that passed their check. Only those are judged.
    accepted: int
    undecided: int  # These count against the hypothesis.
    cost_low_usd: float  # No part of any arm's cost.
    cost_high_usd: float
    kappa_floor: float
    agreement: Agreement | None  # None until labels are imported.
    audits: tuple[BiasAudit, ...]
    counts: bool
    reason: str | None  # Why it does not count.
