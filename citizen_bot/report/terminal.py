"""What the commands print."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, TextIO

from citizen_bot.core.findings import Finding
from citizen_bot.report.escape import one_line, terminal_safe
from citizen_bot.report.page import Page, present
from citizen_bot.report.render.console import print_page
from citizen_bot.report.wording import claims, plan, power, result
from citizen_bot.report.wording.findings import errors_first
from citizen_bot.rules.model import Analysis
from citizen_bot.rules.power_model import PowerAnalysis
from citizen_bot.verifier.model import Verification

if TYPE_CHECKING:
    from citizen_bot.claims.model import ClaimsReview
    from citizen_bot.verifier.plan_review import PlanReview
    from citizen_bot.verifier.reprice import Repricing


def show(page: Page) -> None:
    print_page(page)


def show_findings(findings: Iterable[Finding], file: TextIO | None = None) -> None:
    """Each as FILE:LINE: and what was found, which editors can follow, then its fix."""
    for finding in errors_first(findings):
        warning = "Warning: " if finding.severity == "warning" else ""
        shown = {"message": warning + one_line(finding.message), "fix": one_line(finding.fix)}
        print(terminal_safe(str(finding.model_copy(update=shown))), file=file)


def show_analysis(analysis: Analysis) -> None:
    show(result.analysis_page(analysis))


def show_verification(verification: Verification) -> None:
    blocks = [*result.standing(verification, None), *result.bundle_blocks(verification, brief=True)]
    _show_with(Page(result.headline(verification), blocks), result.listed(verification))


def show_plan(review: "PlanReview") -> None:
    page = Page(plan.headline(review, review.findings), plan.plan_blocks(review, review.findings))
    _show_with(page, review.findings)


def show_power(analysis: PowerAnalysis) -> None:
    show(power.power_page(analysis))


def show_repricing(repricing: "Repricing") -> None:
    show(result.repricing_page(repricing))


def show_claims(review: "ClaimsReview") -> None:
    page = Page(claims.headline(review.claims), present(claims.passed(review.claims)))
    _show_with(page, review.findings)


def _show_with(page: Page, findings: Sequence[Finding]) -> None:
    """The findings come last, where the eye falls in a terminal."""
    show(page)
    if findings:
        print()
        show_findings(findings)
