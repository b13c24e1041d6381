"""Making git's fetch requests independent of the client that sends them.

A client names its version, and lists the commits that it has so that the server can leave them
out. Both may differ between the audit and a trial. So the proxy tells the client that it knows
none of those commits, and asks the origin for a pack that assumes none. The format is in git's
gitprotocol-pack and gitprotocol-v2 manuals.
"""

import re

REQUEST_TYPE = "application/x-git-upload-pack-request"
RESULT_TYPE = "application/x-git-upload-pack-result"

_MAX_LINES = 200_000
_LENGTH = re.compile(rb"[0-9a-fA-F]{4}")
_CLIENT_DETAIL = re.compile(rb"(?:^| )(?:agent=\S*|session-id=\S*|no-progress)")
_FLUSH = b"0000"


def without_haves(body: bytes) -> bytes:
    """Return a fetch's last request without the client's commits, and any other one unchanged."""
    packets = _packets(body)
    if b"done" not in map(_text, packets):
        return body
    return b"".join(packet for packet in packets if not _text(packet).startswith(b"have "))


def without_client_details(body: bytes) -> bytes:
    """Return the request's lines without those words that do not change the pack."""
    lines = (_CLIENT_DETAIL.sub(b"", _text(packet) or packet) for packet in _packets(body))
    return b"\n".join(filter(None, lines)) or body


def negotiation_reply(body: bytes) -> bytes | None:
    """Return "no commit in common" if the request only offers commits, and otherwise None."""
    lines = [_text(packet) for packet in _packets(body)]
    if b"done" in lines or not any(line.startswith(b"have ") for line in lines):
        return None
    if b"command=fetch" in lines:
        band = b"\x01" if b"sideband-all" in lines else b""
        return _packet(band + b"acknowledgments\n") + _packet(band + b"NAK\n") + _FLUSH
    # In the older protocol, each reply to a shallow fetch starts with a list from the origin.
    return None if any(line.startswith(b"deepen") for line in lines) else _packet(b"NAK\n")


def _packets(body: bytes) -> list[bytes]:
    """Each with its length in front. Empty if the body is not in git's format, or is too long."""
    packets: list[bytes] = []
    start = 0
    while start < len(body):
        length = _LENGTH.match(body, start)
        if not length or len(packets) == _MAX_LINES:
            return []
        end = start + max(int(length[0], 16), 4)  # Lengths below 4 are separators.
        if end > len(body):
            return []
        packets.append(body[start:end])
        start = end
    return packets


def _text(packet: bytes) -> bytes:
    return packet[4:].removesuffix(b"\n")


def _packet(text: bytes) -> bytes:
    return b"%04x%b" % (len(text) + 4, text)
