"""Every file of an image. Read once, and kept by the image's ID, which fixes its content."""

import hashlib
import posixpath
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import IO

from citizen_bot.core.files import MIB, cache_dir, write_atomically
from citizen_bot.core.hashing import digest, file_digest
from citizen_bot.core.model import Model
from citizen_bot.sandbox import accounts, archive
from citizen_bot.sandbox.archive import Member
from citizen_bot.sandbox.containers import ContainerManager, ContainerSpec
from citizen_bot.sandbox.history import Histories, Repository

_KEPT_SECONDS = 30 * 24 * 3600
_MAX_LINKS = 40


class Survey(Model):
    folders: frozenset[str]
    files: dict[str, str]  # Digests by path.
    links: dict[str, str]
    modes: dict[str, int]  # Of the files that are not 644 and the folders that are not 755.
    repositories: tuple[Repository, ...]
    accounts: dict[str, str]  # The text of the account files. One that is absent is empty.

    def under(self, *tops: str) -> list[str]:
        """The files and links at or below these paths."""
        below = tuple(f"{top}/" for top in tops)
        return [p for p in (*self.files, *self.links) if p in tops or p.startswith(below)]

    def real(self, path: str) -> str:
        """Where a path leads once the image's links are followed."""
        for _ in range(_MAX_LINKS):
            steps = [*reversed(archive.parents(path)), path]
            if not (link := next((step for step in steps if step in self.links), None)):
                break
            target = posixpath.join(posixpath.dirname(link), self.links[link])
            path = posixpath.normpath(target + path.removeprefix(link))
        return path


def survey(containers: ContainerManager, image_id: str) -> Survey:
    kept = cache_dir() / "surveys" / f"{image_id.removeprefix('sha256:')}.json"
    with suppress(OSError, ValueError):
        return Survey.model_validate_json(kept.read_bytes())
    with containers.create(ContainerSpec(image_id)) as container:
        found = survey_of(container.export())
    write_atomically(kept, found.model_dump_json().encode())
    for other in kept.parent.iterdir():
        with suppress(OSError):
            if other.stat().st_mtime < time.time() - _KEPT_SECONDS:
                other.unlink()
    return found


def survey_of(members: Iterable[Member]) -> Survey:
    folders, files, links = set(), dict[str, str](), {}
    modes: dict[str, int] = {}
    histories, texts = Histories(), dict.fromkeys(accounts.FILES, "")
    for info, content in members:
        path = printable(info.name)
        if not info.issym() and info.mode & 0o7777 != (0o755 if info.isdir() else 0o644):
            modes[path] = info.mode & 0o7777
        if info.isdir():
            folders.add(path)
        elif info.issym():
            links[path] = printable(info.linkname)
        elif info.islnk():
            files[path] = files.get(printable(info.linkname), "")
        elif content and path in texts and info.size <= MIB:
            data = content.read()
            files[path], texts[path] = digest(data), data.decode(errors="replace")
        elif content:
            copy = histories.keep(path, content)
            files[path] = file_digest(copy) if copy else content_digest(content)
    # One that is there and was not read, such as a link, must never be replaced.
    known = {p: text for p, text in texts.items() if text or not (p in files or p in links)}
    return Survey(
        folders=frozenset(folders),
        files=files,
        links=links,
        modes=modes,
        repositories=histories.read(),
        accounts={} if "/etc" in links else known,
    )


def content_digest(content: IO[bytes]) -> str:
    hashed = hashlib.sha256()
    for chunk in archive.chunks(content):
        hashed.update(chunk)
    return f"sha256:{hashed.hexdigest()}"


def printable(path: str) -> str:
    """A path as JSON can hold it: bytes that are not UTF-8 become question marks."""
    return path.encode(errors="replace").decode()
