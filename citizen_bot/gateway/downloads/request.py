"""A client's request, reduced to what decides its answer."""

import re
from collections.abc import Iterable
from typing import NamedTuple
from urllib.parse import urlsplit

from citizen_bot.core.hashing import canonical_digest, digest
from citizen_bot.gateway.downloads import git_fetch
from citizen_bot.gateway.downloads.hosts import RefusedError, host_name
from citizen_bot.gateway.downloads.recording import RequestKey

_PORTS = {"http": 80, "https": 443}
_METHODS = ("GET", "HEAD", "POST")
_KEYED_HEADERS = ("authorization", "git-protocol")
# These describe one connection, in a request or in a response.
CONNECTION_HEADERS = "connection|keep-alive|proxy-.*|te|trailer|transfer-encoding|upgrade"
# Without ranges, conditions and encodings, the answer suits a client with any cache.
_NOT_FORWARDED = re.compile(
    f"{CONNECTION_HEADERS}|http2-settings|host|expect|content-length|content-encoding"
    "|range|if-.*|accept-encoding"
)


class Request(NamedTuple):
    """What the origin is asked if the answer is to be recorded."""

    key: RequestKey
    host: str
    headers: dict[str, str]
    body: bytes


def read_request(method: str, url: str, headers: Iterable[tuple[str, str]], body: bytes) -> Request:
    """Return the request with its key. Raises RefusedError for one that is not a download."""
    if method not in _METHODS:
        raise RefusedError(f"only {', '.join(_METHODS)} requests are recorded")
    host, url = _normal_address(url)
    named = ((name.lower(), value) for name, value in headers)
    kept = {name: value for name, value in named if not _NOT_FORWARDED.fullmatch(name)}
    keyed_body = body
    if kept.get("content-type") == git_fetch.REQUEST_TYPE:
        body = git_fetch.without_haves(body)
        keyed_body = git_fetch.without_client_details(body)
    keyed_headers = [ascii(kept.get(name)) for name in _KEYED_HEADERS]
    key = RequestKey(
        method=method,
        url=url,
        accept=re.sub(r"[^!-~]", "", kept.get("accept", "")).lower() or "*/*",
        variant=canonical_digest([*keyed_headers, digest(keyed_body)]),
    )
    return Request(key, host, kept | {"accept-encoding": "identity"}, body)


def _normal_address(url: str) -> tuple[str, str]:
    """The host, and the address in the one spelling under which it is recorded."""
    try:
        parts = urlsplit(url)
        port = parts.port
    except ValueError as error:
        raise RefusedError("the address is not valid") from error
    if parts.scheme not in _PORTS or not re.fullmatch(r"[!-~]+", url):
        raise RefusedError("the address is not a valid http or https address")
    host = host_name(parts.hostname or "")
    authority = f"[{host}]" if ":" in host else host
    if port not in (None, _PORTS[parts.scheme]):
        authority += f":{port}"
    return host, parts._replace(netloc=authority, path=parts.path or "/", fragment="").geturl()
