"""What stands behind a release: its bundles, its claims, and the runs that were never shown."""

from typing import Literal

from pydantic import AwareDatetime

from citizen_bot.claims.model import Claim
from citizen_bot.core.findings import Finding
from citizen_bot.core.model import Model
from citizen_bot.verifier.model import Verification


class Measured(Model):
    """A component of a treatment, as measured and as it is being released."""

    component: str
    state: Literal["same", "changed", "gone", "elsewhere"]  # Elsewhere: not in this repository.
    source: str
    changed_files: tuple[str, ...] = ()


class ReleasedBundle(Model):
    path: str
    verification: Verification | None  # None if it cannot be read.
    is_the_run: bool  # The ledger's one run of its plan.
    code: tuple[Measured, ...]


class Unpublished(Model):
    plan: str
    started_at: AwareDatetime
    starts: int
    bundle: str | None  # One that the ledger holds and the release does not.


class ReleaseReview(Model):
    since: str | None  # The last release's tag.
    bundles: tuple[ReleasedBundle, ...]  # Those added since, and those that a claim cites.
    unpublished: tuple[Unpublished, ...]
    claims: tuple[Claim, ...]
    findings: tuple[Finding, ...]
