"""Images, arms and manifests, in real containers."""

import json
import signal
import subprocess
import sys
import uuid

import pytest

from citizen_bot.agents.adapter import Placement
from citizen_bot.agents.command import Command
from citizen_bot.bundle.manifest import listing_digest
from citizen_bot.core.errors import CheckFailedError
from citizen_bot.sandbox.containers import Spec, Yard
from tests.support.bench import bench_for, gateway_for, left_by, pinned, play, script_task
from tests.support.places import ROOT

ARMS = {"bare": {"role": "control"}, "candidate": {"role": "treatment", "components": ["kit"]}}
KILLED = """
import os, pathlib, sys
from tests.support.bench import *
with bench_for(pathlib.Path(sys.argv[1]), sys.argv[2]) as bench, gateway_for(bench) as gateway:
    play(bench, gateway, "waits", on_entry=lambda e: e.type == "output" and os.kill(os.getpid(), 9))
"""


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def refusals(plan):
    with pytest.raises(CheckFailedError) as refused, bench_for(plan):
        pass
    return [(finding.rule, finding.message) for finding in refused.value.findings]


def test_an_arm_holds_its_components_and_the_shared_agent(tmp_path, engine, small_image):
    write(tmp_path, {"kit/a.txt": "a", "kit/sub/run": "echo kit", "agent/bin/tool": "echo tool"})
    (tmp_path / "kit/alias").symlink_to("a.txt")
    for program in ("kit/sub/run", "agent/bin/tool"):
        (tmp_path / program).chmod(0o755)
    script = (
        "tool; ~/.kit/sub/run; touch ~/.kit/sub/new && echo own; touch /opt/citizen/agent/x; true"
    )
    script_task(tmp_path, "one", script)
    agent = {"command": ["bash", "-c", "{instruction}"], "source": {"path": "agent"}}
    kit = {"kind": "files", "path": "kit", "target": "/home/agent/.kit"}
    plan, run_id = (
        pinned(tmp_path, small_image, agent=agent, components={"kit": kit}, arms=ARMS),
        uuid.uuid4().hex,
    )
    with bench_for(plan, run_id) as bench, gateway_for(bench) as gateway:
        write(tmp_path, {"kit/sub/run": "echo edited", "tasks/one/tests/test.sh": "echo edited"})
        played = play(bench, gateway, "one", "candidate")
        assert len(engine.api.volumes({"label": bench.yard.label})["Volumes"]) == 1
    assert {"tool", "kit", "own"} < set(played.output.split())
    assert "Read-only file system" in played.output
    assert played.reward == 0
    manifests = bench.manifests
    assert manifests.arms["bare"].files == ()
    assert [(f.path, f.kind, f.components) for f in manifests.arms["candidate"].files] == [
        ("/home/agent/.kit/a.txt", "file", ("kit",)),
        ("/home/agent/.kit/alias", "link", ("kit",)),
        ("/home/agent/.kit/sub/run", "executable", ("kit",)),
    ]
    assert listing_digest(manifests.agent) == bench.plan.agent.source.digest
    assert left_by(engine, run_id) == []
    assert not bench.scratch.exists()


def test_a_tasks_own_image_gives_the_agent_a_workspace_it_can_write(tmp_path, small_image):
    dockerfile = (
        f"FROM {small_image}\nWORKDIR /srv/code\nCOPY old .\nENV FROM_IMAGE=yes\n"
        'ENTRYPOINT ["false"]\nRUN chmod 444 old && chmod 555 .\n'
    )
    files = {"environment/Dockerfile": dockerfile, "environment/old": "4"}
    script = "echo $FROM_IMAGE $PWD; echo 2 >> old; mv old answer.txt"
    script_task(tmp_path, "built", script, files=files)
    toml = f'[environment]\ndocker_image = "{small_image}"\nworkdir = "/bin/work"\n'
    script_task(tmp_path, "named", script, toml=toml, files={"environment/old": "4"})
    with bench_for(pinned(tmp_path, small_image)) as bench, gateway_for(bench) as gateway:
        built, named = play(bench, gateway, "built"), play(bench, gateway, "named")
    assert (built.output, built.reward) == ("yes /srv/code\n", 1)
    assert (named.output, named.reward) == ("/usr/bin/work\n", 1)
    assert [image.origin for image in bench.manifests.images.values()] == [
        "dockerfile",
        "docker_image",
    ]


def test_a_dockerfile_that_does_not_build_names_its_task(tmp_path, small_image):
    dockerfile = f"FROM {small_image}\nCOPY missing .\n"
    script_task(tmp_path, "bad", "true", files={"environment/Dockerfile": dockerfile})
    with (
        pytest.raises(CheckFailedError, match=r"task bad did not build.*missing"),
        bench_for(pinned(tmp_path, small_image)),
    ):
        pass


def test_an_image_is_taken_by_its_digest_and_not_by_its_name(engine, small_image):
    digest = engine.image_digest(small_image)
    assert engine.pinned("a-name-that-moved", digest).id == digest
    with pytest.raises(CheckFailedError, match=f"here it is {digest}"):
        engine.pinned(small_image, "sha256:" + "1" * 64)


