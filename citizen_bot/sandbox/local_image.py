"""A small image with Python and a shell, for the supervisor and the demo.

On Linux it is made from the running interpreter and its libraries, with no pull and no root.
"""

import fcntl
import importlib.util
import io
import marshal
import os
import platform
import re
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from collections.abc import Iterator
from pathlib import Path

from citizen_bot.core.files import cache_dir
from citizen_bot.core.hashing import canonical_digest
from citizen_bot.sandbox import archive
from citizen_bot.sandbox.archive import Member
from citizen_bot.sandbox.engine import Engine

PULLED = (
    "python:3.12-slim-bookworm"
    "@sha256:34386ef0cb081344d7ec1c103ba398e6e9f64e9ab3a1509accc92a4e24a07258"
)
_TOOLS = re.findall(
    r"\w+",
    "basename bash cat chmod cmp cp cut date diff dirname env false find grep head id ln ls mkdir "
    "mv printf rm sed sh sleep sort tail tee test touch tr true wc",
)
_LEFT_OUT = re.compile(
    r"(site-packages|dist-packages|sitecustomize|test/|.*/tests/|config-|ensurepip|idlelib|lib2to3"
    r"|pydoc_data|tkinter|turtle|_tkinter|_?curses|_test|_xx|xx|_g?dbm|nis|readline)"
)
_PREFIX = "/usr"  # So a relocatable interpreter finds its own library in ../lib too.
_STDLIB = f"{_PREFIX}/lib/python{sysconfig.get_python_version()}"


def python_image(engine: Engine) -> str:
    """The name of an image, now on the engine, that has python3, bash, sh and a few tools."""
    if sys.platform != "linux" or engine.info["Architecture"] != platform.machine():
        engine.obtain(PULLED)
        return PULLED
    recipe = [sys.version, sys.base_prefix, platform.libc_ver(), _TOOLS, _LEFT_OUT.pattern]
    tag = f"citizen-bot-python:{canonical_digest(recipe)[-12:]}"
    if not engine.find(tag):
        cache_dir().mkdir(parents=True, exist_ok=True)
        with (cache_dir() / "python-image.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # Two builds would give one tag two IDs in turn.
            if not engine.find(tag):
                tar = archive.batched(archive.pack(_files()))
                engine.load(tag, tar, ["ENV PATH=/usr/local/bin:/usr/bin LANG=C.UTF-8"])
    return tag


def _files() -> Iterator[Member]:
    programs = _programs()
    yield archive.folder("/usr/lib", 0)
    yield archive.folder("/tmp", 0, 0o1777)
    yield archive.link("/bin", "usr/bin", 0)
    for path in ("/lib", "/lib64", "/usr/lib64"):  # Wherever this loader looks, it finds them.
        yield archive.link(path, "lib" if path.startswith("/usr") else "usr/lib", 0)
    yield archive.folder(f"{_STDLIB}/lib-dynload", 0)
    yield archive.link(f"{_PREFIX}/bin/python", "python3", 0)
    yield archive.file("/etc/passwd", b"root:x:0:0::/root:/bin/sh\n", 0)
    for path, source in {**programs, **_libraries(list(programs.values()))}.items():
        yield from archive.copy(source.resolve(), path, 0)
    version = sysconfig.get_python_version().replace(".", "")
    yield archive.file(f"{_PREFIX}/lib/python{version}.zip", _standard_library(), 0)


def _which(name: str) -> str | None:
    """The system's own first: what a user puts on PATH may be a wrapper that cannot be moved."""
    return shutil.which(name, path=os.defpath) or shutil.which(name)


def _programs() -> dict[str, Path]:
    """By their paths in the image."""
    tools = {f"/usr/bin/{name}": Path(path) for name in _TOOLS if (path := _which(name))}
    modules = {
        f"{_STDLIB}/lib-dynload/{module.name}": module
        for folder in map(Path, sys.path)
        if folder.name == "lib-dynload"
        for module in sorted(folder.glob("*.so"))
        if not _LEFT_OUT.match(module.name)
    }
    interpreter = Path(getattr(sys, "_base_executable", sys.executable)).resolve()
    return {f"{_PREFIX}/bin/python3": interpreter, **tools, **modules}


def _libraries(programs: list[Path]) -> dict[str, Path]:
    # ldd fails on a static program, yet lists the others' libraries.
    listing = subprocess.run(
        [_which("ldd") or "ldd", *programs], capture_output=True, text=True, check=False
    ).stdout
    found = re.findall(r"^\s+(?:(\S+) => )?(/.+) \(0x", listing, re.MULTILINE)
    return {f"/usr/lib/{Path(name or path).name}": Path(path) for name, path in found}


def _standard_library() -> bytes:
    """Compiled and in one file: every container starts quickly, and names no path of ours."""
    top = Path(sysconfig.get_path("stdlib"))
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as packed:
        for source in _sources(top, top):
            name = source.relative_to(top).as_posix()
            text = source.read_bytes()
            if name.startswith("_sysconfigdata"):
                text = text.replace(sys.base_prefix.encode(), _PREFIX.encode())
            code = compile(text, f"{_STDLIB}/{name}", "exec", dont_inherit=True)
            header = importlib.util.MAGIC_NUMBER + bytes(12)
            packed.writestr(zipfile.ZipInfo(f"{name}c"), header + marshal.dumps(code))
    return buffer.getvalue()


def _sources(folder: Path, top: Path) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if _LEFT_OUT.match(f"{path.relative_to(top)}/"):
            continue
        if path.is_dir():
            yield from _sources(path, top)
        elif path.suffix == ".py":
            yield path
