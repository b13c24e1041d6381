"""Calling the git program."""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

from citizen_bot.core.errors import PrerequisiteError


class GitError(PrerequisiteError):
    """git exited with a failure."""


def git_bytes(
    repo: Path, *args: str, stdin: bytes = b"", env: Mapping[str, str] | None = None
) -> bytes:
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
    if done.returncode:
        raise GitError(f"git {args[0]} failed: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout


def git(repo: Path, *args: str, stdin: bytes = b"", env: Mapping[str, str] | None = None) -> str:
    return git_bytes(repo, *args, stdin=stdin, env=env).decode(errors="replace").strip()
