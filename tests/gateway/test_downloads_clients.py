"""Real package managers record through the proxy, and then work again with the origin stopped."""

import hashlib
import io
import json
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

from citizen_bot.gateway.downloads.hosts import PRIVATE_HOSTS
from citizen_bot.gateway.downloads.proxy import DownloadProxy
from citizen_bot.gateway.downloads.recording import Recording
from tests.support.downloads import (
    HOST,
    Origin,
    Reply,
    client_shell,
    origin_certificate,
    resolve_to_loopback,
    serving,
)

PYTHON, UV = sys.executable, Path(sys.executable).with_name("uv")
GIT = "git -c user.name=Test -c user.email=test@example.org -c init.defaultBranch=main"


@pytest.fixture
def certificate(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    resolve_to_loopback(monkeypatch)
    return origin_certificate(tmp_path)


@pytest.fixture
def origin(certificate):
    with serving(Origin(certificate)) as origin:
        yield origin


@pytest.fixture
def proxy(certificate):
    with DownloadProxy({"SSL_CERT_FILE": str(certificate[0]), PRIVATE_HOSTS: HOST}) as proxy:
        yield proxy


@pytest.fixture
def replayed(proxy, origin, tmp_path):
    """Runs a script in the audit and then in a trial, and returns what the trial printed."""

    def run(script, in_trial=None):
        with proxy.record(Recording()) as audit, client_shell(audit, tmp_path / "audit") as shell:
            shell(script)
        assert audit.refused == ()
        origin.stop()
        with (
            proxy.replay(audit.recording) as trial,
            client_shell(trial, tmp_path / "trial") as shell,
        ):
            printed = shell(in_trial or script).stdout
        assert (trial.misses, trial.failure) == ((), None)
        assert trial.served > 0
        return printed

    return run


def shell_in(folder, script):
    folder.mkdir(parents=True, exist_ok=True)
    subprocess.run(["bash", "-euc", script], cwd=folder, check=True, capture_output=True)


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def tarball(files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    return buffer.getvalue()


def serve_python_index(origin):
    buffer, name = io.BytesIO(), "greeting-1.0-py3-none-any.whl"
    with zipfile.ZipFile(buffer, "w") as wheel:
        wheel.writestr("greeting.py", "print('hello')")
        info = "greeting-1.0.dist-info"
        wheel.writestr(f"{info}/METADATA", "Metadata-Version: 2.1\nName: greeting\nVersion: 1.0\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{info}/RECORD", "")
    page = f'<a href="/moved/{name}#sha256={sha256(buffer.getvalue())}">{name}</a>'
    origin.routes |= {
        "/simple/greeting/": Reply(page.encode(), headers={"Content-Type": "text/html"}),
        f"/moved/{name}": Reply(status=302, headers={"Location": f"/files/{name}"}),
        f"/files/{name}": Reply(buffer.getvalue()),
    }


def serve_git(origin, repository):
    """As git's own HTTP server does, in either version of the protocol."""

    def upload_pack(seen):
        protocol = seen.headers.get("Git-Protocol", "")
        is_first = seen.method == "GET"
        options = ["--stateless-rpc", *["--advertise-refs"] * is_first]
        body = subprocess.run(
            ["env", f"GIT_PROTOCOL={protocol}", "git", "upload-pack", *options, repository],
            input=seen.body,
            capture_output=True,
        ).stdout
        if is_first and protocol != "version=2":
            body = b"001e# service=git-upload-pack\n0000" + body
        kind = "advertisement" if is_first else "result"
        return Reply(body, headers={"Content-Type": f"application/x-git-upload-pack-{kind}"})

    for path in ("info/refs", "git-upload-pack"):
        origin.routes[f"/{repository.name}/{path}"] = upload_pack
    return f"{origin.url}/{repository.name}"


def commits(count, word):
    return (
        f"for n in $(seq {count}); do echo {word} $n >{word}; git add .; {GIT} commit -qm $n; done"
    )


INSTALLERS = {"pip": f"{PYTHON} -m pip install", "uv": f"{UV} pip install --python {PYTHON}"}


@pytest.mark.parametrize(("audit", "trial"), [("pip", "pip"), ("uv", "uv"), ("pip", "uv")])
def test_python_installers(origin, replayed, audit, trial):
    serve_python_index(origin)
    rest = f"-q --target lib --index-url {origin.url}/simple greeting; {PYTHON} lib/greeting.py"
    assert replayed(f"{INSTALLERS[audit]} {rest}", f"{INSTALLERS[trial]} {rest}") == "hello\n"


def test_apt_with_an_index_that_has_expired(origin, replayed, tmp_path):
    control = "Package: greeting\nVersion: 1.0\nArchitecture: all\nDescription: Greets\n"
    shell_in(
        tmp_path / "deb",
        f"mkdir -p -m 755 tree/DEBIAN; printf '{control}' >tree/DEBIAN/control;"
        " echo hello >tree/greeting; dpkg-deb --build tree greeting.deb",
    )
    package = (tmp_path / "deb" / "greeting.deb").read_bytes()
    index = f"{control}Filename: greeting.deb\nSize: {len(package)}\nSHA256: {sha256(package)}\n"
    release = (
        "Date: Mon, 01 Jan 2024 00:00:00 UTC\nValid-Until: Mon, 08 Jan 2024 00:00:00 UTC\n"
        f"SHA256:\n {sha256(index.encode())} {len(index)} Packages\n"
    )
    origin.routes |= {
        "/./Release": Reply(release.encode()),
        "/./Packages": Reply(index.encode()),
        "/greeting.deb": Reply(package),
    }
    printed = replayed(
        f"echo 'deb [trusted=yes] {origin.url} ./' >etc/apt/sources.list;"
        " unset http_proxy https_proxy SSL_CERT_FILE;"  # As sudo does.
        " apt-get -qq update; apt-get -qq download greeting;"
        " dpkg-deb --extract greeting*.deb tree; cat tree/greeting"
    )
    assert printed == "hello\n"


def test_npm_and_node(origin, replayed):
    manifest = {"name": "greeting", "version": "1.0.0"}
    package = tarball(
        {"package/package.json": json.dumps(manifest), "package/index.js": "console.log('hello')"}
    )
    dist = {"tarball": f"{origin.url}/greeting.tgz", "shasum": hashlib.sha1(package).hexdigest()}
    versions = {"1.0.0": manifest | {"dist": dist}}
    page = {"name": "greeting", "dist-tags": {"latest": "1.0.0"}, "versions": versions}
    origin.routes["/greeting"] = Reply(json.dumps(page).encode())
    origin.routes["/greeting.tgz"] = Reply(package)
    script = (
        f"echo '{{}}' >package.json; npm install --silent --registry {origin.url} greeting;"
        " node node_modules/greeting"
    )
    assert replayed(script) == "hello\n"


def test_cargo_with_its_own_git_client(origin, replayed, tmp_path):
    manifest = '[package]\nname = "{}"\nversion = "1.0.0"\n'
    crate = tarball(
        {
            "greeting-1.0.0/Cargo.toml": manifest.format("greeting"),
            "greeting-1.0.0/src/lib.rs": "// hello\n",
        }
    )
    origin.routes["/crates/greeting/1.0.0/download"] = Reply(crate)
    entry = {
        "name": "greeting",
        "vers": "1.0.0",
        "deps": [],
        "features": {},
        "cksum": sha256(crate),
    }
    shell_in(
        tmp_path / "index",
        f"{GIT} init; mkdir -p gr/ee; echo '{json.dumps(entry)}' >gr/ee/greeting;"
        f" echo '{json.dumps({'dl': f'{origin.url}/crates'})}' >config.json; {commits(1, 'note')}",
    )
    own = manifest.format("app") + '[dependencies]\ngreeting = { version = "1", registry = "own" }'
    printed = replayed(
        f"export CARGO_REGISTRIES_OWN_INDEX={serve_git(origin, tmp_path / 'index')};"
        f" mkdir -p app/src; cd app; touch src/lib.rs; echo '{own}' >Cargo.toml;"
        " cargo fetch; cat ~/.cargo/registry/src/*/greeting-1.0.0/src/lib.rs"
    )
    assert printed == "// hello\n"


@pytest.fixture
def repository(origin, tmp_path):
    shell_in(tmp_path / "repository", f"{GIT} init; {commits(3, 'theirs')}")
    return serve_git(origin, tmp_path / "repository")


@pytest.mark.parametrize("protocol", [0, 2])
@pytest.mark.parametrize("depth", ["", "--depth 1"])
def test_git_clone_by_another_version_of_git(repository, replayed, protocol, depth):
    clone = f"git -c protocol.version={protocol} clone {depth} {repository} copy"
    in_trial = f"GIT_USER_AGENT=git/9.9 {clone} --progress; cat copy/theirs"
    assert replayed(f"{clone} --quiet", in_trial) == "theirs 3\n"


@pytest.mark.parametrize("protocol", [0, 2])
def test_git_fetch_into_a_repository_with_other_commits(repository, replayed, protocol):
    start = f"{GIT} init -q copy; cd copy"
    fetch = (
        f"git -c protocol.version={protocol} fetch {repository} main; git show FETCH_HEAD:theirs"
    )
    assert replayed(f"{start}; {fetch}", f"{start}; {commits(60, 'ours')}; {fetch}") == "theirs 3\n"


DOWNLOADERS = {
    "curl": "curl -fsSL",
    "wget": "wget -O-",
    "urllib": f"{PYTHON} -c 'import sys, urllib.request as u;"
    " print(u.urlopen(sys.argv[1]).read().decode(), end=str())'",
    "requests": f"{PYTHON} -c 'import sys, requests;"
    " print(requests.get(sys.argv[1]).text, end=str())'",
}


@pytest.mark.parametrize("name", DOWNLOADERS)
def test_downloaders_use_the_proxy_except_for_loopback(origin, replayed, name):
    origin.routes["/old"] = Reply(status=301, headers={"Location": "/file"})
    origin.routes["/file"] = Reply(b"hello\n")
    with serving(Origin()) as service:
        service.routes["/"] = Reply(b"local\n")
        urls = [f"{origin.url}/old"]
        urls += [f"http://{host}:{service.port}/" for host in ("localhost", "127.0.0.1")]
        printed = replayed("; ".join(f"{DOWNLOADERS[name]} {url}" for url in urls))
    assert (printed, len(service.seen)) == ("hello\nlocal\nlocal\n", 4)


@pytest.mark.parametrize(
    "command",
    [
        f"{INSTALLERS['pip']} --target lib --index-url URL/simple greeting",
        f"{INSTALLERS['uv']} --target lib --index-url URL/simple greeting",
        "echo '{}' >package.json; npm install --registry URL greeting",
        "git clone URL/repository",
        "curl -f --retry 5 URL/file",
        "wget URL/file",
    ],
    ids=["pip", "uv", "npm", "git", "curl", "wget"],
)
def test_a_client_gives_up_at_its_first_miss(proxy, tmp_path, command):
    with proxy.replay(Recording()) as trial, client_shell(trial, tmp_path / "trial") as shell:
        done = shell(command.replace("URL", f"https://{HOST}"), check=False)
    assert (done.returncode != 0, trial.missed) == (True, 1)
