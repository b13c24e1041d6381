"""`check`: review a pull request, and keep one comment on it up to date."""

from collections.abc import Sequence

from citizen_bot.core.errors import CitizenError
from citizen_bot.core.findings import errors
from citizen_bot.core.git import git
from citizen_bot.github.action import sticky
from citizen_bot.github.action.job import Job
from citizen_bot.github.action.proposal import proposal_of, pull_of
from citizen_bot.github.action.sections import Section, failure, sections
from citizen_bot.github.api import Api, ApiError
from citizen_bot.github.replies import Pull
from citizen_bot.report.comments import Origin, Page
from citizen_bot.report.page import Headline

_NOTHING = Page(Headline("neutral", "This pull request no longer holds anything to check"), [])


def check(job: Job) -> bool:
    """Whether the job passes. The trusted job for forks only comments, so it always does."""
    api, pull = Api(job.site), None
    if job.event_name != "merge_group" and not (pull := pull_of(job, api)):
        print("The pull request is closed or has a newer commit, so this one is not checked.")
        job.output(result="skipped", verdict="none")
        return True
    origin = job.origin(pull.head.sha if pull else git(job.root, "rev-parse", "HEAD"))
    try:
        with proposal_of(job, api, pull) as proposal:
            found = sections(proposal, origin, job.site.repository)
    except CitizenError as error:
        found = [failure("This change", error, origin)]
    except Exception:
        if pull:  # Whatever went wrong, the earlier result must not stand.
            crash = CitizenError("The check stopped on an unexpected error. Its log says which.")
            _comment(job, api, pull, [failure("This change", crash, origin).page], origin)
        raise
    # What fails comes first, so that a green headline never stands above a failed check.
    found.sort(key=lambda section: not errors(section.findings))
    passed = _report(job, found, origin)
    if pull:
        _comment(job, api, pull, [section.page for section in found], origin)
    return passed or job.event_name == "workflow_run"


def _report(job: Job, found: Sequence[Section], origin: Origin) -> bool:
    findings = [finding for section in found for finding in section.findings]
    passed = not errors(findings)
    bundles = [section.verification for section in found if section.verification]
    stands = passed and len(bundles) == 1 and not bundles[0].exploratory
    job.output(
        result="failed" if not passed else "passed" if found else "skipped",
        verdict=(bundles[0].verdict or "none") if stands else "none",
    )
    if found:
        job.summarise([section.page for section in found], origin)
    if job.event_name != "workflow_run":
        job.annotate(findings)
    return passed


def _comment(job: Job, api: Api, pull: Pull, pages: Sequence[Page], origin: Origin) -> None:
    try:
        if not pages and not sticky.find(api, pull.number, sticky.CHECK):
            return
        if api.pull(pull.number).head.sha == pull.head.sha:
            sticky.put(api, pull.number, sticky.CHECK, sticky.body_of(pages or [_NOTHING], origin))
    except ApiError as error:
        if error.status != 403 or job.event_name != "pull_request":
            raise
        if pull.head.repo != pull.base.repo:
            why = "a fork's token can only read. The trusted workflow for forks posts it instead."
        else:
            why = "this job's token cannot write to pull requests (`pull-requests: write`)."
        job.say(f"No comment was posted: {why} The result is in this job's summary.", "notice")
