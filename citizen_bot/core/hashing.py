"""SHA-256 digests of bytes, files and JSON values."""

import hashlib
import json
from pathlib import Path


def digest(data: bytes) -> str:
    """Returns the SHA-256 of the bytes, as sha256:HEX."""
    return "sha256:" + hashlib.sha256(data).hexdigest()


def file_digest(path: Path) -> str:
    """Returns the SHA-256 of the file, as sha256:HEX. Raises OSError if it cannot be read."""
    with path.open("rb") as file:
        return "sha256:" + hashlib.file_digest(file, "sha256").hexdigest()


def canonical_json(value: object) -> bytes:
    """Returns UTF-8 JSON with sorted keys and no spaces, so equal values give equal bytes."""
    text = json.dumps(
        value, sort_keys=True, separators=(",", ":"), ensure_ascii=False, allow_nan=False
    )
    return text.encode()


def canonical_digest(value: object) -> str:
    """Returns the digest of the value's canonical JSON."""
    return digest(canonical_json(value))
