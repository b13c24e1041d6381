"""Packages from PyPI, as wheels for the container's Linux. Nothing in them runs on the host."""

import json
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path, PurePosixPath

from citizen_bot.core.errors import InputError, PrerequisiteError
from citizen_bot.plan.model import Source

NEWEST_GLIBC = 31  # Of Debian 11 and Ubuntu 20.04, so the wheels run on those and on later ones.
MAX_UNPACKED_BYTES = 8 << 30
_SCHEMES = {"purelib": "", "platlib": "", "data": "", "scripts": "bin", "headers": "include"}


def resolve(source: Source) -> list[str]:
    """Everything that the package needs today, as name==version."""
    arguments = ("--dry-run", "--ignore-installed", "--report", "-", str(source.package))
    report = json.loads(_pip(source, "install", *arguments))
    needed = (item["metadata"] for item in report["install"] if not item["requested"])
    return sorted(f"{re.sub(r'[-_.]+', '-', m['name']).lower()}=={m['version']}" for m in needed)


def unpack_package(source: Source, destination: Path) -> None:
    """Unzipped, not installed: installers write files that differ from machine to machine."""
    with tempfile.TemporaryDirectory(dir=destination.parent) as folder:
        wanted = (str(source.package), *source.dependencies)
        _pip(source, "download", "--no-deps", "--dest", folder, *wanted)
        for wheel in sorted(Path(folder).glob("*.whl")):
            _unzip(wheel, destination)


def _pip(source: Source, command: str, *arguments: str) -> str:
    platforms = [f"manylinux_2_{minor}" for minor in range(NEWEST_GLIBC, 16, -1)]
    platforms += ["manylinux2014", "manylinux_2_12", "manylinux_2_5"]
    # -I, or a folder named pip in the user's repository would run in its place.
    argv = [sys.executable, "-I", "-m", "pip", command, "--quiet", "--disable-pip-version-check"]
    argv += ["--no-input", "--only-binary=:all:", "--implementation=cp"]
    argv += [f"--python-version={source.python}"]
    argv += [f"--platform={platform}_{source.arch}" for platform in platforms]
    with tempfile.TemporaryDirectory() as empty:
        argv += ["--target", empty] if command == "install" else []
        done = subprocess.run([*argv, *arguments], capture_output=True, text=True, cwd=empty)
    if done.returncode:
        reason = done.stderr.strip().rpartition("\n")[2].removeprefix("ERROR: ")
        raise PrerequisiteError(
            f"pip could not get {source.package} ({reason}). Check the network, the version, and "
            f"that it has a wheel for Python {source.python} on Linux {source.arch}."
        )
    return done.stdout


def _unzip(wheel: Path, destination: Path) -> None:
    try:
        with zipfile.ZipFile(wheel) as archive:
            members = [member for member in archive.infolist() if not member.is_dir()]
            if sum(member.file_size for member in members) > MAX_UNPACKED_BYTES:
                raise zipfile.BadZipFile(f"it unpacks to over {MAX_UNPACKED_BYTES >> 30} GiB")
            for member in members:
                target = destination / _place(member.filename)
                target.parent.mkdir(parents=True, exist_ok=True)
                with archive.open(member) as content, target.open("wb") as file:
                    shutil.copyfileobj(content, file, 1 << 20)
                target.chmod(0o755 if member.external_attr >> 16 & 0o100 else 0o644)
    except zipfile.BadZipFile as error:
        raise InputError(f"{wheel.name} cannot be used: {error}. Pin another version.") from error


def _place(member: str) -> PurePosixPath:
    path = PurePosixPath(member)
    if path.is_absolute() or ".." in path.parts:
        raise zipfile.BadZipFile(f"{member} leads outside it")
    if len(path.parts) > 2 and path.parts[0].endswith(".data") and path.parts[1] in _SCHEMES:
        return PurePosixPath(_SCHEMES[path.parts[1]], *path.parts[2:])
    return path
