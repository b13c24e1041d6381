"""Which hosts a task may download from. Nothing here opens a connection or resolves a name."""

import re
from collections.abc import Iterable, Mapping
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

PRIVATE_HOSTS = "CITIZEN_BOT_PRIVATE_HOSTS"

_NAME = re.compile(r"(?:[a-z0-9_-]{1,63}\.)*[a-z0-9_-]{1,63}")
_MAX_NAME = 253
# Resolvers read names such as 127.1 and 0x7f000001 as addresses.
_NUMBER = re.compile(r"[0-9]+|0x[0-9a-f]*")
_LOCAL_NAME = re.compile(
    r"[^.]*|.*\.(?:localhost|localdomain|local|internal|intranet|private|corp|home|lan|arpa|svc)"
)
_GLOBAL_IPV6 = ip_network("2000::/3")
_NAT64 = ip_network("64:ff9b::/96")
_NEVER_PUBLIC = (
    ip_network("168.63.129.16/32"),  # Azure's services for its own virtual machines.
    ip_network("192.0.0.0/24"),  # This and the next two are global to some versions of Python.
    ip_network("2001::/23"),
    ip_network("2002::/16"),
)


class RefusedError(Exception):
    """A request gets no answer. The message says why, and never holds a credential."""


def host_name(text: str) -> str:
    """Return a host's name or IP address in its usual spelling. Raises RefusedError if invalid."""
    if address := as_address(text):
        return str(address)
    name = text.lower().removesuffix(".")
    is_valid = len(name) <= _MAX_NAME and _NAME.fullmatch(name)
    if not is_valid or _NUMBER.fullmatch(name.rpartition(".")[2]):
        raise RefusedError("the host is neither a valid name nor an IP address in its usual form")
    return name


def as_address(host: str) -> IPv4Address | IPv6Address | None:
    """Return the IP address that `host` spells, without its zone, or None for a name."""
    try:
        return ip_address(host.partition("%")[0] if ":" in host else host)
    except ValueError:
        return None


def is_public(address: IPv4Address | IPv6Address) -> bool:
    """Return whether the address is one of the open internet's, in any of its IPv6 forms."""
    if isinstance(address, IPv6Address):
        if address.ipv4_mapped is not None or address in _NAT64:
            return is_public(IPv4Address(address.packed[-4:]))
        if address not in _GLOBAL_IPV6:
            return False
    is_special = address.is_multicast or any(address in network for network in _NEVER_PUBLIC)
    return address.is_global and not is_special


def matches(host: str, patterns: Iterable[str]) -> bool:
    """Return whether a pattern covers the host.

    A pattern is a name, `*.name` for every name below it, an IP address, a CIDR range, or `*`.
    """
    return any(_matches(host, pattern.strip().lower().removesuffix(".")) for pattern in patterns)


def _matches(host: str, pattern: str) -> bool:
    if pattern == "*":
        return True
    if address := as_address(host):
        try:
            return address in ip_network(pattern.strip("[]"), strict=False)
        except ValueError:
            return False
    return host.endswith(pattern[1:]) if pattern.startswith("*.") else host == pattern


class PrivateHosts:
    """The hosts with no public address that the runner lets tasks download from."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        self._patterns = environ.get(PRIVATE_HOSTS, "").replace(",", " ").split()

    def lists(self, host: str) -> bool:
        """Return whether the host may be reached, whatever its addresses are."""
        return matches(host, self._patterns)

    def check(self, host: str, addresses: Iterable[str]) -> None:
        """Raise RefusedError unless the host is listed, or each address is public or listed."""
        for text in addresses:
            address = as_address(text)
            if not (self.lists(host) or self.lists(text) or (address and is_public(address))):
                raise _not_public(host, "has an address that is not public")

    def check_name(self, host: str) -> None:
        """Raise RefusedError for an unlisted name of a kind that only local networks have."""
        if _LOCAL_NAME.fullmatch(host) and not self.lists(host):
            raise _not_public(host, "is not a public name")


def _not_public(host: str, fault: str) -> RefusedError:
    return RefusedError(f"{host} {fault}. To allow it, add it to {PRIVATE_HOSTS} on the runner")
