"""`publish`: join whatever the shards ran into a bundle, and open its pull request."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from citizen_bot.bundle.run import Ticket
from citizen_bot.core.errors import CheckFailedError, CitizenError, PrerequisiteError
from citizen_bot.core.findings import Finding, errors
from citizen_bot.github import ledger, remote
from citizen_bot.github.action import closing, sticky
from citizen_bot.github.action.job import Job
from citizen_bot.github.action.shard import granted, kept_at
from citizen_bot.github.api import Api, ApiError
from citizen_bot.github.history import Closing
from citizen_bot.github.replies import Pull
from citizen_bot.plan.document import read_plan
from citizen_bot.report import comments
from citizen_bot.report.escape import markdown_code
from citizen_bot.report.wording.findings import inside
from citizen_bot.run.assemble import assemble
from citizen_bot.verifier.verify import verify

PULLS_SETTING = "Allow GitHub Actions to create and approve pull requests"


def publish(job: Job, artifacts: Path, pull_token: str | None) -> None:
    api = Api(job.site)
    with tempfile.TemporaryDirectory(prefix="citizen-bot-") as scratch, _nothing_is_lost(job):
        if not (grant := granted(job)):
            job.say("The gate started nothing, so there is nothing to publish.")
            return
        history, ticket = grant
        document, folders = read_plan(job.root / ticket.plan_path), Path(scratch, "run")
        account = closing.gather(job, document, history, ticket, artifacts, folders)
        closing.check_replaces_nothing(history, ticket, account)
        # Assembled before anything is pushed, since that refuses records that leak a credential.
        bundle = assemble([folders], Path(scratch, "bundles")) if account.trials else None
        closing.record(job.root, document.name, ticket, account, folders)
        notes = list(_shortfalls(job, ticket, account))
        if bundle:
            _publish_bundle(job, api, ticket, bundle, notes, pull_token)
            return
    origin = job.origin(ticket.starts[-1].commit or "")
    heading = f"The run of `{document.name}` is incomplete: no trial's record arrived"
    page = comments.findings_comment(heading, notes, origin)
    job.summarise([page], origin)
    _tell_plan(api, ticket, sticky.body_of([page], origin))
    raise CheckFailedError("No trial's record arrived, so there is no bundle.", notes)


@contextmanager
def _nothing_is_lost(job: Job) -> Iterator[None]:
    kept = (
        "The paid results are still in this workflow run's artifacts and on each runner, in "
        f"~/.local/state/{kept_at(job)}."
    )
    try:
        yield
    except PrerequisiteError as error:
        raise PrerequisiteError(
            f"{error}\n{kept} Mend the cause and re-run only the publish job. Or, in a clone: "
            f"`gh run download {job.run_id} --dir .citizen-bot/shards`, then "
            "`citizen-bot bundle .citizen-bot/shards`, and open a pull request with the bundle. "
            "After a resume, name a checkout of the plan's journals branch too."
        ) from error
    except CitizenError as error:
        raise CheckFailedError(f"{error.message}\n{kept}", error.findings) from error


def _shortfalls(job: Job, ticket: Ticket, account: Closing) -> Iterator[Finding]:
    start = ticket.starts[-1]
    resume = "Dispatch the workflow again" + (
        "." if ticket.exploratory else " to resume. Merging a partial bundle ends the run instead."
    )
    for shard in start.launched:
        if shard in account.lost(start):
            message = f"The records of shard {shard} never arrived."
            fix = (
                f"If its runner still has `{kept_at(job)}`, publish from there with "
                "`citizen-bot bundle`. A resume forfeits this shard's slice of the budget."
            )
        elif shard in account.idle or not account.shards[shard].done:
            message, fix = f"Shard {shard} did not finish. Its job's log says why.", resume
        else:
            continue
        yield Finding(rule="run-incomplete", message=message, fix=fix, severity="warning")


def _publish_bundle(
    job: Job, api: Api, ticket: Ticket, bundle: Path, notes: list[Finding], pull_token: str | None
) -> None:
    path, branch = f"bundles/{bundle.name}", f"citizen-bot/bundle/{bundle.name}"
    verification, base = verify(bundle), api.default_branch()
    ledger.record_bundle(job.root, bundle)
    origin = job.origin(_push(job.root, bundle, path, branch, base))
    page = comments.bundle_comment(verification, path, origin, notes)
    job.summarise([page], origin)
    verdict = None if ticket.exploratory else verification.verdict
    job.output(bundle=path, branch=branch, verdict=verdict or "none")
    opener = Api(replace(job.site, token=pull_token)) if pull_token else api
    if pull := _open_pull(job, opener, ticket, bundle.name, branch, base):
        job.output(pull_request=pull.number)
        job.say("The bundle has a pull request:", url=pull.html_url)
        sticky.put(api, pull.number, sticky.CHECK, sticky.body_of([page], origin))
    where = pull.html_url if pull else _compare_url(job, base, branch)
    _tell_plan(api, ticket, f"{sticky.body_of([page], origin)}\n\nThe bundle: {where}")
    if not verification.valid:
        findings = errors(inside(path, verification.findings))
        raise CheckFailedError(f"{path} was pushed, but it does not verify.", findings)


def _push(root: Path, bundle: Path, path: str, branch: str, base: str) -> str:
    """A resume adds a commit to the branch of its partial bundle."""
    tip = remote.fetch_branch(root, base)
    if remote.holds(root, f"{tip}:{path}"):
        raise CheckFailedError(f"{path} is on {base} already, and never changes once published.")
    parent = remote.fetch_branch(root, branch) or tip
    blobs = remote.store_folder(root, bundle, f"{path}/")
    commit = remote.commit_files(root, parent, blobs, f"Publish {bundle.name}", path)
    remote.push(root, commit, branch)
    return commit


def _open_pull(
    job: Job, api: Api, ticket: Ticket, name: str, branch: str, base: str
) -> Pull | None:
    owner = job.site.repository.partition("/")[0]
    if existing := api.open_pulls_from(owner, branch):
        return existing[0]
    plan = f" (#{ticket.registration.pull_request})" if ticket.registration else ""
    body = (
        f"The evidence from {job.site.run_url(job.run_id)} for {markdown_code(ticket.plan_path)}"
        f"{plan}. The verdict is in the comment below. Merge it whatever it shows."
    )
    try:
        return api.open_pull(f"Evidence for {name}", body, branch, base)
    except ApiError as error:
        if error.is_in_doubt and (landed := api.open_pulls_from(owner, branch)):
            return landed[0]
        hint = f" To let this job open it, switch on “{PULLS_SETTING}”." * (error.status == 403)
        message = f"{error}{hint}\nThe bundle is pushed. Open its pull request here:"
        job.say(message, "warning", _compare_url(job, base, branch))
        return None


def _compare_url(job: Job, base: str, branch: str) -> str:
    return f"{job.site.url}/compare/{base}...{branch}?expand=1"


def _tell_plan(api: Api, ticket: Ticket, text: str) -> None:
    if ticket.registration:
        marker = sticky.CAMPAIGN.format(Path(ticket.plan_path).stem)
        sticky.put(api, ticket.registration.pull_request, marker, text)
