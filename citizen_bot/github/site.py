"""Which repository on which GitHub, and with what token: from the environment, else `origin`."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from citizen_bot.core.errors import PrerequisiteError
from citizen_bot.core.git import GitError, git

_REMOTE = re.compile(
    r"(?:\w+://)?(?:[^@/]+@)?(?P<host>[^:/]+)(?::\d+)?[:/](?P<name>[\w.-]+/[\w.-]+?)(?:\.git)?/?"
)


@dataclass(frozen=True)
class Site:
    repository: str  # owner/name
    server_url: str
    api_url: str
    token: str | None = field(repr=False)

    @property
    def url(self) -> str:
        return f"{self.server_url}/{self.repository}"

    def run_url(self, run_id: int) -> str:
        return f"{self.url}/actions/runs/{run_id}"


def server_url() -> str:
    return (os.environ.get("GITHUB_SERVER_URL") or "https://github.com").rstrip("/")


def token() -> str | None:
    return (os.environ.get("GITHUB_TOKEN") or os.environ.get("GH_TOKEN") or "").strip() or None


def site_named(repository: str) -> Site:
    """Addresses come from the environment alone, so no file can send the token elsewhere."""
    server = server_url()
    usual = "https://api.github.com" if server == "https://github.com" else f"{server}/api/v3"
    api_url = (os.environ.get("GITHUB_API_URL") or usual).rstrip("/")
    return Site(repository, server, api_url, token())


def site_of(root: Path) -> Site:
    """The GitHub repository that the clone at `root` belongs to."""
    if repository := os.environ.get("GITHUB_REPOSITORY"):
        return site_named(repository)
    try:
        origin = git(root, "config", "--get", "remote.origin.url")
    except GitError as error:
        raise PrerequisiteError(
            f"{root} has no git remote named origin. Push the repository to GitHub first, or run "
            "with --exploratory, which backs no claim."
        ) from error
    host = urlsplit(server_url()).hostname
    if not (match := _REMOTE.fullmatch(origin)) or match["host"].lower() != host:
        raise PrerequisiteError(
            f"The origin of {root} is not a repository on {host}. Set GITHUB_SERVER_URL for "
            "GitHub Enterprise Server, or GITHUB_REPOSITORY=OWNER/NAME for an SSH alias."
        )
    return site_named(match["name"])
