"""What the download proxy records, replays and refuses, seen from an HTTP client."""

import base64
import gzip
import socket
import ssl
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from citizen_bot.core.errors import PrerequisiteError
from citizen_bot.core.files import MIB, cache_dir
from citizen_bot.core.hashing import digest
from citizen_bot.gateway.downloads import answers, fetcher, server
from citizen_bot.gateway.downloads.clients import client_settings
from citizen_bot.gateway.downloads.hosts import PRIVATE_HOSTS
from citizen_bot.gateway.downloads.proxy import DownloadProxy
from citizen_bot.gateway.downloads.recording import Recording
from citizen_bot.gateway.downloads.store import BodyStore
from tests.support.downloads import (
    HOST,
    Origin,
    Reply,
    RunnerProxy,
    ask,
    connection_to,
    origin_certificate,
    resolve_to_loopback,
    serving,
)

FILE = Reply(b"0123456789", headers={"ETag": '"v1"', "Content-Type": "text/plain"})


@pytest.fixture(autouse=True)
def lookups(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(fetcher, "RETRY_SECONDS", (0, 0, 0))
    return resolve_to_loopback(monkeypatch)


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    return origin_certificate(tmp_path_factory.mktemp("origin"))


@pytest.fixture
def origin(certificate):
    with serving(Origin(certificate)) as origin:
        origin.routes["/file"] = FILE
        yield origin


@pytest.fixture
def plain_origin():
    with serving(Origin()) as origin:
        origin.routes["/file"] = FILE
        yield origin


@pytest.fixture
def environ(certificate):
    return {"SSL_CERT_FILE": str(certificate[0]), PRIVATE_HOSTS: HOST}


@pytest.fixture
def proxy(environ):
    with DownloadProxy(environ) as proxy:
        yield proxy


def record(proxy, url, *args, **options):
    with proxy.record(Recording()) as session:
        ask(session, url, *args, **options)
    return session.recording


def attempt(environ, url, hosts=None):
    with DownloadProxy(environ) as proxy, proxy.record(Recording(), hosts) as session:
        return ask(session, url), session


def test_a_recording_survives_json_and_replays_in_another_run(proxy, origin):
    url = f"{origin.url}/file"
    recording = Recording.model_validate_json(record(proxy, url).model_dump_json())
    origin.stop()
    with DownloadProxy({}) as other, other.replay(recording) as session:
        reply = ask(session, url)
    assert (reply.status, reply.body, reply.headers["ETag"]) == (200, FILE.body, '"v1"')
    assert (session.served, session.missed, session.failure) == (1, 0, None)
    [download] = recording.downloads
    assert (download.url, download.digest, download.size) == (url, digest(FILE.body), 10)


def test_a_miss_is_refused_with_no_connection_and_no_lookup(proxy, origin, plain_origin, lookups):
    urls = (f"{origin.url}/file", f"{plain_origin.url}/file")
    with proxy.replay(Recording()) as session:
        replies = [ask(session, url) for url in urls * 2]
    assert {reply.status for reply in replies} == {403}
    assert b"not among the downloads that were recorded" in replies[0].body
    assert (session.missed, session.misses, session.refused) == (4, urls, ())
    assert (origin.connections, plain_origin.connections, lookups) == (0, 0, [])


def test_the_list_of_misses_is_bounded(proxy):
    with proxy.replay(Recording()) as session:
        for number in range(120):
            ask(session, f"http://{HOST}/{number}/{'x' * 5000}")
    assert (session.missed, len(session.misses)) == (120, 100)
    assert {len(address) for address in session.misses} == {300}


def test_known_answers_come_first_and_new_ones_are_added(proxy, origin):
    known = record(proxy, f"{origin.url}/file")
    origin.routes["/file"] = Reply(b"newer")
    with proxy.record(known) as session:
        assert ask(session, f"{origin.url}/file").body == FILE.body
        assert ask(session, f"{origin.url}/absent").status == 404
    assert [download.status for download in session.recording.downloads] == [404, 200]


def test_clients_that_ask_together_share_one_fetch(proxy, origin):
    with proxy.record(Recording()) as session, ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda _: ask(session, f"{origin.url}/file"), range(16)))
    assert {reply.body for reply in replies} == {FILE.body}
    assert (len(origin.seen), session.served) == (1, 16)


