"""The members of an Inspect `.eval` file: a ZIP whose Zstandard members `zipfile` cannot read."""

import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import zstandard

from citizen_bot.core.errors import InputError
from citizen_bot.core.files import MIB

MAX_MEMBER_BYTES = 256 * MIB
_ZSTANDARD = 93
_LOCAL_HEADER = struct.Struct("<26xHH")  # It ends with the lengths of the name and the extra field.
_FAULTS = (zipfile.BadZipFile, zstandard.ZstdError, zlib.error, struct.error, EOFError)


class Archive:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._zip = zipfile.ZipFile(file)
        self.names = list(dict.fromkeys(self._zip.namelist()))

    def read(self, name: str) -> bytes:
        member = self._zip.getinfo(name)
        if max(member.file_size, member.compress_size) > MAX_MEMBER_BYTES:
            raise zipfile.BadZipFile(f"{name} is over the limit of {MAX_MEMBER_BYTES // MIB} MiB")
        if member.compress_type != _ZSTANDARD:
            with self._zip.open(member) as content:
                return content.read(member.file_size)
        self._file.seek(member.header_offset)
        self._file.seek(sum(_LOCAL_HEADER.unpack(self._file.read(_LOCAL_HEADER.size))), 1)
        packed = self._file.read(member.compress_size)
        reader = zstandard.ZstdDecompressor().stream_reader(packed, read_across_frames=True)
        if zlib.crc32(data := reader.read(member.file_size)) != member.CRC:
            raise zipfile.BadZipFile(f"{name} is damaged")
        return data


@contextmanager
def open_archive(path: Path) -> Iterator[Archive]:
    try:
        with path.open("rb") as file:
            yield Archive(file)
    except (*_FAULTS, OSError, KeyError, ValueError, RuntimeError) as error:
        raise InputError(
            f"{path}: not a readable Inspect log ({error}). Give the file as Inspect wrote it."
        ) from error
