"""What checking claims finds, in files and in a release. `citizen-bot claims --json` prints it."""

from typing import Literal

from pydantic import AwareDatetime

from citizen_bot.claims.vocabulary import Metric
from citizen_bot.core.findings import Finding
from citizen_bot.core.model import Model
from citizen_bot.report.model import Verification


class Claim(Model):
    """A sentence about cost, tokens, pass rate or speed."""

    source: str  # A file, or "title" or "description" of a pull request.
    line: int
    sentence: str
    metrics: tuple[Metric, ...]
    status: Literal["supported", "unsupported", "exempt"]
    bundles: tuple[str, ...] = ()  # Those that it links to.
    supported_wording: tuple[str, ...] = ()  # For an unsupported claim: what could be said.


class ClaimsReview(Model):
    claims: tuple[Claim, ...]
    findings: tuple[Finding, ...]  # One for each unsupported claim.


class MeasuredComponent(Model):
    """A component of a treatment, as measured and as it is being released."""

    component: str
    state: Literal["same", "changed", "gone", "elsewhere"]  # Elsewhere: not in this repository.
    source: str
    changed_files: tuple[str, ...] = ()


class ReleasedBundle(Model):
    path: str
    verification: Verification | None  # None if it cannot be read.
    is_the_run: bool  # The ledger's one run of its plan.
    code: tuple[MeasuredComponent, ...]


class UnpublishedRun(Model):
    plan: str
    started_at: AwareDatetime
    starts: int
    bundle: str | None  # One that the ledger holds and the release does not.


class ReleaseReview(Model):
    since: str | None  # The last release's tag.
    bundles: tuple[ReleasedBundle, ...]  # Those added since, and those that a claim cites.
    unpublished: tuple[UnpublishedRun, ...]
    claims: tuple[Claim, ...]
    findings: tuple[Finding, ...]