@pytest.mark.parametrize("header", ["Accept", "Git-Protocol", "Authorization"])
def test_a_header_that_changes_the_answer_is_part_of_the_key(proxy, origin, header):
    origin.routes["/page"] = lambda seen: Reply(seen.headers[header].encode())
    url = f"{origin.url}/page"
    with proxy.record(Recording()) as session:
        ask(session, url, {header: "a/one"})
        ask(session, url, {header: "a/two"})
    with proxy.replay(session.recording) as replay:
        assert ask(replay, url, {header: "a/one", "User-Agent": "other"}).body == b"a/one"
        assert ask(replay, url, {header: "a/two"}).body == b"a/two"
        assert ask(replay, url, {header: "a/three"}).status == 403


def test_a_client_that_names_the_recorded_type_is_served(proxy, origin):
    url = f"{origin.url}/file"
    with proxy.replay(record(proxy, url, {"Accept": "text/plain, text/html"})) as session:
        assert ask(session, url, {"Accept": "text/csv, text/plain;q=0.5"}).status == 200
        assert ask(session, url, {"Accept": "text/html"}).status == 403


def test_a_post_is_keyed_by_its_decoded_body(proxy, origin):
    origin.routes["/echo"] = lambda seen: Reply(seen.body.upper())
    url, packed = f"{origin.url}/echo", gzip.compress(b"one")
    recording = record(proxy, url, {"Content-Encoding": "gzip"}, "POST", packed)
    with proxy.replay(recording) as session:
        assert ask(session, url, method="POST", body=b"one").body == b"ONE"
        assert ask(session, url, method="POST", body=b"two").status == 403


def test_an_upload_is_not_forwarded(proxy, origin):
    with proxy.record(Recording()) as session:
        assert ask(session, f"{origin.url}/file", method="PUT", body=b"x").status == 403
    assert origin.connections == 0


def test_the_clients_cache_does_not_shape_the_recording(proxy, origin):
    headers = {"If-None-Match": '"v1"', "Range": "bytes=2-3", "Accept-Encoding": "br"}
    recording = record(proxy, f"{origin.url}/file", headers)
    sent = origin.seen[0].headers
    assert [sent[name] for name in headers] == [None, None, "identity"]
    assert recording.downloads[0].digest == digest(FILE.body)


@pytest.mark.parametrize(
    ("headers", "status", "body", "content_range"),
    [
        ({"Range": "bytes=2-4"}, 206, b"234", "bytes 2-4/10"),
        ({"Range": "bytes=7-"}, 206, b"789", "bytes 7-9/10"),
        ({"Range": "bytes=-2"}, 206, b"89", "bytes 8-9/10"),
        ({"Range": "bytes=8-99"}, 206, b"89", "bytes 8-9/10"),
        ({"Range": "bytes=10-"}, 416, b"", "bytes */10"),
        ({"Range": "bytes=0-1,4-5"}, 200, FILE.body, None),
        ({"Range": "bytes=7-", "If-Range": '"v1"'}, 206, b"789", "bytes 7-9/10"),
        ({"Range": "bytes=7-", "If-Range": '"v0"'}, 200, FILE.body, None),
        ({"If-None-Match": '"v1"'}, 200, FILE.body, None),
    ],
)
def test_ranges_are_cut_from_the_whole_body(proxy, origin, headers, status, body, content_range):
    with proxy.replay(record(proxy, f"{origin.url}/file")) as session:
        reply = ask(session, f"{origin.url}/file", headers)
    assert (*reply[:2], reply.headers["Content-Range"]) == (body, status, content_range)


@pytest.mark.parametrize("recorded", ["GET", "HEAD"])
def test_head_gives_the_length_and_keeps_the_connection_usable(proxy, origin, recorded):
    recording = record(proxy, f"{origin.url}/file", method=recorded)
    with proxy.replay(recording) as session, closing(connection_to(session, origin.url)) as client:
        client.request("HEAD", "/file")
        head = client.getresponse()
        assert (head.status, head.headers["Content-Length"], head.read()) == (200, "10", b"")
        client.request("GET", "/file")
        assert client.getresponse().status == (200 if recorded == "GET" else 403)


def test_a_redirect_is_left_for_the_client_to_follow(proxy, origin):
    origin.routes["/old"] = Reply(status=302, headers={"Location": "/file"})
    with proxy.replay(record(proxy, f"{origin.url}/old")) as session:
        reply = ask(session, f"{origin.url}/old")
    assert (reply.status, reply.headers["Location"], len(origin.seen)) == (302, "/file", 1)


def test_an_encoding_that_the_origin_insists_on_is_kept(proxy, origin):
    packed = gzip.compress(b"text")
    origin.routes["/file"] = Reply(packed, headers={"Content-Encoding": "gzip"})
    with proxy.replay(record(proxy, f"{origin.url}/file")) as session:
        reply = ask(session, f"{origin.url}/file")
    assert (reply.body, reply.headers["Content-Encoding"]) == (packed, "gzip")


