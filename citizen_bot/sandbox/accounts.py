"""Who a container's commands run as, worked out from the image's account files as Docker does."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from citizen_bot.core.errors import CheckFailedError
from citizen_bot.sandbox import archive
from citizen_bot.sandbox.archive import Member

FILES = PASSWD, GROUP = "/etc/passwd", "/etc/group"


class User(NamedTuple):
    name: str
    uid: int
    gid: int
    groups: tuple[int, ...]
    home: str


def find_user(spec: str, accounts: Mapping[str, str], default_home: str) -> User:
    """The user that `spec` names, in any form of a Dockerfile's USER line. Empty means root.

    Raises:
        CheckFailedError: It is a name that the image's account files lack.
    """
    user, _, group = (spec or "0").partition(":")
    user = "0" if user == "root" else user
    users, groups = _lines(accounts, PASSWD, 6), _lines(accounts, GROUP, 4)
    line = next((line for line in users if user in (line[0], line[2])), None)
    if line is None and user.isdecimal():
        named, home = ("root", "/root") if int(user) == 0 else ("agent", default_home)
        line = [named, "x", user, "0", "", home]
    gid = next(
        (found[2] for found in groups if found[0] == group), "0" if group == "root" else group
    )
    if line is None or not (gid or line[3]).isdecimal():
        raise CheckFailedError(f"its image has no user `{spec}`")
    others = () if group else (int(g[2]) for g in groups if line[0] in g[3].split(","))
    home = line[5].rstrip("/") if line[5].startswith("/") else ""
    return User(line[0], int(line[2]), int(gid or line[3]), tuple(others), home or default_home)


def with_user(accounts: Mapping[str, str], user: User) -> Iterator[Member]:
    """Each account file that lacks the user, with a line added: `whoami`, git and Node need it."""
    added = {
        PASSWD: (user.uid, f"{user.name}:x:{user.uid}:{user.gid}::{user.home}:/bin/sh"),
        GROUP: (user.gid, f"{user.name if user.gid else 'root'}:x:{user.gid}:"),
    }
    for path, text in accounts.items():
        number, line = added[path]
        if all(int(fields[2]) != number for fields in _lines(accounts, path, 3)):
            yield archive.file(path, "\n".join([*text.splitlines(), line, ""]).encode())


def _lines(accounts: Mapping[str, str], path: str, fields: int) -> list[list[str]]:
    lines = (line.split(":") for line in accounts.get(path, "").splitlines())
    return [line for line in lines if len(line) >= fields and line[2].isdecimal()]
