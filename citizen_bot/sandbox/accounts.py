"""A name for the containers' user, in an image that has none for it.

`whoami`, git and Node fail without one. Docker also looks a nameless owner up again for every file,
which makes reading a workspace twenty times as slow.
"""

from collections.abc import Iterator, Mapping

from citizen_bot.sandbox import archive
from citizen_bot.sandbox.archive import USER, Member

NAME = "agent"
FILES = PASSWD, GROUP = "/etc/passwd", "/etc/group"


def with_user(in_image: Mapping[str, str], home: str) -> Iterator[Member]:
    """Each of the two files that lacks the user, with a line added. `in_image` holds their text."""
    added = {PASSWD: f"{NAME}:x:{USER}:{USER}::{home}:/bin/sh", GROUP: f"{NAME}:x:{USER}:"}
    for path, text in in_image.items():
        lines = text.splitlines()
        if not any(line.split(":")[2:3] == [str(USER)] for line in lines):
            yield archive.file(path, "\n".join([*lines, added[path], ""]).encode(), owner=0)