def test_pipelined_requests_are_answered_in_order(proxy, plain_origin):
    plain_origin.routes |= {f"/{n}": Reply(b"<%d>" % n * 20_000) for n in range(50)}
    heads = [f"GET {plain_origin.url}/{n} HTTP/1.1\r\nHost: {HOST}\r\n" for n in range(50)]
    with proxy.record(Recording()) as session, session.connect() as connection:
        connection.sendall(("\r\n".join(heads) + "Connection: close\r\n\r\n").encode())
        replies = connection.makefile("rb").read().split(b"HTTP/1.1 200 OK")[1:]
    bodies = [reply.partition(b"\r\n\r\n")[2] for reply in replies]
    assert bodies == [plain_origin.routes[f"/{n}"].body for n in range(50)]


def test_plain_http_inside_a_tunnel_is_the_same_download(proxy, plain_origin):
    recording = record(proxy, f"{plain_origin.url}/file")
    with proxy.replay(recording) as session, session.connect() as connection:
        connection.sendall(f"CONNECT {HOST.upper()}:{plain_origin.port} HTTP/1.1\r\n\r\n".encode())
        assert connection.recv(1024).startswith(b"HTTP/1.1 200")
        connection.sendall(b"GET /file HTTP/1.0\r\n\r\n")
        assert connection.makefile("rb").read().endswith(FILE.body)


@pytest.mark.parametrize(
    "sent",
    [b"\x00\xff junk\r\n\r\n", b"CONNECT\r\n\r\n", b"CONNECT 127.1:443 HTTP/1.1\r\n\r\n"],
)
def test_garbled_requests_are_turned_away_quietly(proxy, sent, caplog):
    with proxy.replay(Recording()) as session, session.connect() as connection:
        connection.sendall(sent)
        assert b" 400 " in connection.recv(1024)
    assert (session.failure, caplog.text) == (None, "")


@pytest.mark.parametrize(
    "fault",
    [
        Reply(status=503),
        Reply(status=429),
        Reply(status=403, headers={"X-RateLimit-Remaining": "0"}),
        Reply(b"cut", headers={"Content-Length": 10}),
    ],
)
def test_a_passing_fault_is_retried_and_never_recorded(proxy, origin, fault):
    replies = [fault] * 6 + [FILE]
    origin.routes["/file"] = lambda _: replies.pop(0)
    url = f"{origin.url}/file"
    with proxy.record(Recording()) as session:
        assert ask(session, url).status == 502
        assert session.recording == Recording()
        assert [line.startswith(f"{url}: the ") for line in session.refused] == [True]
        assert ask(session, url).body == FILE.body
    assert session.refused == ()
    assert list(BodyStore().folder.iterdir()) == [BodyStore().path(digest(FILE.body))]


def test_no_request_can_pass_for_a_failure_of_the_runner(proxy, plain_origin):
    recording = record(proxy, f"{plain_origin.url}/file")
    names = ["Accept", "Authorization", "Content-Type", "Content-Encoding", "Range", "If-Range"]
    odd = st.binary(max_size=12).map(lambda data: data.translate(None, b"\r\n"))
    values = odd | st.sampled_from([b"gzip", b"bytes=-0", b"bytes=9-1", b"bytes=" + b"9" * 5000])

    @settings(max_examples=150, suppress_health_check=[HealthCheck.too_slow])
    @given(st.just(b"") | odd, st.dictionaries(st.sampled_from(names), values, max_size=2), odd)
    def check(tail, headers, body):
        lines = [b"GET %b/file%b HTTP/1.0" % (plain_origin.url.encode(), tail)]
        lines += [b"%b: %b" % (name.encode(), value) for name, value in headers.items()]
        lines += [b"Content-Length: %d" % len(body), b"", body]
        with proxy.replay(recording) as session, session.connect() as connection:
            connection.sendall(b"\r\n".join(lines))
            assert connection.recv(10) in {b"HTTP/1.0 2", b"HTTP/1.0 4"}
        assert session.failure is None

    check()


def test_a_client_that_distrusts_the_proxy_is_named_and_one_that_hangs_up_is_not(proxy):
    with proxy.record(Recording()) as session:
        for host in ("spare.example.org", HOST):
            with session.connect() as connection, connection.dup() as watched:
                connection.sendall(f"CONNECT {host}:443 HTTP/1.1\r\n\r\n".encode())
                connection.recv(1024)
                if host == HOST:
                    with pytest.raises(ssl.SSLCertVerificationError):
                        ssl.create_default_context().wrap_socket(connection, server_hostname=host)
                else:
                    connection.sendall(b"\x16\x03")
                    connection.shutdown(socket.SHUT_WR)
                with suppress(ConnectionResetError):
                    watched.makefile("rb").read()
        ask(session, "ftp://example.org/")  # By now the loop has seen both connections end.
    assert session.misses == (f"https://{HOST}", "ftp://example.org/")
    assert "does not trust" in session.refused[0]


