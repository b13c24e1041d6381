"""Fetching a download from its origin. Only the audit does this."""

import asyncio
import logging
import re
import socket
import ssl
from collections.abc import AsyncIterator, Callable, Mapping
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

import aiohttp
from aiohttp.abc import ResolveResult
from yarl import URL

from citizen_bot.gateway.downloads.hosts import PrivateHosts, RefusedError, as_address
from citizen_bot.gateway.downloads.recording import Answer, shown_address
from citizen_bot.gateway.downloads.request import CONNECTION_HEADERS, Request
from citizen_bot.gateway.downloads.store import BodyStore

RETRY_SECONDS = (0.5, 2.0, 6.0)
MAX_HEADER_BYTES = 32 << 10
_MAX_RETRY_AFTER = 30
_TIMEOUT = aiohttp.ClientTimeout(total=3600, sock_connect=20, sock_read=120)
# Cookies and forwarding headers can identify the runner. The proxy sets the others itself.
_NOT_RECORDED = re.compile(
    f"{CONNECTION_HEADERS}|set-cookie2?|authorization|via|forwarded|x-forwarded-.*|alt-svc"
    "|date|age|expires|pragma|cache-control|accept-ranges|content-length"
)

log = logging.getLogger(__name__)


class PassingFaultError(RefusedError):
    """The origin, or the way to it, failed. Asking again may work."""

    def __init__(self, reason: str, retry_after: str = "") -> None:
        super().__init__(reason)
        is_seconds = re.fullmatch(r"[0-9]{1,9}", retry_after)
        self.wait_seconds = min(int(retry_after), _MAX_RETRY_AFTER) if is_seconds else 0


class _PublicResolver(aiohttp.ThreadedResolver):
    """aiohttp connects to the very addresses that were checked, with no second lookup."""

    def __init__(self, private: PrivateHosts) -> None:
        super().__init__()
        self._private = private

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_UNSPEC
    ) -> list[ResolveResult]:
        results = await super().resolve(host, port, family)
        self._private.check(host, (result["host"] for result in results))
        return results


class Fetcher:
    """Uses the runner's proxy and certificates, and none of its logins for any origin."""

    def __init__(self, environ: Mapping[str, str], store: BodyStore) -> None:
        self._environ, self._store = environ, store
        self._private = PrivateHosts(environ)
        self._clients: dict[bool, aiohttp.ClientSession] = {}

    async def fetch(self, request: Request, check_size: Callable[[int], None]) -> Answer:
        """Return the origin's answer, with its body stored. Redirects are not followed.

        `check_size` is given the body's size so far. Raises RefusedError if there is no answer.
        """
        for seconds in RETRY_SECONDS:
            try:
                return await self._try(request, check_size)
            except PassingFaultError as fault:
                log.debug("Trying %s again: %s", shown_address(request.key.url), fault)
                await asyncio.sleep(max(seconds, fault.wait_seconds))
        return await self._try(request, check_size)

    async def close(self) -> None:
        """Close the connections to the origins."""
        for client in self._clients.values():
            await client.close()

    async def _try(self, request: Request, check_size: Callable[[int], None]) -> Answer:
        url = URL(request.key.url, encoded=True)
        proxy = self._proxy_for(url)
        if as_address(request.host):
            self._private.check(request.host, [request.host])
        elif proxy:
            await self._check_before_proxy(request.host)
        try:
            async with self._client(is_direct=proxy is None).request(
                request.key.method,
                url,
                headers=request.headers,
                data=request.body or None,
                proxy=proxy,
                allow_redirects=False,
            ) as response:
                _check_status(response.status, response.headers)
                digest, size = await self._store.add(_chunks(response, check_size))
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise _explain(error) from error
        headers = tuple(
            (name, value)
            for name, value in response.headers.items()
            if value.isprintable() and _is_recorded(name.lower(), request.key.method)
        )
        return Answer(
            request=request.key, status=response.status, headers=headers, digest=digest, size=size
        )

    async def _check_before_proxy(self, host: str) -> None:
        """The runner's proxy resolves the name itself, so this is all that can be known here."""
        if self._private.lists(host):
            return
        try:
            await _PublicResolver(self._private).resolve(host)
        except OSError:  # Many networks with a proxy resolve no outside names.
            self._private.check_name(host)

    def _proxy_for(self, url: URL) -> URL | None:
        name = f"{url.scheme}_proxy"
        proxy = self._setting(name)
        exceptions = {"no": self._setting("no_proxy")}
        if not proxy or proxy_bypass_environment(f"{url.host}:{url.port}", exceptions):
            return None
        try:
            address = URL(proxy if "://" in proxy else f"http://{proxy}")
        except ValueError:
            address = URL()
        if address.scheme not in ("http", "https") or not address.host:
            raise RefusedError(f"the runner's {name.upper()} is not an http or https address")
        return address

    def _setting(self, name: str) -> str:
        return self._environ.get(name, self._environ.get(name.upper(), "")).strip()

    def _client(self, is_direct: bool) -> aiohttp.ClientSession:
        if is_direct not in self._clients:
            # The runner's own proxy may well have a private address.
            resolver = _PublicResolver(self._private) if is_direct else aiohttp.ThreadedResolver()
            self._clients[is_direct] = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(
                    ssl=self._trusted(), resolver=resolver, limit=64, keepalive_timeout=4
                ),
                timeout=_TIMEOUT,
                trust_env=False,  # It would send the logins in the runner's netrc.
                cookie_jar=aiohttp.DummyCookieJar(),
                auto_decompress=False,
                skip_auto_headers=("User-Agent", "Content-Type"),
                max_field_size=MAX_HEADER_BYTES,
            )
        return self._clients[is_direct]

    def _trusted(self) -> ssl.SSLContext:
        file, folder = (self._environ.get(f"SSL_CERT_{kind}") or None for kind in ("FILE", "DIR"))
        try:
            return ssl.create_default_context(cafile=file, capath=folder)
        except OSError as error:
            reason = "the runner's SSL_CERT_FILE does not name a file of PEM certificates"
            raise RefusedError(reason) from error


