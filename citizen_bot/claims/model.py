"""What checking claims finds, in files and in a release. `citizen-bot claims --json` prints it."""

from typing import Literal

from pydantic import AwareDatetime, Field

from citizen_bot.claims.vocabulary import Metric
from citizen_bot.core.findings import Finding
from citizen_bot.core.model import Model
from citizen_bot.report.model import Verification


class Claim(Model):
    """A sentence about cost, tokens, pass rate or speed."""

    source: str = Field(
        description='The file that it is in, or "title" or "description" of a pull request.'
    )
    line: int = Field(description="The line on which it starts.")
    sentence: str = Field(description="Its text.")
    metrics: tuple[Metric, ...] = Field(description="What it makes a claim about.")
    status: Literal["supported", "unsupported", "exempt"] = Field(
        description="Whether the evidence supports it, or it is exempt from the check."
    )
    bundles: tuple[str, ...] = Field(default=(), description="The bundles that it links to.")
    supported_wording: tuple[str, ...] = Field(
        default=(), description="For an unsupported claim, what the evidence would let one say."
    )


class ClaimsReview(Model):
    """The result of checking some texts' claims."""

    claims: tuple[Claim, ...] = Field(description="Every claim that was found.")
    findings: tuple[Finding, ...] = Field(description="One for each unsupported claim.")


class MeasuredComponent(Model):
    """A component of a treatment, as measured and as it is being released."""

    component: str = Field(description="The component's name in the plan.")
    state: Literal["same", "changed", "gone", "elsewhere"] = Field(
        description='How the release compares with what was measured. "elsewhere": not in this '
        "repository."
    )
    source: str = Field(description="Where its files come from.")
    changed_files: tuple[str, ...] = Field(
        default=(), description="The files that differ from those measured."
    )


class ReleasedBundle(Model):
    """A bundle behind a release."""

    path: str = Field(description="Its folder in the repository.")
    verification: Verification | None = Field(
        description="The result of verifying it. Null if it cannot be read."
    )
    is_the_run: bool = Field(
        description="Whether the ledger lists it as its plan's one registered run."
    )
    code: tuple[MeasuredComponent, ...] = Field(
        description="The components of its treatments, compared with the release."
    )


class UnpublishedRun(Model):
    """A run on the ledger whose bundle the release does not hold."""

    plan: str = Field(description="The plan that was run.")
    started_at: AwareDatetime = Field(description="When the run started.")
    starts: int = Field(description="How many starts it has had.")
    bundle: str | None = Field(
        description="A bundle that the ledger lists and the release does not hold."
    )


class ReleaseReview(Model):
    """The evidence behind a release, and the check of its claims."""

    since: str | None = Field(description="The last release's tag. Null if there is none.")
    bundles: tuple[ReleasedBundle, ...] = Field(
        description="The bundles added since then, and those that a claim cites."
    )
    unpublished: tuple[UnpublishedRun, ...] = Field(
        description="Runs that were started and are not published in the release."
    )
    claims: tuple[Claim, ...] = Field(description="Every claim that was found.")
    findings: tuple[Finding, ...] = Field(description="What is wrong with the release.")
