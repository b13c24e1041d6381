"""Reply IDs that come twice, and messages that stand for earlier ones."""

import pytest

from citizen_bot.bundle.record import Message, Repeat
from citizen_bot.run.assemble import assemble
from citizen_bot.verifier.verify import verify
from tests.support.runs import Attempt, MadeUpRun


def findings(run, attempt):
    return verify(assemble(run.write(attempt), run.root / "bundles")).findings


@pytest.mark.parametrize(
    ("response_id", "differs", "is_flagged"),
    [
        ("chatcmpl-887", None, True),
        ("chatcmpl-887", "answer", False),
        ("chatcmpl-887", "tool_input", False),
        ("chatcmpl-887", "input_tokens", False),
        ("msg_01a7c9e2b4d6f8", "input_tokens", True),
    ],
)
def test_a_repeated_id_needs_the_same_content_too(tmp_path, response_id, differs, is_flagged):
    class OneId(MadeUpRun):
        def entries(self, slot, attempt):
            named = {"response_id": response_id}
            made = super().entries(slot, attempt)
            return [
                each.model_copy(update=named) if each.type == "reply" else each for each in made
            ]

    def attempt(slot):
        own = 1000 + slot.position if differs == "input_tokens" else f'"{slot.position}"'
        return Attempt(True, **({differs: own} if differs else {}))

    found = findings(OneId(tmp_path, tasks=1, exploratory=True), attempt)
    assert [finding.rule for finding in found].count("real-repeats") == is_flagged


@pytest.mark.parametrize(
    ("of", "start", "count", "is_whole"),
    [(5, 2, 5, True), (5, 2, 6, False), (4, 4, 1, False), (6, 0, 1, False), (99, 0, 1, False)],
)
def test_a_repeat_must_lie_within_an_earlier_conversation(tmp_path, of, start, count, is_whole):
    class Repeating(MadeUpRun):
        def entries(self, slot, attempt):
            repeats = Repeat(of=4, start=1, count=3), Repeat(of=of, start=start, count=count)
            added = [
                Message(id=number, parent=number - 1, role="repeat", content=None, repeats=repeat)
                for number, repeat in enumerate(repeats, 5)
            ]
            made = super().entries(slot, attempt)
            return [*made[:-2], *added, *made[-2:]]

    found = findings(Repeating(tmp_path, tasks=1, exploratory=True), lambda _: Attempt(True))
    assert ("transcripts-whole" not in [finding.rule for finding in found]) == is_whole
