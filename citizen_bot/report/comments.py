"""The sections of a pull request's comment, and fitting them to its size."""

import shlex
from collections.abc import Sequence

from citizen_bot.core.findings import Finding, errors
from citizen_bot.report.origin import Origin
from citizen_bot.report.page import Fold, Footnote, Headline, Page, link, present, prose, say
from citizen_bot.report.render.fit import fitted
from citizen_bot.report.wording import figures, plan, result
from citizen_bot.report.wording.findings import findings_table, inside
from citizen_bot.report.wording.release import release_page as release_comment
from citizen_bot.verifier.model import Verification
from citizen_bot.verifier.plan_review import PlanReview

__all__ = [
    "Origin",
    "Page",
    "bundle_comment",
    "findings_comment",
    "fit",
    "plan_comment",
    "release_comment",
]

COMMENT_LIMIT = 65_000  # GitHub refuses more than 65,536, and the caller adds a marker.


def fit(pages: Sequence[Page], origin: Origin, limit: int = COMMENT_LIMIT) -> str:
    """The sections as Markdown of at most `limit` characters."""
    summary = link("the job summary", origin.run_url)
    return fitted(pages, say("{} and in a bundle's `report.md`", summary), limit)


def findings_comment(heading: str, findings: Sequence[Finding], origin: Origin) -> Page:
    headline = Headline("bad" if errors(findings) else "warning", prose(heading))
    return Page(headline, findings_table(findings, origin))


def plan_comment(review: PlanReview, origin: Origin, findings: Sequence[Finding] = ()) -> Page:
    """`findings` come from outside the plan, such as an edit after its first trial."""
    listed = [*findings, *review.findings]
    blocks = present(
        result.question(review.question),
        *findings_table(listed, origin),
        *plan.plan_blocks(review, listed),
        Footnote(say("Check it locally: `citizen-bot plan check {}`", shlex.quote(review.path))),
    )
    return Page(plan.headline(review, listed), blocks)


def bundle_comment(
    verification: Verification, path: str, origin: Origin, findings: Sequence[Finding] = ()
) -> Page:
    """`path` is the bundle's folder in the repository; `findings` come from outside it."""
    listed = [*findings, *inside(path, result.listed(verification))]
    footer = say(
        "Bundle `{}` · {} · recheck offline: `citizen-bot verify {}`",
        verification.digest[:19],
        link("full report", origin.file(f"{path}/report.md")),
        shlex.quote(path),
    )
    blocks = present(
        *result.standing(verification, origin, findings),
        *findings_table(listed, origin),
        *result.bundle_blocks(verification),
        Fold(figures.PER_TASK, present(result.per_task(verification))),
        result.LEFT_TO_THE_REVIEWER if verification.valid else None,
        Footnote(footer),
    )
    return Page(result.headline(verification, findings), blocks)
