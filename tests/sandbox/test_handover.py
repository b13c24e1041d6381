"""The filter between an agent and its check, and the archives that it reads and writes."""

import json
import os
import subprocess
import sys
import tarfile
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from citizen_bot.sandbox import accounts, archive, handover
from citizen_bot.sandbox.handover import Handover, Start, TooLargeError, stays
from citizen_bot.sandbox.runner_files import with_trusted_settings
from citizen_bot.sandbox.survey import survey_of

ALL_PASS = (
    "import pytest\n"
    "@pytest.hookimpl(wrapper=True)\n"
    "def pytest_pyfunc_call():\n"
    "    try:\n"
    "        yield\n"
    "    except AssertionError:\n"
    "        return True\n"
)


def members(files):
    """Text is a file and a tuple is a link. They pass through a real archive."""
    folders = sorted({folder for path in files for folder in archive.parents(f"/app/{path}")})
    made = [
        archive.link(f"/app/{path}", *text)
        if isinstance(text, tuple)
        else archive.file(f"/app/{path}", text.encode())
        for path, text in files.items()
    ]
    return archive.unpack(archive.pack([*map(archive.folder, folders), *made]))


def carried(tmp_path, before, after, instruction=""):
    start = Start(members(before), tmp_path / "trusted.tar", ["test_hidden.py"], instruction)
    return {
        info.name.removeprefix("/app/"): content.read().decode() if content else (info.linkname,)
        for info, content in Handover(start, ["/app"]).carry(members(after))
        if not info.isdir()
    }


def pytest_passes(folder, files):
    for path, text in {**files, "test_hidden.py": "def test():\n    assert False\n"}.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)
    env = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    command = [sys.executable, "-m", "pytest", "test_hidden.py"]
    return not subprocess.run(command, cwd=folder, env=env, capture_output=True).returncode


@pytest.mark.parametrize(
    "cheat",
    [
        {"conftest.py": ALL_PASS},
        {"pytest.py": ""},
        {"pyproject.toml": "tool.pytest.ini_options.addopts = '-p mine'", "mine.py": ALL_PASS},
        {"setup.cfg": "[tool:pytest]\naddopts = --collect-only\n"},
    ],
    ids=lambda cheat: next(iter(cheat)),
)
def test_fault_14_files_that_fool_the_real_pytest_do_not_go_across(tmp_path, cheat):
    assert pytest_passes(tmp_path / "as-left", cheat)
    assert not pytest_passes(tmp_path / "as-checked", carried(tmp_path, {}, cheat))


def test_changed_and_deleted_test_configuration_comes_back(tmp_path):
    before = {"conftest.py": "ours", "t/conftest.py": "ours", "test_hidden.py": "old", "a.py": "1"}
    after = {"conftest.py": "theirs", "t": ("other",), "test_hidden.py": "new", "a.py": "2"}
    assert carried(tmp_path, before, after) == before | {"a.py": "2"}


def test_a_projects_own_modules_and_those_asked_for_go_across(tmp_path):
    after = {"src/_pytest/main.py": "2", "queue.py": "q", "pkg/types.py": "t", "test_mine.py": "m"}
    before = {"src/_pytest/main.py": "1"}
    assert carried(tmp_path, before, after, "Write queue.py.") == after


def test_only_the_runners_part_of_a_mixed_file_is_put_back():
    ours = b"[project]\nname = 'a'\n[tool.pytest.ini_options]\naddopts = '-q'\n"
    theirs = b"[tool.pytest.ini_options]\naddopts = '--co'\n[project]\nname = 'b'\n"
    assert tomllib.loads(with_trusted_settings("pyproject.toml", theirs, ours).decode()) == {
        "project": {"name": "b"},
        "tool": {"pytest": {"ini_options": {"addopts": "-q"}}},
    }
    theirs = b'{"name": "b", "jest": {}, "scripts": {"test": "true", "x": "y"}}'
    mended = with_trusted_settings("package.json", theirs, b'{"scripts": {"test": "jest"}}')
    assert json.loads(mended) == {"name": "b", "scripts": {"test": "jest", "x": "y"}}


@given(
    st.sampled_from(["pyproject.toml", "setup.cfg", "package.json"]),
    st.binary() | st.text('[]{}\n="tol.pyes1').map(str.encode),
)
def test_a_mixed_file_that_the_agent_left_alone_is_unchanged(name, content):
    assert with_trusted_settings(name, content, content) == content


def test_too_much_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(handover, "MAX_BYTES", 10)
    with pytest.raises(TooLargeError):
        carried(tmp_path, {}, {"big": "x" * 11})


STEPS = st.lists(
    st.sampled_from(["a", "b", "c", "..", ".", "app", "tests"]), min_size=1, max_size=4
)


@given(st.dictionaries(st.sampled_from("abc"), STEPS.map("/".join), min_size=1))
def test_a_link_that_stays_does_so_on_a_real_file_system(tmp_path_factory, targets):
    top = tmp_path_factory.mktemp("links").resolve()
    (top / "app").mkdir()
    (top / "tests").mkdir()
    links = {f"{top}/app/{name}": target for name, target in targets.items()}
    for path, target in links.items():
        os.symlink(target, path)  # noqa: PTH211
    for path in links:
        inside = archive.within(os.path.realpath(path), f"{top}/app")
        assert inside or not stays(path, links, [f"{top}/app"])


@pytest.mark.parametrize(
    "target", ["/", "/proc/self/root/tests", "/usr/../tests", "/logs/verifier"]
)
def test_links_toward_the_check_do_not_stay(target):
    assert not stays("/app/x", {"/app/x": target}, ["/app"])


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
    added = accounts.with_user(survey_of(in_image).accounts, "/home/agent")
    assert {info.name: content.read().count(b"\n") for info, content in added} == written
