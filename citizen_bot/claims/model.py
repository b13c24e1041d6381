"""What checking claims finds. `citizen-bot claims --json` prints this."""

from typing import Literal

from citizen_bot.claims.vocabulary import Metric
from citizen_bot.core.findings import Finding
from citizen_bot.core.model import Model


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
