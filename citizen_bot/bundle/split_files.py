"""Files too large for GitHub are split into NAME, NAME.1, NAME.2, to be read end to end."""

from collections.abc import Iterable, Iterator
from itertools import count, takewhile
from pathlib import Path

from citizen_bot.core.errors import InputError
from citizen_bot.core.files import MIB

PART_BYTES = 40 * MIB  # GitHub warns at 50 MiB and refuses 100.


def _part(path: Path, number: int) -> Path:
    return Path(f"{path}.{number}") if number else path


def read_split_file(path: Path) -> Iterator[bytes]:
    """Yields the bytes of a file and of its further parts, at most a MiB at a time."""
    for number in count():
        with _part(path, number).open("rb", buffering=0) as file:
            while chunk := file.read(MIB):
                yield chunk
            if file.tell() != PART_BYTES or not _part(path, number + 1).exists():
                return


def read_whole(path: Path, limit: int) -> bytes:
    """Returns the bytes of all the file's parts. Raises InputError if they pass `limit`."""
    size = 0
    for piece in takewhile(Path.exists, (_part(path, number) for number in count())):
        if (size := size + piece.stat().st_size) > limit:
            raise InputError(f"{path.name}: it is larger than the limit of {limit // MIB} MiB.")
    return b"".join(read_split_file(path))


def write_split_file(path: Path, chunks: Iterable[bytes]) -> None:
    """Writes a new file, in parts of at most PART_BYTES. Raises FileExistsError if it exists."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch(exist_ok=False)
    written = 0
    for chunk in chunks:
        rest = memoryview(chunk)
        while rest:
            number, used = divmod(written, PART_BYTES)
            with _part(path, number).open("ab") as file:
                size = file.write(rest[: PART_BYTES - used])
            written, rest = written + size, rest[size:]