def test_a_large_body_is_never_held_in_memory(proxy, origin):
    origin.routes["/large"] = Reply(bytes(64 * MIB))
    with proxy.record(Recording()) as session:
        ask(session, f"{origin.url}/file")
        tracemalloc.start()
        try:
            with closing(connection_to(session, origin.url)) as client:
                client.request("GET", "/large")
                response = client.getresponse()
                size = sum(map(len, iter(lambda: response.read(MIB), b"")))
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    assert size == 64 * MIB
    assert peak < 16 * MIB


def test_a_damaged_body_is_the_runners_failure_and_is_never_served(proxy, origin):
    url = f"{origin.url}/file"
    recording = record(proxy, url)
    BodyStore().path(digest(FILE.body)).write_bytes(b"9876543210")
    with DownloadProxy({}) as other, other.replay(recording) as session:
        assert ask(session, url).status == 403
    assert url in session.failure
    assert (session.served, session.missed, recording.is_stored()) == (0, 0, False)
    with proxy.record(recording) as again:
        assert ask(again, url).body == FILE.body
    assert recording.is_stored()


@pytest.mark.parametrize("length", [10, None])
@pytest.mark.parametrize(
    ("limit", "value"), [("MAX_BODY_BYTES", 9), ("MAX_RECORDING_BYTES", 12), ("MAX_ANSWERS", 1)]
)
def test_a_download_past_a_limit_is_refused(proxy, origin, monkeypatch, limit, value, length):
    monkeypatch.setattr(answers, limit, value)
    origin.routes["/small"] = Reply(b"abc")
    origin.routes["/file"] = Reply(FILE.body, headers={"Content-Length": length})
    with proxy.record(Recording()) as session:
        statuses = [ask(session, f"{origin.url}/{name}").status for name in ("small", "file")]
    assert (statuses, len(session.refused), len(session.recording.answers)) == ([200, 403], 1, 1)
    assert len(list(BodyStore().folder.iterdir())) == 1


def test_a_request_past_the_limit_is_refused(proxy, origin, monkeypatch):
    monkeypatch.setattr(server, "MAX_REQUEST_BYTES", 4)
    with proxy.record(Recording()) as session:
        assert ask(session, f"{origin.url}/file", method="POST", body=b"12345").status == 403
    assert origin.connections == 0


def test_connections_past_the_limit_are_closed(proxy, monkeypatch):
    monkeypatch.setattr(server, "MAX_CONNECTIONS", 1)
    with proxy.replay(Recording()) as session, session.connect(), session.connect() as second:
        assert second.recv(1) == b""


def test_a_private_address_is_refused_unless_the_runner_lists_it(environ, plain_origin):
    by_name, by_number = (f"http://{host}:{plain_origin.port}/file" for host in (HOST, "127.0.0.1"))
    for url in (by_name, by_number, f"http://[::ffff:127.0.0.1]:{plain_origin.port}/file"):
        reply, session = attempt({PRIVATE_HOSTS: "other.example.org"}, url)
        assert reply.status == 403
        assert PRIVATE_HOSTS in session.refused[0]
    assert attempt({}, f"http://2130706433:{plain_origin.port}/file")[0].status == 403
    assert plain_origin.connections == 0
    for listed, url in [("*", by_name), (f"a, {HOST}", by_name), ("127.0.0.0/8", by_number)]:
        assert attempt({PRIVATE_HOSTS: listed}, url)[0].body == FILE.body


def test_the_checked_addresses_are_the_ones_connected_to(plain_origin, lookups):
    assert attempt({PRIVATE_HOSTS: "127.0.0.1"}, f"{plain_origin.url}/file")[0].status == 200
    assert lookups == [HOST]


def test_the_tasks_allow_list_holds_while_recording(environ, origin):
    for hosts in ([], ["example.org"]):
        reply, session = attempt(environ, f"{origin.url}/file", hosts)
        assert (reply.status, origin.connections) == (403, 0)
        assert "allowed_hosts" in session.refused[0]
    assert attempt(environ, f"{origin.url}/file", ["*.example.org"])[0].status == 200


