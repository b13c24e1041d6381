"""The Docker engine, and two images that need no registry. Both are made once and kept by tag."""

import fcntl
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from citizen_bot.core.errors import PrerequisiteError
from citizen_bot.sandbox import archive
from citizen_bot.sandbox.engine import connect
from citizen_bot.sandbox.local_image import python_image

AGENT_IMAGE = "citizen-bot-test-debian:1"
_LEFT_OUT = ("./dev/*", "./usr/share/doc", "./usr/share/locale", "./usr/share/man", "./var/cache/*")
_LEFT_OUT += ("./var/lib/apt/lists/*", "./etc/resolv.conf", "./etc/hostname")


@pytest.fixture(scope="session")
def engine():
    try:
        return connect()
    except PrerequisiteError as error:
        pytest.skip(str(error))


@pytest.fixture(scope="session")
def small_image(engine):
    """python3, bash, sh and a few tools."""
    return python_image(engine)


@pytest.fixture(scope="session")
def agent_image(engine):
    return debian_image(engine)


def debian_image(engine):
    """Debian with bash, git and python3: enough for the real agent CLIs."""
    with (Path(tempfile.gettempdir()) / "citizen-bot-test-debian.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not engine.find(AGENT_IMAGE):
            if not shutil.which("debootstrap") or os.geteuid():
                pytest.skip("making the Debian image needs debootstrap and root")
            with tempfile.TemporaryDirectory() as tree:
                options = ["--variant=minbase", "--include=git,python3"]
                subprocess.run(["debootstrap", *options, "bookworm", tree], check=True)
                load_tree(engine, tree)
    return AGENT_IMAGE


def load_tree(engine, tree):
    tar = ["tar", "-C", tree, *(f"--exclude={path}" for path in _LEFT_OUT), "-c", "."]
    with subprocess.Popen(tar, stdout=subprocess.PIPE) as packing:
        path = "ENV PATH=/usr/local/bin:/usr/bin:/bin"
        engine.load(AGENT_IMAGE, archive.chunks(packing.stdout), [path])
