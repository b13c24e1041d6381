"""One section of the comment for each plan, bundle or release that a pull request holds."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import PurePosixPath
from typing import NamedTuple

from citizen_bot.bundle.index import INDEX, ROWS, TICKET
from citizen_bot.bundle.labels import SUFFIX
from citizen_bot.core.errors import CitizenError
from citizen_bot.core.files import read_bytes
from citizen_bot.core.findings import Finding
from citizen_bot.github import release
from citizen_bot.github.action import frozen
from citizen_bot.github.action.proposal import Proposal
from citizen_bot.github.online import confirm
from citizen_bot.github.replies import Pull
from citizen_bot.plan.check import check_document
from citizen_bot.plan.document import MAX_PLAN_BYTES, parse_draft
from citizen_bot.plan.tree import inside as plain_path
from citizen_bot.report import comments
from citizen_bot.report.comments import Origin, Page
from citizen_bot.report.page import Headline, say
from citizen_bot.report.stored import verify
from citizen_bot.report.wording import provenance
from citizen_bot.report.wording.findings import inside
from citizen_bot.verifier.model import Verification
from citizen_bot.verifier.plan_review import review_plan

MAX_SECTIONS = 50
_LOG_RULES = ("deviation-log", "secret")
# Projects keep other things under plans/ too.
_LOOKS_LIKE_A_PLAN = re.compile(rb"^(format|rule|arms) *:|^#+ *deviation log", re.I | re.M)


class Section(NamedTuple):
    page: Page
    findings: Sequence[Finding]
    verification: Verification | None = None


def sections(proposal: Proposal, origin: Origin, repository: str) -> list[Section]:
    work = list(islice(_work(proposal, origin, repository), MAX_SECTIONS + 1))
    if len(work) > MAX_SECTIONS:
        raise CitizenError(f"It changes over {MAX_SECTIONS} plans and bundles. Split it.")
    return [_guarded(subject, make, origin) for subject, make in work]


def failure(subject: str, error: CitizenError, origin: Origin) -> Section:
    """Stands in for a result, so that an earlier one is not left looking current."""
    fix = "Mend that, then push or re-run this job."
    findings = [Finding(rule="not-checked", message=error.message, fix=fix), *error.findings]
    return _refusal(f"{subject} could not be checked", findings, origin)


def _work(
    proposal: Proposal, origin: Origin, repository: str
) -> Iterator[tuple[str, Callable[[], Section]]]:
    if (pull := proposal.pull) and release.is_release(
        pull.title, pull.head.ref, [label.name for label in pull.labels]
    ):
        yield "The release", partial(_release, proposal, pull, origin)
    paths = [PurePosixPath(path) for path in proposal.changed]
    folders = (f"bundles/{p.parts[1]}" for p in paths if p.parts[0] == "bundles" and p.parts[2:])
    for folder in dict.fromkeys(folders):
        if any(_holds(proposal, f"{folder}/{name}") for name in (INDEX, ROWS, TICKET)):
            yield f"`{folder}`", partial(_bundle, proposal, folder, origin, repository)
    for path in paths:
        if path.parts[0] == "plans" and path.suffix == ".md" and _is_plan(proposal, str(path)):
            yield f"`{path}`", partial(_plan, proposal, str(path), origin)


def _holds(proposal: Proposal, path: str) -> bool:
    return proposal.had(path) or proposal.has(path)


def _is_plan(proposal: Proposal, path: str) -> bool:
    if PurePosixPath(path).stem.lower() == "readme":
        return frozen.is_frozen(proposal, path)
    # Without its zero bytes, so that a plan saved as UTF-16 is told so and not passed over.
    text = (proposal.after(path) or b"")[:MAX_PLAN_BYTES].replace(b"\0", b"")
    return bool(_LOOKS_LIKE_A_PLAN.search(text)) or frozen.is_frozen(proposal, path)


def _guarded(subject: str, make: Callable[[], Section], origin: Origin) -> Section:
    try:
        return make()
    except CitizenError as error:
        return failure(subject, error, origin)


def _refusal(heading: str, findings: Sequence[Finding], origin: Origin) -> Section:
    return Section(comments.findings_comment(heading, findings, origin), findings)


def _plan(proposal: Proposal, path: str, origin: Origin) -> Section:
    if not frozen.is_frozen(proposal, path):
        # Whoever can push a branch here can run any workflow. A fork may not choose an address.
        trusted = proposal.pull is not None and proposal.pull.head.repo == proposal.pull.base.repo
        review = review_plan(proposal.tree / path, proposal.tree, fetch=False, fetch_tasks=trusted)
        return Section(comments.plan_comment(review, origin), review.findings)
    name = PurePosixPath(path).stem
    heading = f"Plan `{name}` has had its first trial, so only its deviation log may grow"
    if not proposal.has(path):
        return _refusal(heading, [frozen.plan_removed(path)], origin)
    document = parse_draft(read_bytes(plain_path(proposal.tree, path), MAX_PLAN_BYTES), path)
    # The rest of the plan cannot be mended any more, so only its log is held to the rules.
    of_log = [finding for finding in check_document(document) if finding.rule in _LOG_RULES]
    if findings := [*frozen.plan_findings(proposal, document), *of_log]:
        return _refusal(heading, findings, origin)
    headline = Headline("good", say("Plan `{}` is unchanged above its deviation log", name))
    return Section(Page(headline, provenance.deviations(document.deviations)), [])


def _bundle(proposal: Proposal, folder: str, origin: Origin, repository: str) -> Section:
    if proposal.had(f"{folder}/{INDEX}"):
        heading = f"`{folder}` is published, and a published bundle never changes"
        return _refusal(heading, list(frozen.bundle_findings(proposal, folder)), origin)
    path = plain_path(proposal.tree, folder)
    verification, extra = verify(path), []
    if verification.valid and verification.run:
        extra = list(_misplaced(verification, folder, repository))
        if not verification.exploratory:
            extra = extra or inside(folder, confirm(path).findings)
            extra += frozen.since_the_run(proposal, verification.run)
    page = comments.bundle_comment(verification, folder, origin, extra)
    return Section(page, [*extra, *inside(folder, verification.findings)], verification)


def _misplaced(verification: Verification, folder: str, repository: str) -> Iterator[Finding]:
    merge = verification.run.merge if verification.run else None
    if merge and merge.repository.lower() != repository.lower():
        message = f"The plan was registered in {merge.repository}, not in {repository}."
        fix = "Publish the bundle there, where its ledger is."
        yield Finding(rule="bundle-home", message=message, fix=fix, file=f"{folder}/{TICKET}")
    home = f"bundles/{verification.name.removesuffix(SUFFIX)}"
    home += SUFFIX if verification.ledger_digest != verification.digest else ""
    # In its plan's place, an exploratory bundle would shut out the registered one for good.
    if folder != home and not (verification.exploratory and "exploratory" in folder):
        message = "A bundle's folder must bear its plan's name or, if it is exploratory, say so."
        yield Finding(rule="bundle-home", message=message, fix=f"Move it to `{home}`.", file=folder)


def _release(proposal: Proposal, pull: Pull, origin: Origin) -> Section:
    review = release.review_release(
        proposal.tree,
        base=proposal.base,
        head=proposal.commit,
        title=pull.title,
        body=pull.body or "",
        ledger=proposal.ledger.histories(),
    )
    return Section(comments.release_comment(review, origin), review.findings)
