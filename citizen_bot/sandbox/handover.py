"""Handing an agent's files to the check: its work goes across, its say in the result does not."""

import posixpath
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from citizen_bot.core.errors import CitizenError
from citizen_bot.core.files import MIB
from citizen_bot.sandbox import archive, runner_files
from citizen_bot.sandbox.archive import Member, parents, within
from citizen_bot.sandbox.survey import content_digest

MAX_BYTES = 8 << 30
MAX_FILES = 1_000_000
_MAX_MIXED = 4 * MIB
_MAX_LINKS = 40
_SYSTEM = ("/bin", "/etc", "/lib", "/lib64", "/opt", "/sbin", "/usr")


class TooLargeError(CitizenError):
    """The agent left more than a check is given."""


class Start:
    """What must be known of a workspace's first state. Whole files are kept in `trusted`."""

    def __init__(
        self, members: Iterable[Member], trusted: Path, tests: Iterable[str], instruction: str
    ) -> None:
        self.trusted, self.instruction = trusted, instruction
        self.hidden = frozenset(filter(runner_files.TEST_NAME.fullmatch, tests))
        self.links: dict[str, str] = {}
        self.mixed: dict[str, bytes] = {}
        self.modules: set[str] = set()  # The project's own, though named like a runner or library.
        self.holders: set[str] = set()  # The folders above trusted files.
        kept = archive.unpack(archive.load(archive.save(filter(self._note, members), trusted)))
        self.digests = {info.name: content_digest(content) for info, content in kept if content}

    def guards(self, path: str) -> bool:
        return runner_files.steers(path) or not self.hidden.isdisjoint(path.split("/"))

    def _note(self, member: Member) -> bool:
        path, name = member.info.name, posixpath.basename(member.info.name)
        if runner_files.shadows(name, "", at_top=True):
            self.modules.add(path)
        if member.info.issym():
            self.links[path] = member.info.linkname
        if self.guards(path) and not member.info.islnk():
            self.holders.update(parents(path))
            return True
        if runner_files.is_mixed(path) and member.content:
            self.mixed[path] = member.content.read(_MAX_MIXED)
        return False


class Handover:
    """One agent's files. `roots` are the folders that go across, the workspace first."""

    def __init__(self, start: Start, roots: Sequence[str]) -> None:
        self._start, self._roots = start, roots
        self._dropped: set[str] = set()
        self._links: dict[str, str] = {}
        self.withheld: list[str] = []  # What did not go across as the agent left it.

    def carry(self, members: Iterable[Member]) -> Iterator[Member]:
        yield from (archive.folder(root) for root in self._roots)
        for member in archive.owned(_bounded(members)):
            info = member.info
            if not self._admits(member):
                self._dropped.add(info.name)
            elif info.issym():
                self._links[info.name] = info.linkname
            elif member.content and runner_files.is_mixed(info.name):
                yield self._mended(member, member.content.read())
            else:
                yield member
        yield from archive.unpack(archive.load(self._start.trusted))
        # Last, so that no file is written through one.
        for path, target in self._links.items():
            if self._start.links.get(path) == target or stays(path, self._links, self._roots):
                yield archive.link(path, target)
            else:
                self.withheld.append(path)

    def _admits(self, member: Member) -> bool:
        info, start = member.info, self._start
        above, name = posixpath.split(info.name)
        if start.guards(info.name):
            if member.content and content_digest(member.content) != start.digests.get(info.name):
                self.withheld.append(info.name)
            return False
        if above in self._dropped or name == "__pycache__":
            return False
        at_top = above == self._roots[0]
        refused = (
            info.isdev()
            or (info.islnk() and (info.linkname in self._dropped or info.linkname in self._links))
            or (not info.isdir() and (info.name in start.holders or info.name in self._roots))
            or (runner_files.is_mixed(info.name) and not self._can_mend(member))
            or (
                runner_files.shadows(name, start.instruction, at_top=at_top)
                and info.name not in start.modules
            )
        )
        if refused:
            self.withheld.append(info.name)
        return not refused

    def _can_mend(self, member: Member) -> bool:
        info = member.info
        unchanged_link = info.issym() and self._start.links.get(info.name) == info.linkname
        return unchanged_link or (info.isreg() and info.size <= _MAX_MIXED)

    def _mended(self, member: Member, theirs: bytes) -> Member:
        path = member.info.name
        ours = self._start.mixed.get(path, b"")
        if theirs != ours:
            theirs = runner_files.with_trusted_settings(posixpath.basename(path), theirs, ours)
        mended = archive.file(path, theirs, mode=member.info.mode)
        mended.info.mtime = member.info.mtime
        return mended


def stays(link: str, links: Mapping[str, str], roots: Collection[str]) -> bool:
    """Whether a link ends among the agent's files or the system's, and so not at a test's."""
    here, pending, followed = "/", link.split("/")[::-1], 0
    while pending:
        step = posixpath.normpath(posixpath.join(here, pending.pop()))
        if step in links:
            if (followed := followed + 1) > _MAX_LINKS:
                return False
            here = "/" if links[step].startswith("/") else here
            pending += links[step].split("/")[::-1]
        elif within(step, *roots) or any(within(root, step) for root in roots):
            here = step
        else:  # The image's own links are unknown here, so no way may lead back up.
            return within(step, *_SYSTEM) and ".." not in pending
    return within(here, *roots)


def _bounded(members: Iterable[Member]) -> Iterator[Member]:
    size = 0
    for count, member in enumerate(members, 1):
        size += member.info.size
        if size > MAX_BYTES or count > MAX_FILES:
            raise TooLargeError(f"the agent left over {MAX_BYTES >> 30} GiB or {MAX_FILES:,} files")
        yield member
