"""The offline checks of manifests and audits, with one defect each."""

import pytest

from citizen_bot.agents.adapter import GATEWAY
from citizen_bot.bundle.audit import Audit, join_audits
from citizen_bot.bundle.manifest import (
    ArmManifest,
    File,
    Installed,
    Manifests,
    TaskImage,
    join_manifests,
    listing_digest,
    manifest_findings,
)
from citizen_bot.core.errors import CheckFailedError
from citizen_bot.core.hashing import digest
from citizen_bot.plan.document import parse_plan
from citizen_bot.plan.model import Reward
from tests.support.plans import DIGEST, plan_text

ONE, OTHER = digest(b"one"), digest(b"other")
SOURCE = (File(path="a", kind="file", content=ONE),)
PIN = listing_digest(SOURCE)
FILE = Installed(path="/kit/a", kind="file", content=ONE, components=("notes",))
BARE = ArmManifest(agent=None, components={}, files=(), command=("run",), variables=("A",))
VALID = Manifests(
    agent=(),
    sources={"notes": SOURCE},
    arms={
        "bare": BARE,
        "candidate": BARE.model_copy(update={"components": {"notes": PIN}, "files": (FILE,)}),
    },
    images={"t": TaskImage(origin="plan", digest=DIGEST, workdir="/app")},
)
NOTES = {"kind": "files", "path": "kit", "target": "/kit", "digest": PIN}
PLAN = parse_plan(plan_text(components={"notes": NOTES}).encode(), "plan.md").plan


def with_arm(name, **changes):
    return {"arms": VALID.arms | {name: VALID.arms[name].model_copy(update=changes)}}


def with_image(digest, origin="plan"):
    return {"images": {"t": TaskImage(origin=origin, digest=digest, workdir="/app")}}


def test_manifests_that_match_the_plan_pass():
    assert manifest_findings(VALID, PLAN) == []


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"arms": {"bare": BARE}}, "manifests are of"),
        ({"agent": SOURCE}, "agent's files"),
        ({"sources": {"notes": ()}}, "Component notes has the digest"),
        (with_image(OTHER), "Task t has the image"),
        (with_arm("bare", files=(FILE,)), "none of its components supplies"),
        (with_arm("bare", agent=ONE), "holds the agent"),
        (with_arm("bare", variables=("A", "B")), "differ in their variables"),
        (with_arm("candidate", components={"notes": ONE}), "not those it declares"),
        (with_arm("candidate", files=()), "nothing of component notes"),
        (
            with_arm("candidate", files=(FILE.model_copy(update={"content": OTHER}),)),
            "not a file of",
        ),
    ],
)
def test_each_defect_is_named(change, cause):
    findings = manifest_findings(VALID.model_copy(update=change), PLAN)
    assert any(cause in finding.message for finding in findings)


def test_joining_keeps_an_image_that_a_resume_replaced():
    first, second = (VALID.model_copy(update=with_image(d, "dockerfile")) for d in (ONE, OTHER))
    image = join_manifests([first, second]).images["t"]
    assert (image.digest, image.earlier) == (OTHER, (ONE,))
    with pytest.raises(CheckFailedError, match="different arms"):
        join_manifests([VALID, VALID.model_copy(update=with_arm("bare", command=("other",)))])


def test_an_arm_that_names_the_gateways_port_of_format_1_is_the_same_arm():
    then, now = (
        VALID.model_copy(update=with_arm("bare", command=("run", f"{address}/v1")))
        for address in ("http://127.0.0.1:8080", GATEWAY)
    )
    assert join_manifests([then, now]).arms["bare"].digest == now.arms["bare"].digest


def test_a_failed_rebuild_survives_joining():
    failed, clean = (Audit(tasks={}, builds={"bare": (ONE, second)}) for second in (OTHER, ONE))
    assert [finding.rule for finding in join_audits([failed, clean]).findings(Reward())] == [
        "arm-rebuild"
    ]
