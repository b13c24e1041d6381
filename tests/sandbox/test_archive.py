"""Archives, and the accounts of an image."""

import tarfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from citizen_bot.core.errors import CheckFailedError
from citizen_bot.sandbox import accounts, archive
from citizen_bot.sandbox.accounts import User, find_user
from citizen_bot.sandbox.survey import survey_of

ACCOUNTS = {
    "/etc/passwd": "root:x:0:0::/root:/bin/sh\n# note\nnode:x:1000:1001::/home/node:/bin/sh\n",
    "/etc/group": "root:x:0:\nnode:x:1001:\nstaff:x:50:other,node\n",
}


@given(st.dictionaries(st.text("aé\udcff \n", min_size=1, max_size=150), st.binary(max_size=600)))
def test_archives_read_back_here_and_with_tarfile(files):
    packed = list(
        archive.batched(archive.pack(archive.file(f"/{n}", data) for n, data in files.items()))
    )
    assert {info.name[1:]: content.read() for info, content in archive.unpack(packed)} == files
    with tarfile.open(fileobj=archive.reader(packed), mode="r|") as tar:
        assert tar.getnames() == list(files)


@pytest.mark.parametrize(
    ("in_image", "written"),
    [
        ([], {"/etc/passwd": 1, "/etc/group": 1}),
        ([archive.file("/etc/passwd", b"root:x:0:1000::/:")], {"/etc/passwd": 2, "/etc/group": 1}),
        ([archive.file("/etc/passwd", b"node:x:1000:1000::/:\n")], {"/etc/group": 1}),
        ([archive.link("/etc/passwd", "/store/passwd")], {"/etc/group": 1}),
        ([archive.link("/etc", "/store")], {}),
    ],
)
def test_the_user_is_named_only_where_the_image_does_not_name_it(in_image, written):
    added = accounts.with_user(survey_of(in_image).accounts, User("agent", 1000, 1000, (), "/h"))
    assert {info.name: content.read().count(b"\n") for info, content in added} == written


@pytest.mark.parametrize(
    ("spec", "user"),
    [
        ("", ("root", 0, 0, (), "/root")),
        ("node", ("node", 1000, 1001, (50,), "/home/node")),
        ("1000", ("node", 1000, 1001, (50,), "/home/node")),
        ("node:staff", ("node", 1000, 50, (), "/home/node")),
        ("4242", ("agent", 4242, 0, (), "/home/agent")),
        ("4242:7", ("agent", 4242, 7, (), "/home/agent")),
    ],
)
def test_a_user_is_found_as_docker_finds_it(spec, user):
    assert find_user(spec, ACCOUNTS, "/home/agent") == user


@pytest.mark.parametrize("spec", ["nobody", "node:wheel"])
def test_a_name_that_the_image_lacks_is_refused(spec):
    with pytest.raises(CheckFailedError, match=spec):
        find_user(spec, ACCOUNTS, "/home/agent")
