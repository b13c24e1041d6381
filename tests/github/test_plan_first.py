"""Item 1 of the standard: each check, and a bundle in which it fails."""

import base64
import hashlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from citizen_bot.bundle.ancestry import BrokenProofError, Proof
from citizen_bot.verifier.item01_plan import CHECKS
from citizen_bot.verifier.verify import verify
from tests.support.forger import Forger, appended, both, in_json, text
from tests.support.github.campaign import Study
from tests.support.github.edits import log_deviation
from tests.support.github.fake import fake_github

LATE = "2099-01-01T00:00:00Z"
EARLY = "2001-01-01T00:00:00Z"


@pytest.fixture(scope="module")
def resumed(tmp_path_factory):
    """A workflow's bundle with two starts, and a deviation logged between them."""
    with fake_github() as github:
        study = Study(github, tmp_path_factory.mktemp("resumed")).register()
        first = study.dispatch()
        first.admitted()
        first.shard(1, attempts=3)
        first.published()
        log_deviation(study.file)
        github.register(study.root)
        github.merge(study.campaign(), study.root)
    return study.root / "bundles" / study.name


def authorization(keys, value):
    return in_json("run.json", keys, value)


def in_ticket(change):
    def edit(forger):
        with forger.json("run.json") as document:
            change(document)

    return edit


def swap_commits(authorization):
    authorization["registration"]["plan_commit"] = authorization["starts"][1]["commit"]


def backdate_commit(authorization):
    objects, commit = (
        authorization["registration"]["objects"],
        authorization["registration"]["plan_commit"],
    )
    objects[commit] = base64.b64encode(base64.b64decode(objects[commit]) + b"x").decode()


def trial_before_the_commit(forger):
    with forger.record(1) as entries:
        entries[0]["at"] = EARLY


MERGED_LATE = both(
    authorization("registration/merged_at", LATE),
    authorization("registration/answer/merged_at", LATE),
)
CASES = [
    ("merged-first", MERGED_LATE, "after the first trial"),
    (
        "merged-first",
        authorization("registration", None),
        "either exploratory or has a registration",
    ),
    ("github-answer", authorization("registration/merged_at", EARLY), "GitHub answered"),
    ("github-answer", authorization("registration/answer/base/ref", "side"), "base branch"),
    (
        "github-answer",
        authorization("registration/answer/merged_at", None),
        "not describe a merged",
    ),
    (
        "job-after-merge",
        authorization("starts/0/workflow_run/started_at", EARLY),
        "before the plan merged",
    ),
    ("job-after-merge", authorization("starts/1/workflow_run/ref", "refs/heads/side"), "ran from"),
    ("committed-first", trial_before_the_commit, "committed at"),
    ("committed-first", in_ticket(backdate_commit), "does not hash to its ID"),
    ("ancestry", in_ticket(swap_commits), "is not an ancestor"),
    ("ancestry", authorization("starts/0/commit", None), "names no commit"),
    ("plan-frozen", text("plan.md", "The question", "The question "), "differs from what merged"),
    ("plan-frozen", authorization("registration/objects", {}), "is missing"),
    ("deviations-published", text("plan.md", "an hour", "a minute"), "left out or reworded"),
    ("deviations-published", appended("plan.md", "- 2027-01-03: More.\n"), "not that of the run"),
    ("sections-filled", text("plan.md", "The question of this example.", ""), "Question is empty"),
    ("starts-listed", authorization("starts/0", ...), "some are left out"),
    (
        "starts-listed",
        authorization("starts/0/kind", "exploratory"),
        "resumes a start that is not listed",
    ),
    ("starts-listed", authorization("starts/1/kind", "first"), "second first start"),
    ("starts-listed", authorization("starts/1/kind", "exploratory"), "label does not fit"),
    ("starts-listed", authorization("starts/0/plan", "sha256:" + "1" * 64), "another version"),
    ("start-stands", authorization("starts/1/begins_anew", True), "no part of the run"),
    ("budget-sliced", authorization("starts/1/forfeited_usd", 30), "slices come to $120.00"),
]


def test_an_honest_bundle_passes_every_check_and_each_check_can_fail(resumed):
    found = verify(resumed)
    assert found.valid and {check.status for check in found.items[0].checks} == {"verified"}
    assert [entry.text for entry in found.run.deviations] == ["The run paused for an hour."]
    # tests/verifier/test_design.py makes `design` fail.
    assert {rule for rule, _, _ in CASES} | {"design"} == {rule.slug for rule in CHECKS}


@pytest.mark.parametrize(("rule", "edit", "cause"), CASES, ids=[case[2] for case in CASES])
def test_a_check_fails_with_its_cause(resumed, tmp_path, rule, edit, cause):
    forger = Forger(resumed, tmp_path)
    edit(forger)
    forger.repair_hashes()
    found = verify(forger.path)
    causes = [finding.message for finding in found.items[0].findings if finding.rule == rule]
    assert cause in " ".join(causes) and not found.valid


def stored(kind, body):
    raw = b"%s %d\0%s" % (kind, len(body), body)
    return hashlib.sha1(raw).hexdigest(), base64.b64encode(raw).decode()


def test_a_parent_named_in_a_commit_message_proves_nothing():
    commit, raw = stored(b"commit", b"tree " + b"0" * 40 + b"\n\nparent " + b"a" * 40 + b"\n")
    assert not Proof({commit: raw}).descends(commit, "a" * 40)


@given(st.binary(max_size=200), st.sampled_from([b"tree", b"blob", b"commit"]))
def test_objects_of_any_content_give_a_clean_refusal(body, kind):
    inner, inner_raw = stored(kind, body)
    commit, raw = stored(b"commit", b"tree %s\n%s" % (inner.encode(), body))
    proof = Proof({commit: raw, inner: inner_raw})
    assert not proof.descends(commit, "a" * 40)
    with pytest.raises(BrokenProofError):
        proof.file_at(commit, "plans/a.md")
