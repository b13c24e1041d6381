"""How addresses are classed, matched, keyed and shown. Nothing here opens a connection."""

from ipaddress import IPv6Address, ip_address

import pytest
from hypothesis import given
from hypothesis import strategies as st

from citizen_bot.gateway.downloads import git_fetch
from citizen_bot.gateway.downloads.hosts import (
    PRIVATE_HOSTS,
    PrivateHosts,
    RefusedError,
    is_public,
    matches,
)
from citizen_bot.gateway.downloads.recording import shown_address
from citizen_bot.gateway.downloads.request import read_request

PUBLIC = ["93.184.215.14", "2606:2800:21f::1", "::ffff:93.184.215.14", "64:ff9b::93.184.215.14"]
NOT_PUBLIC = [
    *("0.0.0.0", "127.0.0.2", "10.0.0.1", "172.17.0.1", "192.168.1.1", "100.64.0.1"),
    *("169.254.169.254", "168.63.129.16", "192.0.0.192", "224.0.0.1", "255.255.255.255"),
    *("::", "::1", "fe80::1", "fd00::1", "fec0::1", "ff0e::1", "::10.0.0.1", "64:ff9b:1::1"),
    *("2002:a00:1::", "2001::1", "2001:db8::1"),
]


@pytest.mark.parametrize("text", PUBLIC + NOT_PUBLIC)
def test_only_addresses_of_the_open_internet_are_public(text):
    assert is_public(ip_address(text)) == (text in PUBLIC)


@given(st.ip_addresses(v=4), st.sampled_from(["::ffff:", "64:ff9b::"]))
def test_an_ipv4_address_is_the_same_inside_an_ipv6_one(address, prefix):
    assert is_public(IPv6Address(f"{prefix}{address}")) == is_public(address)


def test_one_private_address_among_public_ones_refuses_the_host():
    PrivateHosts({}).check("example.org", PUBLIC)
    with pytest.raises(RefusedError, match=PRIVATE_HOSTS):
        PrivateHosts({}).check("example.org", [*PUBLIC, "fe80::1%eth0"])


@pytest.mark.parametrize(
    ("host", "pattern", "covered"),
    [
        ("example.org", " Example.ORG. ", True),
        ("a.example.org", "example.org", False),
        ("a.b.example.org", "*.example.org", True),
        ("example.org", "*.example.org", False),
        ("otherexample.org", "*.example.org", False),
        ("10.1.2.3", "10.0.0.0/8", True),
        ("10.1.2.3", "*.2.3", False),
        ("10.1.2.3", "::/0", False),
        ("fd00::1", "[FD00:0::1]", True),
    ],
)
def test_host_patterns(host, pattern, covered):
    assert matches(host, [pattern]) == covered


def key(url):
    return read_request("GET", url, [], b"").key


def test_spellings_of_one_address_have_one_key():
    assert key("https://me:hunter2@Example.ORG.:443#top") == key("https://example.org/")
    others = ["http://example.org/", "https://example.org:80/", "https://example.org/?a"]
    assert len({key("https://example.org/"), *map(key, others)}) == 4


@pytest.mark.parametrize(
    "url",
    [
        *("/file", "ftp://example.org/", "http:///", "http://example.org:99999/", "http://[::1/"),
        *("http://127.1/", "http://0x7f000001/", "http://0177.0.0.1/", "http://a%2eb/"),
    ],
)
def test_an_address_that_could_be_read_in_two_ways_is_refused(url):
    with pytest.raises(RefusedError):
        key(url)


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("https://me:hunter2@example.org/a@b", "https://example.org/a@b"),
        ("https://example.org/?a=b&hunter2&c2Vj==#d", "https://example.org/?a=...&...&..."),
        (f"https://example.org/ghp_{'a' * 36}/x", "https://example.org/[REDACTED]/x"),
        ("https://example.org/r?service=git-upload-pack",) * 2,
    ],
)
def test_a_shown_address_has_no_credential(url, shown):
    assert shown_address(url) == shown


@given(st.text(st.characters()))
def test_a_shown_address_is_printable_ascii(text):
    shown = shown_address(f"http://{text}")
    assert shown.isascii() and shown.isprintable()


def packets(*lines):
    return b"".join(b"%04x%b\n" % (len(line) + 5, line) if line else b"0000" for line in lines)


def fetch_key(*lines):
    headers = [("Content-Type", git_fetch.REQUEST_TYPE)]
    return read_request("POST", "https://example.org/r", headers, packets(*lines)).key


def test_a_git_fetch_is_keyed_by_what_it_wants():
    plain = fetch_key(b"want 1 ofs-delta agent=git/1", b"", b"done")
    assert plain == fetch_key(b"want 1 no-progress ofs-delta agent=git/2", b"", b"have 3", b"done")
    assert plain != fetch_key(b"want 2 ofs-delta agent=git/1", b"", b"done")
    assert plain != fetch_key(b"want 1 ofs-delta agent=git/1", b"deepen 1", b"", b"done")


@given(st.binary() | st.text("0123456789abcdef").map(str.encode))
def test_a_body_that_is_no_git_fetch_is_left_alone(body):
    assert (git_fetch.without_haves(body), git_fetch.negotiation_reply(body)) == (body, None)
