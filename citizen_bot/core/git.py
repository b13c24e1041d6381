"""Calling the git program."""

import logging
import os
import subprocess
import time
from collections.abc import Mapping
from pathlib import Path

from citizen_bot.core.errors import PrerequisiteError

_log = logging.getLogger(__name__)


class GitError(PrerequisiteError):
    """git exited with a failure."""


def git_bytes(
    repo: Path, *args: str, stdin: bytes = b"", env: Mapping[str, str] | None = None
) -> bytes:
    """Runs git in `repo` and returns its standard output.

    Raises GitError if git fails, and PrerequisiteError if it is not installed.
    """
    began = time.monotonic()
    try:
        done = subprocess.run(
            ["git", "-C", str(repo), *args],
            input=stdin,
            capture_output=True,
            env={**os.environ, "GIT_TERMINAL_PROMPT": "0", **(env or {})},
            check=False,
        )
    except FileNotFoundError as error:
        raise PrerequisiteError("git is not installed. Install it and try again.") from error
    # Never `env`, which carries the token. The log itself removes a login from an address.
    _log.debug(
        "git %s: exit %d in %.2f s", " ".join(args), done.returncode, time.monotonic() - began
    )
    if done.returncode:
        raise GitError(f"git {args[0]} failed: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout


def git(repo: Path, *args: str, stdin: bytes = b"", env: Mapping[str, str] | None = None) -> str:
    """Like `git_bytes`, but returns text with no white space around it."""
    return git_bytes(repo, *args, stdin=stdin, env=env).decode(errors="replace").strip()
