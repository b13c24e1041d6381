import os
from datetime import date

import pytest

from citizen_bot.core.errors import CheckFailedError
from citizen_bot.core.git import git
from citizen_bot.plan.document import parse_plan
from citizen_bot.plan.model import Limits
from citizen_bot.rules.schedule import task_manifest
from citizen_bot.tasks.limits import limits_for
from citizen_bot.tasks.manifest import TaskManifest, manifest_digest
from citizen_bot.tasks.task import load_tasks, read_task
from tests.support.plans import LFS_POINTER, plan_text, write_task


def document(**tasks):
    return parse_plan(plan_text(tasks={"path": "tasks", **tasks}).encode(), "plans/a.md")


def read(tmp_path, **options):
    return read_task(write_task(tmp_path / "one", **options), "tasks/one")


def compose(settings):
    text = "services:\n  main:\n" + "".join(f"    {line}\n" for line in settings.splitlines())
    dockerfile = "FROM --platform=linux/amd64 base\nWORKDIR /app\n"
    files = {"environment/docker-compose.yaml": text, "environment/Dockerfile": dockerfile}
    return {"files": files, "toml": ""}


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
        (
            {"toml": "[verifier.environment]\ngpus = 1"},
            "`verifier.environment.gpus` asks for a GPU",
        ),
        ({"toml": 'artifacts = [{source = "/a", service = "db"}]'}, "sidecar `db`"),
        ({"toml": 'artifacts = ["/a/../b"]'}, "`..`"),
        ({"toml": '[[verifier.collect]]\ncommand = "x"\nservice = "db"'}, "sidecar `db`"),
        ({"toml": '[verifier]\nenvironment_mode = "shared"\nenvironment = {}'}, "separate"),
        ({"toml": '[solution.env]\nA = "${B:-${C}}"'}, "the host's variable C"),
        (compose("tmpfs: [/cache]"), "`tmpfs`"),
        (compose("volumes: ['/etc:/host']"), "`volumes`"),
        (compose("working_dir: /elsewhere"), "`working_dir`"),
        (compose("command: [serve]"), "`command`"),
        (compose("environment: [A=1]"), "`environment`"),
        ({"files": {"tests/data.bin": LFS_POINTER}}, "tests/data.bin:1: A Git LFS pointer"),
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
    [fault] = read_task(tmp_path / "one", "one").faults
    assert "tests/pipe: not a file" in fault.message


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


def test_compose_that_only_restates_a_trial_is_accepted(tmp_path):
    settings = """\
build: {context: "${CONTEXT_DIR}"}
image: ${MAIN_IMAGE_NAME}
command: [sh, -c, sleep infinity]
environment: ["TEST_DIR=${TEST_DIR}"]
deploy: {resources: {limits: {cpus: "${CPUS}", memory: "${MEMORY}"}}}
volumes: ["${HOST_AGENT_LOGS_PATH}:${ENV_AGENT_LOGS_PATH}"]
platform: linux/amd64
working_dir: /app
ports: ["8888:8888"]
network_mode: none"""
    task = read(tmp_path, **compose(settings))
    assert (task.faults, task.agent_network.mode, task.check_network.mode) == ((), "none", "none")


def test_a_host_variable_is_its_default_whatever_the_host_holds(tmp_path, monkeypatch):
    monkeypatch.setenv("MODE", "from the host")
    toml = """[verifier.env]\nA = "${MODE:-quick}"\nB = "${MODE:-}"\nC = '${MODE:-{"n": 1}}'"""
    task = read(tmp_path, toml=toml)
    assert (task.faults, task.check_env) == ((), {"A": "quick", "B": "", "C": '{"n": 1}'})


CLOSED = "[environment]\nallow_internet = false\n"