def test_fault_15_the_operators_settings_stay_out(tmp_path, small_image, monkeypatch):
    hooks = json.dumps({"hooks": {"SessionStart": []}})
    write(tmp_path, {"home/.claude/settings.json": hooks})
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path / "home/.claude"))
    script_task(tmp_path, "looks", "ls -A ~; echo $CLAUDE_CONFIG_DIR")
    with bench_for(pinned(tmp_path, small_image)) as bench, gateway_for(bench) as gateway:
        assert play(bench, gateway, "looks").output == "\n"
        monkeypatch.setattr(
            Command, "undeclared", lambda *_: ["plugin x is loaded but not declared"]
        )
        played = play(bench, gateway, "looks")
    assert (played.ending, played.exit.detail) == (
        "wrong-setup",
        "plugin x is loaded but not declared",
    )


def test_fault_15_an_image_may_not_bring_agent_settings(tmp_path, small_image):
    dockerfile = f"FROM {small_image}\nCOPY s /home/agent/.claude/settings.json\n"
    script_task(
        tmp_path, "one", "true", files={"environment/Dockerfile": dockerfile, "environment/s": "{}"}
    )
    [(rule, message)] = refusals(pinned(tmp_path, small_image))
    assert rule == "undeclared-settings"
    assert message.endswith("/home/agent/.claude/settings.json")


def test_nothing_may_name_the_hosts_home_or_checkout(tmp_path, small_image, monkeypatch):
    monkeypatch.setattr("pathlib.Path.home", lambda: tmp_path.parent / "someone")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    home = tmp_path.parent / "someone"
    write(tmp_path, {"hooks.json": json.dumps({"hooks": {"command": f"{home}/hook.sh"}})})
    script_task(tmp_path, "one", "true", toml=f'[environment.env]\nDATA = "/a:{tmp_path}/data"\n')
    agent = {"env": {"NOTES": f"{home}/notes", "ALIKE": f"{home}-else", "BELOW": f"/mnt{home}"}}
    components = {"kit": {"kind": "hooks", "path": "hooks.json"}}
    assert refusals(
        pinned(tmp_path, small_image, agent=agent, components=components, arms=ARMS)
    ) == [
        ("host-path", "`agent.env.NOTES` names this machine's home folder"),
        ("host-path", "hooks.json of component kit names this machine's home folder"),
        ("host-path", "Task one: the variable DATA names this machine's checkout"),
    ]


@pytest.mark.parametrize(
    ("target", "fault"),
    [("/bin/kit", "through a link"), ("/tests/kit", "reserved"), ("/app", "folder's place")],
)
def test_a_component_must_land_where_it_says(tmp_path, small_image, target, fault):
    script_task(tmp_path, "one", "true")
    kit = {"kind": "files", "path": "notes.md", "target": target}
    found = refusals(pinned(tmp_path, small_image, components={"kit": kit}, arms=ARMS))
    assert any(rule == "arm-target" and fault in message for rule, message in found)


@pytest.mark.parametrize("agent", [{"command": ["absent"]}, {"name": "codex", "command": []}])
def test_an_agent_that_cannot_start_is_refused_before_any_trial(tmp_path, small_image, agent):
    script_task(tmp_path, "one", "true")
    [(rule, message)] = refusals(pinned(tmp_path, small_image, agent=agent))
    assert (rule, "such file" in message) == ("agent-starts", True)


def test_a_file_that_no_component_supplies_is_refused(tmp_path, small_image, monkeypatch):
    place, stray = Command.place, Placement("/etc/stray", b"x", ())
    monkeypatch.setattr(
        Command, "place", lambda self, parts: place(self, parts) + [stray] * len(parts)
    )
    script_task(tmp_path, "one", "true")
    found = refusals(pinned(tmp_path, small_image))
    assert [rule for rule, message in found if "/etc/stray" in message] == [
        "arm-manifest",
        "one-variable",
    ]


def test_fault_19_the_next_start_removes_a_killed_runs_containers_and_no_others(
    tmp_path, engine, small_image
):
    write(tmp_path, {"agent/tool": ""})
    script_task(tmp_path, "waits", "echo ready; sleep 600")
    agent = {"command": ["bash", "-c", "{instruction}"], "source": {"path": "agent"}}
    plan, run_id, other_id = (
        pinned(tmp_path, small_image, agent=agent),
        uuid.uuid4().hex,
        uuid.uuid4().hex,
    )
    killed = subprocess.run([sys.executable, "-c", KILLED, plan, run_id], cwd=ROOT)
    assert killed.returncode == -signal.SIGKILL
    orphans = left_by(engine, run_id)
    assert len(orphans) == 4  # The relay, the agent, its workspace and its files.
    with Yard(engine, other_id).create(Spec(small_image)) as other:
        with bench_for(plan, run_id):
            assert set(orphans).isdisjoint(left_by(engine, run_id))
        assert (left_by(engine, run_id), left_by(engine, other_id)) == ([], [other.id])
