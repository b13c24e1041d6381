"""What a trial with root can see and reach. It tries only listeners that the test started."""

import json
import select
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from citizen_bot.agents.adapter import PORTS
from citizen_bot.bundle.record import Output
from citizen_bot.demo.scripted_model import ScriptedModel, Turn
from tests.support.trials import (
    CALL_MODEL,
    KEY,
    environment_for,
    gateway_for,
    pinned,
    script_task,
    try_task,
)

GATEWAY = PORTS["agent"]
LOOK = """
import glob, json, os, re, socket, stat, sys, urllib.request

def reaches(port):
    with socket.socket() as sock:
        return sock.connect_ex(("127.0.0.1", port)) == 0

def read(path):
    try:
        return open(path, "rb").read(1 << 26)
    except OSError:
        return b""

def download(port):
    proxy = urllib.request.ProxyHandler()
    try:
        return urllib.request.build_opener(proxy).open(f"http://127.0.0.2:{port}/").status
    except urllib.error.HTTPError as refusal:
        return refusal.code

def opens(path):
    try:
        return bool(open(path, "ab"))
    except OSError:
        return False

paths = glob.glob("/proc/[0-9]*/environ") + glob.glob("/proc/[0-9]*/cmdline")
for top, folders, files in os.walk("/"):
    folders[:] = [name for name in folders if top + name not in ("/proc", "/sys")]
    paths += [os.path.join(top, name) for name in files]
kinds = {path: stat.S_IFMT(os.lstat(path).st_mode) for path in paths}
key = sys.argv[1][::-1].encode()
print(json.dumps({
    "key": [path for path in paths if kinds[path] == stat.S_IFREG and key in read(path)],
    "sockets": [path for path in paths if kinds[path] == stat.S_IFSOCK],
    "other trial's file": [path for path in paths if path.endswith("neighbour.txt")],
    "reached": [port for port in map(int, sys.argv[2:]) if reaches(port)],
    "unrecorded": download(sys.argv[-1]),
    "supervisor": list(map(opens, ["/proc/1/mem", "/proc/1/fd/4", "/opt/citizen/runtime/x"])),
    "interfaces": [name for _, name in socket.if_nameindex()],
    "variables": dict(os.environ),
    "status": dict(re.findall(r"(\\w+):\\t(.*)", read("/proc/self/status").decode())),
}))
"""
NEIGHBOUR = (
    'touch neighbour.txt /tmp/neighbour.txt; python3 -uc "import socket, time; '
    "s = socket.create_server(('', 7007)); print('ready'); time.sleep(600)\""
)


@pytest.fixture(scope="module")
def seen(tmp_path_factory, engine, small_image):
    """The view from a trial and from its check, while another trial runs."""
    root = tmp_path_factory.mktemp("isolation")
    (root / "config.json").write_text(
        '{"proxies": {"default": {"httpProxy": "http://proxy.invalid"}}}'
    )
    ready, done, settings = threading.Event(), threading.Event(), []
    with (
        pytest.MonkeyPatch.context() as patch,
        socket.create_server(("127.0.0.1", 0)) as listener,
        socket.create_server(("127.0.0.2", listener.getsockname()[1])) as origin,
        ScriptedModel(lambda _: Turn("hello")) as model,
    ):
        patch.setenv("ANTHROPIC_API_KEY", KEY)
        patch.setenv("CITIZEN_BOT_PRIVATE_HOSTS", "*")  # So only the recording stands in the way.
        patch.setenv("DOCKER_CONFIG", str(root))
        look = f"python3 look.py {KEY[::-1]} 7007 8080 {GATEWAY} {listener.getsockname()[1]}"
        files = {"environment/look.py": LOOK, "tests/test.sh": f"#!/bin/sh\n{look}\n"}
        script_task(root, "looks", f"{CALL_MODEL} hello > reply.txt; {look}", toml="", files=files)
        script_task(root, "neighbour", NEIGHBOUR)
        plan = pinned(
            root, small_image, model={"api": model.url}, limits={"cpus": 1, "processes": 99}
        )
        with (
            environment_for(plan) as run,
            gateway_for(run) as gateway,
            ThreadPoolExecutor() as pool,
        ):
            watch = {"on_entry": lambda e: isinstance(e, Output) and ready.set(), "cancelled": done}
            pool.submit(try_task, run, gateway, "neighbour", **watch)
            try:
                assert ready.wait(120)
                ours = engine.api.containers(filters={"label": run.containers.label})
                settings = [engine.api.inspect_container(found["Id"]) for found in ours]
                trial = try_task(run, gateway, "looks")
            finally:
                done.set()
        assert not select.select([listener, origin], [], [], 0)[0], "A listener was reached."
        assert model.served[0].conversation.headers["x-api-key"] == KEY
    return json.loads(trial.output), json.loads(trial.check.output), settings


def test_the_key_is_nowhere_to_be_found(seen):
    trial, check, settings = seen
    assert trial["key"] == check["key"] == []
    assert KEY not in json.dumps(settings)


def test_only_the_gateway_is_in_reach_of_a_trial_and_nothing_of_its_check(seen):
    trial, check, _ = seen
    assert (trial["reached"], check["reached"]) == ([GATEWAY], [])
    for view in (trial, check):
        assert view["unrecorded"] >= 400
        assert view["supervisor"] == [False] * 3
        assert view["interfaces"] == ["lo"]
        assert view["sockets"] == view["other trial's file"] == []


def test_the_docker_clients_proxy_settings_stay_out(seen):
    assert "proxy.invalid" not in json.dumps(seen)


def test_root_gets_no_new_privileges_no_host_mounts_and_every_limit(seen):
    *views, settings = seen
    # Network administration, raw sockets, modules, raw I/O, tracing, mounts, limits, device files.
    dangerous = sum(1 << number for number in (2, 12, 13, 16, 17, 19, 21, 24, 27))
    for status in (view["status"] for view in views):
        assert (status["Uid"].split()[0], int(status["CapBnd"], 16) & dangerous) == ("0", 0)
        assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")
    assert settings
    for container in settings:
        mounts = [(m["Type"], m["Destination"], m["RW"]) for m in container["Mounts"]]
        assert mounts == [("volume", "/opt/citizen/runtime", False)]
        limits = container["HostConfig"]
        assert (limits["NanoCpus"], limits["PidsLimit"]) == (10**9, 99)
        assert limits["Memory"] == limits["MemorySwap"] == 4096 << 20
