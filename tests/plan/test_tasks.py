import os
from datetime import date

import pytest

from citizen_bot.core.errors import CheckFailedError, InputError
from citizen_bot.core.git import git
from citizen_bot.plan.document import parse_plan
from citizen_bot.tasks.manifest import manifest_digest, task_manifest
from citizen_bot.tasks.task import load_tasks, read_task
from tests.support.plans import plan_text, write_task


def document(**tasks):
    return parse_plan(plan_text(tasks={"path": "tasks", **tasks}).encode(), "plans/a.md")


def read(tmp_path, **options):
    return read_task(write_task(tmp_path / "one", **options), "tasks/one")


def test_a_harbor_task_is_read_unchanged(tmp_path):
    toml = """
        version = "1.0"
        [task]
        name = "org/one"
        [metadata]
        category = "debugging"
        tags = ["c"]
        date = 2026-05-01T10:00:00Z
        long = true
        check_scope = "filesystem"
        [agent]
        timeout_sec = 900.0
        user = 1000
        [verifier]
        env = { MODE = "strict" }
        [environment]
        docker_image = "org/one:1"
        workdir = "/app"
        cpus = 1
        memory = "2G"
        storage = "10G"
        gpus = 0
        mcp_servers = []
        allow_internet = true
        os = "linux"
    """
    files = {
        "instruction.md": "<!-- harbor-canary GUID 1 -->\r\n\r\n# Title\r\nFind the canary.\r\n",
        "environment/Dockerfile": "FROM scratch\n",
        "environment/docker-compose.yaml": "services: {main: {network_mode: none}}\n",
    }
    task = read(tmp_path, toml=toml, files=files)
    assert task.faults == ()
    assert task.instruction == "# Title\nFind the canary.\n"
    assert (task.long, task.date, task.kind) == (True, date(2026, 5, 1), "debugging")
    assert (task.image, task.dockerfile.name, task.workdir) == ("org/one:1", "Dockerfile", "/app")
    assert (task.agent_timeout_sec, task.check_timeout_sec, task.agent_user) == (900, 600, "1000")
    assert (task.cpus, task.memory_mb, task.check_scope) == (1, 2048, "filesystem")
    assert task.check_env == {"MODE": "strict"}


@pytest.mark.parametrize(
    ("options", "says"),
    [
        ({"toml": '[[steps]]\nname = "a"'}, "`steps` asks for several steps"),
        ({"toml": "[environment]\ngpus = 1"}, "task.toml:2: `environment.gpus` asks for a GPU"),
        ({"toml": '[environment]\nos = "windows"'}, "`windows`"),
        ({"toml": '[environment.healthcheck]\ncommand = "true"'}, "health check"),
        ({"toml": '[agent]\nallowed_hosts = ["example.com"]'}, "allowlist"),
        ({"toml": '[verifier.env]\nKEY = "${HOME}"'}, "the host's variable HOME"),
        ({"toml": "[agent]\ntimeout_secs = 5"}, "`agent.timeout_secs`"),
        ({"toml": '[metadata]\ndate = "May 2026"'}, "metadata.date"),
        ({"toml": "agent = 3"}, "agent"),
        ({"toml": "[agent"}, "not valid TOML"),
        ({"toml": "a = " + "[" * 100_000}, "not valid TOML"),
        ({"files": {"environment/docker-compose.yaml": "services: {db: {image: a}}"}}, "Compose"),
        ({"files": {"trajectory.json": "{}"}}, "Earlier context"),
        ({"files": {"instruction.md": " \n"}}, "prompt"),
        ({"files": {"instruction.md": "é" * 70_000}}, "120,000 bytes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_honoured_is_refused_by_name(tmp_path, options, says):
    [fault] = read(tmp_path, **options).faults
    assert says in str(fault)


def test_a_faulty_task_stops_the_run_until_it_is_excluded(tmp_path):
    write_task(tmp_path / "tasks/a")
    (write_task(tmp_path / "tasks/b") / "solution/solve.sh").unlink()
    (tmp_path / "tasks/README.md").write_text("Not a task.")
    with pytest.raises(CheckFailedError, match=r"tasks/b/solution/solve\.sh"):
        load_tasks(document(), tmp_path)
    without = document(exclude=[{"task": "b", "reason": "No solution."}])
    assert [task.name for task in load_tasks(without, tmp_path)] == ["a"]
    manifest = task_manifest(without, tmp_path)
    assert (manifest.names, manifest.tasks[1].excluded) == (["a"], "No solution.")
    assert manifest.digest == manifest_digest(manifest.tasks)
    assert manifest.digest == task_manifest(document(), tmp_path).digest


@pytest.mark.parametrize("target", ["/etc/hostname", "../../../outside", "up/../outside"])
def test_a_link_out_of_the_task_is_refused(tmp_path, target):
    folder = write_task(tmp_path / "one")
    (folder / "tests/up").symlink_to("..")
    assert read_task(folder, "one").faults == ()
    (folder / "tests/data").symlink_to(target)
    assert [fault.file for fault in read_task(folder, "one").faults] == ["one/tests/data"]


def test_a_pipe_is_refused_and_not_opened(tmp_path):
    os.mkfifo(write_task(tmp_path / "one") / "tests/pipe")
    with pytest.raises(InputError, match="not a file"):
        read_task(tmp_path / "one", "one")


def test_every_clone_has_the_same_digest(tmp_path):
    origin = tmp_path / "origin"
    task = write_task(origin / "tasks/a")
    git(origin, "init", "--quiet")
    git(origin, "add", ".")
    git(origin, "-c", "user.name=A", "-c", "user.email=a@example.com", "commit", "-m", "Add")
    (task / "empty").mkdir()
    write_task(task, files={"tests/__pycache__/a.pyc": "", ".DS_Store": ""})
    usual = os.umask(0o077)
    try:
        git(tmp_path, "clone", "--quiet", "origin", "clone")
    finally:
        os.umask(usual)
    assert task_manifest(document(), tmp_path / "clone") == task_manifest(document(), origin)


@pytest.mark.parametrize(
    "change",
    [
        lambda task: (task / "tests/test.sh").chmod(0o644),
        lambda task: (task / "tests/test.sh").write_text("exit 0"),
        lambda task: (task / "tests/extra").touch(),
        lambda task: task.rename(task.with_name("b")),
    ],
    ids=["mode", "content", "new-file", "name"],
)
def test_any_change_to_a_task_changes_the_digest(tmp_path, change):
    task = write_task(tmp_path / "tasks/a")
    before = task_manifest(document(), tmp_path).digest
    change(task)
    assert task_manifest(document(), tmp_path).digest != before
