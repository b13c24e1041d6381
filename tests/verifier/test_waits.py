"""Waits and second launches favour an arm, so a record must show that each was due."""

import pytest

from citizen_bot import verify
from tests.support.bundles import build_bundle
from tests.support.forger import Forger


@pytest.fixture(scope="module")
def valid(tmp_path_factory):
    return build_bundle(tmp_path_factory.mktemp("valid"), tasks=2)


def long_wait(entries):
    ended = entries.first("exit")
    wait = {"type": "wait", "at": ended["at"], "channel": "agent", "seconds": 3600}
    entries.insert(entries.index(ended), wait)


def second_launch(entries):
    at, ended = entries.index(entries.first("exit")), entries.first("exit")
    failed = {"type": "launch-failed", "at": ended["at"], "reason": "an outage"}
    entries[at:at] = [failed, entries.first("launch"), entries.first("running")]


def free_answer(entries):
    entries.first("reply")["unanswered"] = True


@pytest.mark.parametrize(
    ("edit", "says"),
    [
        (long_wait, "longer than its agent had been running"),
        (second_launch, "launched again after a model had answered"),
        (free_answer, "is marked unanswered, and is not"),
    ],
)
def test_a_forged_entry_is_caught(valid, tmp_path, edit, says):
    forger = Forger(valid, tmp_path)
    with forger.record(1) as entries:
        edit(entries)
    forger.derive_again()
    found = verify(forger.path)
    assert not found.valid
    assert any(says in finding.message for finding in found.findings), found.findings
