"""The bodies of recorded downloads, kept in the cache under their digests."""

import hashlib
import tempfile
from collections.abc import AsyncIterable
from pathlib import Path

from citizen_bot.core.files import cache_dir
from citizen_bot.core.hashing import file_digest


class BodyStore:
    """Several processes may share the folder: a body appears in it whole or not at all."""

    def __init__(self) -> None:
        self.folder = cache_dir() / "downloads" / "bodies"
        self._checked: dict[str, tuple[int, ...]] = {}

    def path(self, digest: str) -> Path:
        """Return where the body with this digest is kept."""
        return self.folder / digest.removeprefix("sha256:")

    def has(self, digest: str, size: int) -> bool:
        """Return whether a file of the right size is there, without reading it."""
        try:
            return self.path(digest).stat().st_size == size
        except OSError:
            return False

    def is_checked(self, digest: str) -> bool:
        """Return whether `check` has passed the body, and the file has not changed since."""
        try:
            return self._checked.get(digest) == _identity(self.path(digest))
        except OSError:
            return False

    def check(self, digest: str) -> bool:
        """Return whether the body matches its digest. One that does not is deleted."""
        path = self.path(digest)
        try:
            identity = _identity(path)
            if file_digest(path) == digest:
                self._checked[digest] = identity
                return True
            path.unlink()
        except OSError:
            pass
        return False

    async def add(self, chunks: AsyncIterable[bytes]) -> tuple[str, int]:
        """Store a body, and return its digest and size. Raises OSError if the disk refuses it."""
        self.folder.mkdir(parents=True, exist_ok=True)
        hashed = hashlib.sha256()
        descriptor, name = tempfile.mkstemp(dir=self.folder, suffix=".partial")
        partial = Path(name)
        try:
            with open(descriptor, "wb") as file:  # noqa: PTH123
                async for chunk in chunks:
                    hashed.update(chunk)
                    file.write(chunk)
                size = file.tell()
            digest = f"sha256:{hashed.hexdigest()}"
            partial.replace(self.path(digest))
        finally:
            partial.unlink(missing_ok=True)
        return digest, size


def _identity(path: Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_ino, status.st_size, status.st_ctime_ns
