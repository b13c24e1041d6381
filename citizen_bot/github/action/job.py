"""The workflow job that we run in: its inputs, outputs, summary and pull request comment."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from citizen_bot.core.errors import CheckFailedError, CitizenError, InputError
from citizen_bot.core.files import MIB, M, read_model
from citizen_bot.core.findings import Finding
from citizen_bot.core.page import Headline, Origin, Page, Paragraph, Tone, link, prose
from citizen_bot.github.api import Api, ApiError, Comment
from citizen_bot.registration.remote import repository_named
from citizen_bot.report.comments import fit
from citizen_bot.report.escape import one_line, terminal_safe, visible
from citizen_bot.report.markdown import to_markdown
from citizen_bot.report.wording.findings import errors_first

_SUMMARY_LIMIT = MIB // 4  # In characters: GitHub drops a summary of more than 1 MiB.
_HEADLINES: dict[str | None, tuple[Tone, str]] = {
    None: ("good", "Done"),
    "notice": ("neutral", "Note"),
    "warning": ("warning", "Warning"),
    "error": ("bad", "Stopped"),
}
_MESSAGE = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_PROPERTY = _MESSAGE | str.maketrans({":": "%3A", ",": "%2C"})

COMMENT_AUTHOR = "github-actions[bot]"
CHECK_MARKER = "<!-- citizen-bot:check -->"  # On any pull request: what its files show.
CAMPAIGN_MARKER = "<!-- citizen-bot:campaign:{} -->"  # On a plan's pull request: how its run ended.


def variable(name: str) -> str:
    """Returns a variable that GitHub sets for a job. Raises InputError if it is not set."""
    if not (value := os.environ.get(name)):
        raise InputError(f"{name} is not set. `citizen-bot action` runs only in a GitHub workflow.")
    return value


class Job:
    """The workflow job that this process runs in, as GitHub's variables describe it."""

    def __init__(self) -> None:
        self.root = Path.cwd()
        self.site = repository_named(variable("GITHUB_REPOSITORY"))
        self.event_name = variable("GITHUB_EVENT_NAME")
        self.run_id = int(variable("GITHUB_RUN_ID"))
        self.attempt = int(variable("GITHUB_RUN_ATTEMPT"))

    def refuse_rerun(self) -> None:
        """Raises CheckFailedError if GitHub's re-run button started this job."""
        if self.attempt > 1:
            raise CheckFailedError(
                "GitHub's re-run button is refused, since running trials again could replace "
                "results. Dispatch the workflow anew: it resumes the run from the kept journals."
            )

    def event(self, model: type[M]) -> M:
        """Returns the event that started the workflow. Raises InputError if it does not fit."""
        return read_model(model, Path(variable("GITHUB_EVENT_PATH")), 32 * MIB)

    def origin(self, commit: str) -> Origin:
        """Returns what a page needs to link to this commit and this workflow run."""
        return Origin(self.site.url, commit, self.site.run_url(self.run_id))

    def output(self, **values: object) -> None:
        """Sets the step's outputs, each on one line so that no value can set another."""
        lines = (f"{key.replace('_', '-')}={one_line(str(text))}\n" for key, text in values.items())
        _append("GITHUB_OUTPUT", "".join(lines))

    def summarise(self, pages: Sequence[Page], origin: Origin) -> None:
        """Adds the pages to the job's summary."""
        _append("GITHUB_STEP_SUMMARY", fit(pages, origin, _SUMMARY_LIMIT) + "\n")

    def say(self, message: str, level: str | None = None, url: str | None = None) -> None:
        """Writes to the job's log and summary and, given a level, makes an annotation too."""
        logged = f"{message} {url}" if url else message
        print(_command(level, logged) if level else terminal_safe(logged))
        tone, heading = _HEADLINES[level]
        lines = [*map(prose, message.splitlines()), *([link(url, url)] if url else [])]
        page = Page(Headline(tone, heading), [Paragraph(line) for line in lines if line])
        _append("GITHUB_STEP_SUMMARY", to_markdown(page) + "\n")

    def annotate(self, findings: Iterable[Finding]) -> None:
        """Makes an annotation for each finding, errors first."""
        # GitHub shows only the first ten of each level, and the comment has them all.
        for finding in errors_first(findings):
            message = f"{finding.message}\nFix: {finding.fix}"
            place = {"file": finding.file, "line": finding.line, "title": finding.rule}
            print(_command(finding.severity, message, **place))

    @contextmanager
    def reporting_errors(self) -> Iterator[None]:
        try:
            yield
        except CitizenError as error:
            self.say(str(error), "error")
            raise


def comment_body(pages: Sequence[Page], origin: Origin) -> str:
    """Returns a comment's Markdown. It names its commit, so readers can tell if it is current."""
    commit = f"[`{origin.commit[:7]}`]({origin.url}/commit/{origin.commit})"
    return f"{fit(pages, origin).rstrip()}\n\n<sub>citizen-bot, at commit {commit}</sub>"


def find_comment(api: Api, number: int, marker: str) -> Comment | None:
    """Returns our comment with this marker, if any. Anyone can paste one, so the author counts."""
    ours = (one for one in api.comments(number) if one.user and one.user.login == COMMENT_AUTHOR)
    return next((one for one in ours if one.body.rstrip().endswith(marker)), None)


def put_comment(api: Api, number: int, marker: str, text: str) -> None:
    """Edits our comment with this marker, or adds it. Raises ApiError if GitHub refuses."""
    body = f"{text}\n\n{marker}"
    if existing := find_comment(api, number, marker):
        if existing.body != body:
            api.edit_comment(existing.id, body)
        return
    try:
        api.add_comment(number, body)
    except ApiError as error:
        # GitHub may have stored the comment and lost its reply. Sending it again could double it.
        if not (error.is_in_doubt and find_comment(api, number, marker)):
            raise


def _command(level: str, message: str, **properties: object) -> str:
    given = ",".join(
        f"{name}={visible(str(value)).translate(_PROPERTY)}"
        for name, value in properties.items()
        if value
    )
    return f"::{f'{level} {given}'.strip()}::{visible(message).translate(_MESSAGE)}"


def _append(name: str, text: str) -> None:
    with Path(variable(name)).open("a", encoding="utf-8", errors="replace") as file:
        file.write(text)