def _is_recorded(header: str, method: str) -> bool:
    return (method, header) == ("HEAD", "content-length") or not _NOT_RECORDED.fullmatch(header)


def _check_status(status: int, headers: Mapping[str, str], who: str = "the server") -> None:
    """Raises for a status that describes the moment or the runner, and not the address."""
    retry_after = headers.get("Retry-After", "")
    is_limited = status == 403 and (retry_after or headers.get("X-RateLimit-Remaining") == "0")
    if status >= 500 or status in (408, 429) or is_limited:
        raise PassingFaultError(f"{who} answered {status}", retry_after)
    if status == 407:
        raise RefusedError(
            "the runner's proxy wants a login. Give it in HTTPS_PROXY and HTTP_PROXY"
        )
    if status < 200 or status in (206, 304):
        raise RefusedError(f"{who} answered {status} to a request for the whole file")


async def _chunks(
    response: aiohttp.ClientResponse, check_size: Callable[[int], None]
) -> AsyncIterator[bytes]:
    if response.method != "HEAD":
        check_size(response.content_length or 0)
    size = 0
    async for chunk in response.content.iter_any():
        size += len(chunk)
        check_size(size)
        yield chunk


def _explain(error: Exception) -> RefusedError:
    """In our own words, since aiohttp's errors can quote the password of the runner's proxy."""
    if isinstance(error, aiohttp.ClientHttpProxyError):
        _check_status(error.status, error.headers or {}, "the runner's proxy")
        return RefusedError(f"the runner's proxy answered {error.status}")
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return RefusedError("its certificate is not trusted. Check the runner's SSL_CERT_FILE")
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        kind = PassingFaultError if error.errno == socket.EAI_AGAIN else RefusedError
        return kind(f"the name {error.host} does not resolve")
    if isinstance(error, aiohttp.ClientProxyConnectionError):
        return PassingFaultError("the runner's proxy cannot be reached")
    if isinstance(error, aiohttp.ClientError | TimeoutError | ConnectionError):
        return PassingFaultError(f"the connection failed ({type(error).__name__})")
    if isinstance(error, OSError):
        return RefusedError(f"the runner's cache cannot store it ({error.strerror})")
    return RefusedError("the request is not valid HTTP")
