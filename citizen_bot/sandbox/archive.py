"""Tar streams, the form in which files enter and leave containers.

Members are written with no end marker, so that archives join by concatenation.
"""

import io
import os
import stat
import tarfile
from collections.abc import Iterable, Iterator
from copy import copy as duplicate
from pathlib import Path
from typing import IO, TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

END = bytes(2 * tarfile.BLOCKSIZE)
_CHUNK = 1 << 18
EPOCH = 946684800  # A fixed time, so that equal files give equal archives.


class Member(NamedTuple):
    info: tarfile.TarInfo  # Its name is an absolute path.
    content: IO[bytes] | None = None


def _header(path: str, kind: bytes, mode: int, owner: int) -> tarfile.TarInfo:
    info = tarfile.TarInfo(path)
    info.type, info.mode, info.mtime, info.uid, info.gid = kind, mode, EPOCH, owner, owner
    return info


def folder(path: str, owner: int = 0, mode: int = 0o755) -> Member:
    return Member(_header(path, tarfile.DIRTYPE, mode, owner))


def file(path: str, data: bytes, owner: int = 0, mode: int = 0o644) -> Member:
    info = _header(path, tarfile.REGTYPE, mode, owner)
    info.size = len(data)
    return Member(info, io.BytesIO(data))


def link(path: str, target: str, owner: int = 0) -> Member:
    info = _header(path, tarfile.SYMTYPE, 0o777, owner)
    info.linkname = target
    return Member(info)


def copy(source: Path, path: str, owner: int = 0) -> Iterator[Member]:
    """One file or link of this machine, with nothing of its owner or time."""
    if source.is_symlink():
        yield link(path, str(source.readlink()), owner)
        return
    with source.open("rb") as content:
        status = os.fstat(content.fileno())
        mode = 0o755 if status.st_mode & stat.S_IXUSR else 0o644
        info = _header(path, tarfile.REGTYPE, mode, owner)
        info.size = status.st_size
        yield Member(info, content)


def owned(members: Iterable[Member], uid: int, gid: int) -> Iterator[Member]:
    """The same files, as that user's own."""
    for member in members:
        member.info.uid, member.info.gid = uid, gid
        member.info.uname = member.info.gname = ""
        yield member


def pack(members: Iterable[Member]) -> Iterator[bytes]:
    for info, content in members:
        relative = duplicate(info)
        relative.name = info.name.lstrip("/")
        if info.islnk():
            relative.linkname = info.linkname.lstrip("/")
        yield relative.tobuf(tarfile.PAX_FORMAT, "utf-8", "surrogateescape")
        if content:
            yield from chunks(content)
            yield bytes(-info.size % tarfile.BLOCKSIZE)


def unpack(stream: Iterable[bytes], parent: str = "/") -> Iterator[Member]:
    """Each member's content can be read only until the next member is asked for."""
    source = reader(stream)
    if not source.peek(1):
        return
    with tarfile.open(fileobj=source, mode="r|", bufsize=1 << 15, encoding="utf-8") as tar:
        while info := tar.next():
            content = tar.extractfile(info) if info.isreg() else None
            info.name = os.path.normpath(f"{parent.rstrip('/')}/{info.name}")
            if info.islnk():
                info.linkname = os.path.normpath(f"{parent.rstrip('/')}/{info.linkname}")
            info.pax_headers = {}  # They would override the new name and owner.
            yield Member(info, content)
            tar.members.clear()  # type: ignore[attr-defined]  # Or memory grows with the archive.


def reader(stream: Iterable[bytes]) -> io.BufferedReader:
    return io.BufferedReader(_Reader(stream), _CHUNK)


def chunks(content: IO[bytes]) -> Iterator[bytes]:
    while chunk := content.read(_CHUNK):
        yield chunk


def save(members: Iterable[Member], path: Path) -> Path:
    with path.open("wb") as saved:
        saved.writelines(pack(members))
    return path


def load(path: Path) -> Iterator[bytes]:
    with path.open("rb") as saved:
        yield from chunks(saved)


def members_of(path: Path) -> Iterator[Member]:
    """The members of an archive that `save` wrote."""
    return unpack(load(path))


def batched(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """A whole archive, in pieces that are worth a system call each."""
    buffer = bytearray()
    for piece in pieces:
        buffer += piece
        if len(buffer) >= _CHUNK:
            yield bytes(buffer)
            buffer.clear()
    yield bytes(buffer) + END


def within(path: str, *folders: str) -> bool:
    """Whether a normalised absolute path is one of these folders, or under one."""
    return any(path == top or path.startswith(f"{top.rstrip('/')}/") for top in folders)


def parents(path: str) -> list[str]:
    """The folders above an absolute path, nearest first, without the root."""
    above = []
    while path := path.rpartition("/")[0]:
        above.append(path)
    return above


class _Reader(io.RawIOBase):
    def __init__(self, stream: Iterable[bytes]) -> None:
        self._stream = filter(None, stream)
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "WriteableBuffer") -> int:
        self._rest = self._rest or memoryview(next(self._stream, b""))
        view = memoryview(buffer)
        size = min(len(view), len(self._rest))
        view[:size], self._rest = self._rest[:size], self._rest[size:]
        return size