@pytest.mark.parametrize(
    ("toml", "agent", "check"),
    [
        ("", "public", "public"),
        (CLOSED, "none", "none"),
        (CLOSED + 'network_mode = "public"', "public", "public"),
        (CLOSED + '[verifier]\nnetwork_mode = "public"', "none", "public"),
        (CLOSED + '[verifier]\nenvironment_mode = "separate"', "none", "none"),
        (CLOSED + "[verifier.environment]", "none", "public"),
        ('[agent]\nnetwork_mode = "no-network"', "none", "public"),
    ],
)
def test_a_phase_has_its_own_network_or_its_environments(tmp_path, toml, agent, check):
    task = read(tmp_path, toml=toml)
    assert (task.faults, task.agent_network, task.check_network) == ((), (agent, ()), (check, ()))


def test_allowed_hosts_are_read_in_any_case(tmp_path):
    toml = '[agent]\nnetwork_mode = "allowlist"\nallowed_hosts = ["Example.ORG.", "*.example.com"]'
    network = read(tmp_path, toml=toml).agent_network
    assert network == ("allowlist", ("example.org", "*.example.com"))


def test_a_separate_check_is_read_with_what_it_is_given(tmp_path):
    toml = """
        artifacts = ["/logs/artifacts/a.patch", {source = "/app", exclude = ["*.o"]}]
        [environment]
        docker_image = "agent:1"
        memory_mb = 512
        [verifier.environment]
        cpus = 4
        [[verifier.collect]]
        command = "sync"
        user = 0
    """
    task = read(tmp_path, toml=toml, files={"tests/Dockerfile": "", "pre_artifacts.sh": ""})
    assert (task.faults, task.check_scope) == ((), "separate")
    assert task.verifier == (None, task.path / "tests/Dockerfile", None, {}, 4, None, 600)
    assert task.artifacts == (("/logs/artifacts/a.patch", ()), ("/app", ("*.o",)))
    assert (task.collect, task.pre_artifacts.name) == ((("sync", 60, "0"),), "pre_artifacts.sh")


def test_a_separate_check_with_no_environment_has_a_copy_of_the_tasks(tmp_path):
    toml = '[verifier]\nenvironment_mode = "separate"\n[environment]\ndocker_image = "a"\ncpus = 3'
    assert read(tmp_path, toml=toml).verifier == (None, None, None, {}, 3, None, 600)


def test_a_limit_is_the_plans_else_the_tasks_else_the_default(tmp_path):
    toml = '[agent]\ntimeout_sec = 5400\n[environment]\ncpus = 1\nstorage = "20G"'
    task = read(tmp_path, toml=toml)
    assert limits_for(Limits(), None) == (1800, 2, 4096, 10240, 1024, 32)
    assert limits_for(Limits(), task) == (5400, 1, 4096, 20480, 1024, 32)
    assert limits_for(Limits(timeout_sec=60, cpus=8), task)[:2] == (60, 8)


def test_a_set_keeps_the_digest_that_release_0_1_1_pinned(tmp_path):
    tomls = {
        "a": "",
        "b": '[metadata]\ncheck_scope = "workspace"\n[agent]\ntimeout_sec = 5',
        "c": '[metadata]\ncheck_scope = "filesystem"',
        "d": '[verifier]\nenvironment_mode = "separate"',
        "e": '[metadata]\ncheck_scope = "filesystem"\n[verifier.environment]',
        "f": 'artifacts = 3\n[metadata]\nlong = true\n[agent]\nnetwork_mode = "other"',
        "g": "[metadata]\nlong = true\n[agent]\ntimeout_sec = -1",
    }
    for name, toml in tomls.items():
        folder = tmp_path / "tasks" / name
        folder.mkdir(parents=True)
        (folder / "task.toml").write_text(toml)
    manifest = task_manifest(document(), tmp_path)
    scopes = [task.check_scope for task in manifest.tasks[:5]]
    assert scopes == ["filesystem", "workspace", "filesystem", "separate", "separate"]
    stored = TaskManifest.model_validate_json(manifest.model_dump_json())
    pinned = "sha256:b167f65f93c6943a8ecf31df3fc4279baa996ee241b93eb61fee1a729e9ce7a6"
    assert manifest.digest == manifest_digest(stored.tasks) == pinned
