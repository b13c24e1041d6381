"""Format 1's digests keep their values, even once a later release adds an optional field."""

import pytest

from citizen_bot.bundle.manifest import ArmManifest, Installed
from citizen_bot.qualification.model import CaseOutline
from citizen_bot.tasks.manifest import TaskEntry, manifest_digest
from tests.support.plans import DIGEST

ARM = "sha256:053f4afa44ff338ede2d8dd5a2b04c9ce869e2c422b191c03c2111d539af051b"
CASE = "sha256:15da599ec84767426ec54e7414def95df4ad46454e7700cc3fae10540c327e14"
TASKS = "sha256:49e171d8ca397026099eaede582a66a4cf5e4d732de5cda75a538fd6e4c70364"


class LaterFile(Installed):
    added: int = 0


class LaterArm(ArmManifest):
    files: tuple[LaterFile, ...]
    added: int = 0


class LaterCase(CaseOutline):
    added: int = 0


class LaterTask(TaskEntry):
    case: LaterCase | None = None
    added: int = 0


def arm(kind, **more):
    file = {"path": "/n", "kind": "file", "content": DIGEST, "components": ["n"]}
    fields = {"components": {"n": DIGEST}, "command": ["sh"], "variables": ["HOME"]}
    return kind(agent=None, files=[file], **fields, **more)


def task(kind, **more):
    case = {"task_id": "t", "group_id": "g", "split": "held_out", "source_class": "log"}
    case |= {"source_sha256": "0", "label_method": "m", "facts": ()}
    case |= {"goal": DIGEST, "answer": DIGEST}
    return kind(name="t", digest=DIGEST, long=True, case=case, **more)


@pytest.mark.parametrize("kind", [ArmManifest, LaterArm])
def test_an_arms_digest_is_fixed(kind):
    assert arm(kind).digest == ARM


@pytest.mark.parametrize("kind", [TaskEntry, LaterTask])
def test_the_digests_of_a_task_set_and_a_case_are_fixed(kind):
    assert (manifest_digest([task(kind)]), task(kind).case.digest) == (TASKS, CASE)


def test_a_later_field_counts_once_it_is_set():
    assert arm(LaterArm, added=1).digest != ARM
    assert manifest_digest([task(LaterTask, added=1)]) != TASKS
