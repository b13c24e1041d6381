"""The tunnel's framing, and a real tunnel between a container and this process."""

import hashlib
import io
import socket
import threading
import uuid

import pytest
from hypothesis import given
from hypothesis import strategies as st

from citizen_bot.sandbox import tunnel
from citizen_bot.sandbox.accounts import find_user
from citizen_bot.sandbox.containers import ContainerManager, ContainerSpec
from citizen_bot.sandbox.live import Command, LiveContainer, Watch
from citizen_bot.sandbox.runtime import RUNTIME_DIR, install_runtime

FRAMES = st.lists(st.tuples(st.integers(0, tunnel.RESULT), st.integers(0, 2**32 - 1), st.binary()))
CLIENT = """
import hashlib, socket
stalled = socket.create_connection(("127.0.0.1", 8081))
stalled.settimeout(0.5)
sent = 0
try:
    while sent < 1 << 30:
        sent += stalled.send(bytes(1 << 16))
except TimeoutError:
    pass
other = socket.create_connection(("127.0.0.1", 8080))
other.sendall(bytes(range(256)) * 20000)
other.shutdown(socket.SHUT_WR)
print(sent, other.makefile().read())
"""


@given(FRAMES, st.integers(0, 8))
def test_frames_read_back_and_a_cut_one_is_left_out(frames, cut):
    stream = io.BytesIO()
    for frame in frames:
        tunnel.Tunnel(stream.write).send(*frame)
    data = stream.getvalue()
    read = list(tunnel.frames(io.BytesIO(data[: len(data) - cut]).read))
    assert read == (frames[:-1] if cut else frames)


def test_an_oversized_frame_is_refused_unread():
    with pytest.raises(tunnel.TunnelError):
        list(tunnel.frames(io.BytesIO(tunnel.HEADER.pack(tunnel.DATA, 1, 1 << 31)).read))


def test_a_sender_that_ignores_the_window_is_refused():
    end = tunnel.Tunnel(lambda frame: None)
    with socket.socket() as sock, pytest.raises(tunnel.TunnelError):
        end.add(1, sock)
        for _ in range(tunnel.WINDOW + 2):
            end.deliver(tunnel.DATA, 1, b"x")


def hashing_server():
    ours, theirs = socket.socketpair()

    def serve():
        with ours, ours.makefile("rb") as received:
            ours.sendall(hashlib.sha256(received.read()).hexdigest().encode())

    threading.Thread(target=serve, daemon=True).start()
    return theirs


def test_a_stalled_connection_holds_up_no_other_and_ends_with_its_command(engine, small_image):
    containers = ContainerManager(engine, uuid.uuid4().hex)
    never_read, stalled = socket.socketpair()
    routes, root = {8080: hashing_server, 8081: lambda: stalled}, find_user("", {}, "/")
    try:
        runtime = install_runtime(containers, engine.obtain(small_image).id)
        spec = ContainerSpec(small_image, volumes={RUNTIME_DIR: runtime})
        with LiveContainer(containers, spec, 64, 2) as container:
            command = Command(["/usr/bin/python3", "-c", CLIENT], {}, "/", root, routes)
            ran = container.run(command, Watch(120, 1 << 16))
            with never_read, never_read.makefile("rb") as backlog:
                assert len(backlog.read()) < 4 << 20  # And it ends, rather than waiting for more.
    finally:
        containers.remove_all()
    sent, answer = ran.stdout.split()
    assert int(sent) < 64 << 20
    assert answer == hashlib.sha256(bytes(range(256)) * 20000).hexdigest()