@pytest.mark.parametrize("file", [None, "absent.pem"])
def test_an_origin_that_the_runner_does_not_trust_is_refused(origin, file):
    reply, session = attempt({PRIVATE_HOSTS: "*", "SSL_CERT_FILE": file}, f"{origin.url}/file")
    assert (reply.status, origin.seen) == (403, [])
    assert "SSL_CERT_FILE" in session.refused[0]


def test_the_runners_proxy_is_used_and_its_logins_stay_out(environ, origin, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text(f"machine {HOST} login runner password hunter2\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    origin.routes["/file"] = lambda seen: Reply(bytes(seen.headers), headers={"Set-Cookie": "a=b"})
    with serving(RunnerProxy(origin)) as company:
        environ["HTTPS_PROXY"] = f"http://runner:hunter2@127.0.0.1:{company.port}"
        reply, session = attempt(environ, f"https://{HOST}/file")
        assert attempt(environ | {"NO_PROXY": ".example.org"}, f"{origin.url}/file")[0][1] == 200
    login = base64.b64encode(b"runner:hunter2").decode()
    [head] = company.heads
    assert head.startswith(f"CONNECT {HOST}:443") and login in head
    assert reply.status == 200
    kept = (reply.body.decode() + session.recording.model_dump_json()).lower()
    assert not [word for word in (login.lower(), "hunter2", "authoriz", "cookie") if word in kept]


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_refusal_by_the_runners_proxy_is_not_recorded(environ, origin, scheme):
    with serving(RunnerProxy(origin, refusal=407)) as company:
        environ[f"{scheme}_proxy"] = f"runner:hunter2@127.0.0.1:{company.port}"
        reply, session = attempt(environ, f"{scheme}://{HOST}/file")
    assert (reply.status, session.recording) == (403, Recording())
    assert "wants a login" in session.refused[0] and "hunter2" not in session.refused[0]


@pytest.mark.parametrize(
    ("host", "status"),
    [(HOST, 403), ("127.0.0.1", 403), ("wiki", 403), ("wiki.internal", 403), ("example.net", 200)],
)
def test_behind_a_proxy_only_hosts_that_seem_public_are_asked_for(plain_origin, host, status):
    with serving(RunnerProxy(plain_origin)) as company:
        url = f"http://{host}:{plain_origin.port}/file"
        reply, _ = attempt({"HTTP_PROXY": f"http://127.0.0.1:{company.port}"}, url)
    assert (reply.status, len(company.heads)) == (status, int(status == 200))


def test_a_signed_link_replays_and_is_listed_without_its_token(proxy, origin):
    url = f"{origin.url}/file?sig=hunter2"
    recording = record(proxy, url)
    with proxy.replay(recording) as session:
        assert [ask(session, one).status for one in (url, f"{url}3")] == [200, 403]
    assert session.misses == (recording.downloads[0].url,) == (f"{origin.url}/file?sig=...",)


def test_leaving_a_session_closes_its_connections_and_abandons_its_fetches(proxy, plain_origin):
    asked, released = threading.Event(), threading.Event()
    plain_origin.routes["/slow"] = lambda _: (asked.set(), released.wait(), FILE)[-1]
    with proxy.record(Recording()) as session:
        idle, waiting = session.connect(), session.connect()
        waiting.sendall(f"GET {plain_origin.url}/slow HTTP/1.1\r\nHost: {HOST}\r\n\r\n".encode())
        assert asked.wait(30)
    released.set()
    for connection in (idle, waiting, session.connect()):
        with connection:
            assert connection.recv(1, socket.MSG_DONTWAIT) == b""
    assert (session.recording, session.failure) == (Recording(), None)


def test_nothing_starts_until_a_client_connects():
    before = set(threading.enumerate())
    with DownloadProxy({}) as proxy:
        with proxy.replay(Recording()), proxy.record(Recording()):
            assert set(threading.enumerate()) <= before
        left_open = proxy.replay(Recording()).connect()
        assert set(threading.enumerate()) - before
    assert set(threading.enumerate()) <= before
    with left_open:
        assert left_open.recv(1, socket.MSG_DONTWAIT) == b""


def test_the_authoritys_key_stays_private_in_the_cache():
    files = client_settings(3128).files
    [kept] = (cache_dir() / "downloads").iterdir()
    assert kept.stat().st_mode & 0o777 == 0o600
    assert b"PRIVATE KEY" in kept.read_bytes()
    assert b"PRIVATE KEY" not in b"".join(files.values())


def test_a_damaged_authority_is_named():
    (cache_dir() / "downloads").mkdir(parents=True)
    (cache_dir() / "downloads" / "authority.pem").touch()
    with pytest.raises(PrerequisiteError, match=r"authority\.pem: the file is damaged"):
        client_settings(3128)
