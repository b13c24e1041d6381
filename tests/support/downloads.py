"""Origins on loopback, and a stand-in for the tunnel that joins a container to the proxy."""

import http.client
import os
import selectors
import socket
import socketserver
import ssl
import subprocess
import threading
from contextlib import closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from citizen_bot.gateway.downloads.authority import authority_certificate
from citizen_bot.gateway.downloads.clients import client_settings

HOST = "packages.example.org"


class Seen(NamedTuple):
    method: str
    path: str
    headers: http.client.HTTPMessage
    body: bytes


class Reply(NamedTuple):
    body: bytes = b""
    status: int = 200
    headers: dict = {}  # noqa: RUF012


def resolve_to_loopback(monkeypatch):
    """Makes HOST a name for loopback, and every other name unknown. Returns the names looked up."""
    real, asked = socket.getaddrinfo, []

    def getaddrinfo(host, port, *_, **__):
        if host != "127.0.0.1":
            asked.append(host)
        if host not in (HOST, "127.0.0.1"):
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return real("127.0.0.1", port, socket.AF_INET, socket.SOCK_STREAM)

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    return asked


def origin_certificate(folder):
    """A self-signed certificate for HOST, which has nothing to do with the proxy's authority."""
    certificate, key = folder / "origin.pem", folder / "origin.key"
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2"
        f" -subj /CN={HOST} -addext subjectAltName=DNS:{HOST} -out {certificate} -keyout {key}"
    )
    subprocess.run(command.split(), check=True, capture_output=True)
    return certificate, key


@contextmanager
def serving(server):
    thread = threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True)
    thread.start()
    try:
        yield server
    finally:
        server.shutdown()
        server.server_close()


class Origin(ThreadingHTTPServer):
    """`routes` maps a path to a Reply, or to a function from the request to a Reply."""

    def __init__(self, certificate=None):
        super().__init__(("127.0.0.1", 0), _OriginHandler)
        self.routes, self.seen, self.connections = {}, [], 0
        self.port = self.server_address[1]
        self.url = f"{'https' if certificate else 'http'}://{HOST}:{self.port}"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*certificate)
            self.socket = context.wrap_socket(
                self.socket, server_side=True, do_handshake_on_connect=False
            )

    def verify_request(self, *_):
        self.connections += 1
        return True

    def handle_error(self, *_):
        """Clients in these tests break off on purpose."""

    def stop(self):
        self.shutdown()
        self.server_close()
        self.routes = {}  # For connections that are still open.


class _OriginHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def respond(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        seen = Seen(self.command, self.path, self.headers, body)
        self.server.seen.append(seen)
        reply = self.server.routes.get(unquote(urlsplit(self.path).path), Reply(b"absent", 404))
        reply = reply(seen) if callable(reply) else reply
        self.send_response(reply.status)
        headers = {"Content-Length": len(reply.body), **reply.headers}
        for name, value in headers.items():
            if value is not None:
                self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(reply.body)
        self.close_connection |= headers["Content-Length"] != len(reply.body)

    do_GET = do_HEAD = do_POST = do_PUT = respond

    def log_message(self, *_):
        pass


def join(one, other):
    """Copies bytes both ways until either side closes."""
    with one, other, selectors.DefaultSelector() as selector, suppress(OSError):
        selector.register(one, selectors.EVENT_READ, other)
        selector.register(other, selectors.EVENT_READ, one)
        while True:
            for key, _ in selector.select():
                if not (data := key.fileobj.recv(1 << 18)):
                    return
                key.data.sendall(data)


class Listener(socketserver.ThreadingTCPServer):
    """Calls `handle` with each connection to a port on loopback."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, handle):
        super().__init__(("127.0.0.1", 0), lambda connection, *_: handle(connection))
        self.port = self.server_address[1]


class RunnerProxy(Listener):
    """A company's proxy. It leads every request to one origin, and keeps the requests' heads."""

    def __init__(self, origin, refusal=None):
        super().__init__(self.forward)
        self.origin, self.refusal, self.heads = origin, refusal, []

    def forward(self, connection):
        head = connection.recv(1 << 16)
        self.heads.append(head.decode())
        if self.refusal:
            connection.sendall(b"HTTP/1.1 %d No\r\nContent-Length: 0\r\n\r\n" % self.refusal)
            return
        onward = socket.create_connection(("127.0.0.1", self.origin.port))
        if head.startswith(b"CONNECT"):
            connection.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        else:
            onward.sendall(head)
        join(connection, onward)


def connection_to(session, url):
    """An HTTP connection through the session, in a TLS tunnel if the address is https."""
    parts = urlsplit(url)
    sock = session.connect()
    sock.settimeout(30)
    if parts.scheme == "https":
        authority = parts.netloc if parts.port else f"{parts.netloc}:443"
        sock.sendall(f"CONNECT {authority} HTTP/1.1\r\n\r\n".encode())
        assert sock.recv(1024).startswith(b"HTTP/1.1 200")
        context = ssl.create_default_context(cadata=authority_certificate().decode())
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        sock = context.wrap_socket(sock, server_hostname=parts.hostname)
    connection = http.client.HTTPConnection(parts.hostname, parts.port)
    connection.auto_open = 0
    connection.sock = sock
    return connection


def ask(session, url, headers=None, method="GET", body=None):
    """One request through the session, on a connection of its own."""
    target = "/" + url.split("/", 3)[3] if url.startswith("https") else url
    with closing(connection_to(session, url)) as connection:
        connection.request(method, target, body, headers or {})
        response = connection.getresponse()
        return Reply(response.read(), response.status, response.headers)


@contextmanager
def client_shell(session, home):
    """Yields a function that runs a script with `client_settings`, as a container would.

    The settings' files go under `home`, and APT_CONFIG keeps apt there too.
    """
    with serving(Listener(lambda connection: join(connection, session.connect()))) as listener:
        settings = client_settings(listener.port)

        def moved(text):
            return text.replace("/opt/citizen/", f"{home}/opt/citizen/")

        for path, content in settings.files.items():
            file = home / path.lstrip("/")
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(moved(content.decode()))
        for folder in ("var/lib/apt/lists/partial", "var/cache/apt/archives/partial"):
            (home / folder).mkdir(parents=True, exist_ok=True)
        (home / "status").touch()
        (home / "apt.conf").write_text(
            f'Dir "{home}/"; Dir::State::status "{home}/status"; APT::Sandbox::User "root";\n'
        )
        env = {
            "PATH": os.environ["PATH"],
            "RUSTUP_HOME": os.environ.get("RUSTUP_HOME", os.path.expanduser("~/.rustup")),  # noqa: PTH111
            "HOME": str(home),
            "APT_CONFIG": str(home / "apt.conf"),
            **{name: moved(value) for name, value in settings.env.items()},
        }

        def run(script, check=True):
            done = subprocess.run(
                ["bash", "-euc", script], cwd=home, env=env, capture_output=True, text=True
            )
            assert not check or done.returncode == 0, done.stdout + done.stderr
            return done

        yield run
