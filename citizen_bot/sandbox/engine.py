"""The Docker engine and its images."""

import shutil
import subprocess
import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import docker
import docker.errors
import requests
import urllib3

from citizen_bot.core.errors import CheckFailedError, PrerequisiteError

_CONNECT_SECONDS = 20
_LOG_LINES = 20
_CALL_SECONDS = 900  # Copying a large workspace is one call.


class EngineError(PrerequisiteError):
    """Docker refused a call, or did not answer."""


class GoneError(EngineError):
    """The container, image or path does not exist."""


class BuildError(CheckFailedError):
    """A Dockerfile did not build. The message is the end of the build's log."""


@contextmanager
def calling(action: str) -> Iterator[None]:
    """Turns the client's many exceptions into ours."""
    try:
        yield
    except docker.errors.APIError as error:
        kind = GoneError if error.status_code == 404 else EngineError
        raise kind(f"Docker could not {action}: {error.explanation}") from error
    except (
        docker.errors.DockerException,
        requests.RequestException,
        urllib3.exceptions.HTTPError,
    ) as error:
        raise EngineError(f"Docker could not {action}: {error}") from error


class LocalImage(NamedTuple):
    id: str
    digests: tuple[str, ...]  # Those that registries know it by.
    workdir: str
    env: tuple[str, ...]  # NAME=value
    user: str  # As its USER line gives it. Empty for root.
    entrypoint: tuple[str, ...]


class Engine:
    def __init__(self, api: docker.APIClient) -> None:
        self.api = api

    @cached_property
    def info(self) -> dict[str, Any]:
        with calling("describe itself"):
            return dict(self.api.info())

    def find(self, name: str) -> LocalImage | None:
        try:
            with calling(f"look up the image {name}"):
                found = self.api.inspect_image(name)  # type: ignore[no-untyped-call]
        except GoneError:
            return None
        config = found.get("Config") or {}
        return LocalImage(
            found["Id"],
            tuple(known.partition("@")[2] for known in found.get("RepoDigests") or ()),
            config.get("WorkingDir") or "",
            tuple(config.get("Env") or ()),
            config.get("User") or "",
            tuple(config.get("Entrypoint") or ()),
        )

    def obtain(self, name: str) -> LocalImage:
        """The image, pulled if the engine does not have it yet."""
        if image := self.find(name):
            return image
        try:
            with calling(f"pull the image {name}"):
                last = deque(self.api.pull(name, stream=True, decode=True), maxlen=1)
            if image := self.find(name):
                return image
            raise EngineError(f"Docker could not pull the image {name}: {last[0].get('error')}")
        except EngineError as error:
            raise EngineError(f"{error}. Check its name, or build or load it here.") from error

    def image_digest(self, name: str) -> str:
        """What a plan pins: the registry's digest, or the ID of an image that was built here."""
        image = self.obtain(name)
        return image.digests[0] if image.digests else image.id

    def pinned(self, name: str, digest: str) -> LocalImage:
        """The image with this digest, wherever its name points by now."""
        named = self.find(name)
        if named and digest in (named.id, *named.digests):
            return named
        if by_id := self.find(digest):
            return by_id
        if named and not named.digests:
            raise CheckFailedError(
                f"The plan pins the image {name} at {digest}, but here it is {named.id}. "
                "Load the pinned image, or run `citizen-bot plan pin` before the plan is merged."
            )
        return self.obtain(f"{name.partition('@')[0]}@{digest}")

    def build(self, context: Path, tag: str, timeout: float) -> LocalImage:
        """Builds a folder's Dockerfile, with BuildKit where buildx is installed.

        Raises:
            BuildError: The build failed or took longer than `timeout` seconds.
        """
        if self._buildx:
            _build_with_buildx(self._buildx, context, tag, timeout)
        else:
            self._build_classic(context, tag, timeout)
        return self.obtain(tag)

    @cached_property
    def _buildx(self) -> list[str] | None:
        for command in (["docker", "buildx"], ["docker-buildx"]):
            if shutil.which(command[0]):
                tried = subprocess.run([*command, "version"], capture_output=True, check=False)
                if tried.returncode == 0:
                    return command
        return None

    def _build_classic(self, context: Path, tag: str, timeout: float) -> None:
        log: deque[str] = deque(maxlen=_LOG_LINES)
        deadline = time.monotonic() + timeout
        try:
            with calling("build the image"):
                steps = self.api.build(
                    str(context),
                    tag=tag,
                    forcerm=True,
                    rm=True,
                    decode=True,
                    timeout=int(timeout) + 1,
                    use_config_proxy=False,  # By default the host's proxy settings are copied in.
                )
                for step in steps:
                    log.append(step.get("stream", ""))
                    late = time.monotonic() > deadline and f"It took over {timeout:g} s"
                    if problem := step.get("error") or late:
                        raise BuildError(f"{''.join(log)}{problem}")
        except EngineError as error:  # Such as a line that this builder cannot parse.
            raise BuildError(f"{error.message} (buildx, for BuildKit, is not installed)") from error

    def load(self, tag: str, tar: Iterable[bytes], changes: list[str]) -> None:
        """Makes an image of one layer from a tar of its files."""
        repository, _, version = tag.rpartition(":")
        with calling(f"import the image {tag}"):
            answer = self.api.import_image_from_data(tar, repository, version, changes)
        if not self.find(tag):
            raise EngineError(f"Docker could not import the image {tag}: {answer}")


def _build_with_buildx(buildx: list[str], context: Path, tag: str, timeout: float) -> None:
    # Attestations hold a timestamp, so each build would give another image ID.
    options = ["--load", "--progress=plain", "--provenance=false", "--tag", tag]
    try:
        built = subprocess.run(
            [*buildx, "build", *options, str(context)],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=timeout,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise BuildError(f"It took over {timeout:g} s") from None
    if built.returncode:
        raise BuildError(
            "\n".join(built.stderr.decode(errors="replace").splitlines()[-_LOG_LINES:])
        )


def connect() -> Engine:
    try:
        api = docker.from_env(timeout=_CONNECT_SECONDS, max_pool_size=64).api
    except (docker.errors.DockerException, OSError) as error:
        denied = "PermissionError" in str(error)
        raise PrerequisiteError(
            "This user may not use Docker. Add it to the docker group, or use rootless Docker."
            if denied
            else "No Docker engine answers. Install or start Docker, or set DOCKER_HOST."
        ) from error
    api.timeout = _CALL_SECONDS
    api.trust_env = False  # No proxy stands between us and the engine, and looking for one is slow.
    return Engine(api)
