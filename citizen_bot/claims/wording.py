"""What we say of checked claims, and the page of a release."""

from collections import Counter
from collections.abc import Sequence

from citizen_bot.claims.model import (
    Claim,
    ClaimsReview,
    MeasuredComponent,
    ReleasedBundle,
    ReleaseReview,
    UnpublishedRun,
)
from citizen_bot.core import numbers
from citizen_bot.core.numbers import count
from citizen_bot.core.page import (
    Block,
    Bullets,
    Heading,
    Headline,
    Origin,
    Page,
    Paragraph,
    Table,
    Text,
    joined,
    link,
    names,
    non_empty,
    prose,
    say,
    section,
    status,
)
from citizen_bot.report.wording import result
from citizen_bot.report.wording.findings import findings_table

_FILES_NAMED = 5


def release_page(review: ReleaseReview, origin: Origin) -> Page:
    """Returns the page that a release's pull request gets as its comment."""
    since = say("since `{}`", review.since) if review.since else "so far"
    rows = [_row(bundle, origin) for bundle in review.bundles]
    blocks = non_empty(
        *findings_table(review.findings, origin),
        Heading(say("Evidence {}", since)),
        Table(["Bundle", "Verdict", "Is it the code being released?"], rows, essential=True),
        None if rows else Paragraph("No bundle was published."),
        *section(
            "Started and never published",
            Bullets([_unpublished(plan) for plan in review.unpublished], essential=True),
        ),
        _passed_claims(review.claims),
        *(block for bundle in review.bundles for block in _details(bundle, origin)),
    )
    return Page(_claims_headline(review.claims, " in this release"), blocks)


def claims_page(review: ClaimsReview) -> Page:
    """Returns the page that `citizen-bot claims` prints."""
    return Page(_claims_headline(review.claims), non_empty(_passed_claims(review.claims)))


def _verdict(bundle: ReleasedBundle) -> Headline:
    verification = bundle.verification
    if verification is None:
        return Headline("bad", "No verdict: the bundle cannot be read")
    if verification.valid and not verification.exploratory and not bundle.is_the_run:
        return Headline("bad", "No verdict: it is not the run that the ledger holds")
    return result.headline(verification)


def _row(bundle: ReleasedBundle, origin: Origin) -> list[Text]:
    verdict = _verdict(bundle)
    return [
        link(
            say("`{}`", bundle.path.removeprefix("bundles/")),
            origin.file(f"{bundle.path}/report.md"),
        ),
        status(verdict.tone, verdict.text),
        joined("; ", map(_measured, bundle.code)) or "unknown",
    ]


def _measured(code: MeasuredComponent) -> Text:
    if code.state == "same":
        return say("{}: `{}` is as measured", status("good", "yes"), code.source)
    if code.state == "elsewhere":
        return say("{}: it measured `{}`", status("neutral", "cannot tell"), code.source)
    if code.state == "gone":
        return say("{}: `{}` is gone", status("warning", "no"), code.source)
    files = code.changed_files or (code.source,)
    more = f" and {len(files) - _FILES_NAMED:,} more" if files[_FILES_NAMED:] else ""
    return say("{}: {}{} changed since", status("warning", "no"), names(files[:_FILES_NAMED]), more)


def _unpublished(plan: UnpublishedRun) -> Text:
    fate = "It has published nothing."
    if plan.bundle:
        fate = "The ledger holds its result, and this release does not."
    starts = f" ({plan.starts} starts)" if plan.starts > 1 else ""
    template = "{} `{}` started on {}{}. {}"
    return say(
        template,
        status("warning", "Note:"),
        plan.plan,
        numbers.moment(plan.started_at),
        starts,
        fate,
    )


def _details(bundle: ReleasedBundle, origin: Origin) -> list[Block]:
    verification = bundle.verification
    if verification is None or not bundle.is_the_run:
        return []
    blocks = [
        *result.verdict_context(verification, origin),
        *result.results(verification),
        *result.caveats(verification),
    ]
    minor = [Paragraph(say("**{}**", b.text)) if isinstance(b, Heading) else b for b in blocks]
    return [Heading(say("Result of `{}`", verification.name)), *minor]


def _claims_headline(claims: Sequence[Claim], where: str = "") -> Headline:
    tally = Counter(claim.status for claim in claims)
    made = len(claims) - tally["exempt"]
    if failed := tally["unsupported"]:
        verb = "is" if failed == 1 else "are"
        return Headline("bad", f"{failed:,} of {count(made, 'claim')}{where} {verb} not supported")
    if made:
        verb = "is" if made == 1 else "are all"
        return Headline(
            "good", f"The {count(made, 'claim').removeprefix('1 ')}{where} {verb} supported"
        )
    return Headline("good", f"No claim{where} about cost, tokens, pass rate or speed")


def _passed_claims(claims: Sequence[Claim]) -> Table:
    """Exempted sentences are listed, so that a reviewer sees each use of the marker."""
    rows = [
        [f"{claim.source}:{claim.line}", prose(claim.sentence), _standing(claim)]
        for claim in claims
        if claim.status != "unsupported"
    ]
    return Table(["Where", "Sentence", "Standing"], rows)


def _standing(claim: Claim) -> Text:
    if claim.status == "exempt":
        return status("neutral", "exempted by its author")
    return say("{} by {}", status("good", "supported"), names(claim.bundles))
