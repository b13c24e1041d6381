"""What a campaign asks the primary model, and how its answer is read. The same in every arm."""

import re
from collections.abc import Iterable

from citizen_bot.bundle.record import ToolCall
from citizen_bot.core.errors import InputError
from citizen_bot.core.files import parse_json
from citizen_bot.plan.case_outline import seal
from citizen_bot.plan.source_page import SourceText

_PAGE_NAME = "tool-output.txt"
PAGE_PATH = f"/opt/citizen/{_PAGE_NAME}"
_FENCE = re.compile(r"^```\w*[ \t]*$", re.MULTILINE)


def instruction(goal: str, output: str) -> str:
    return (
        f"Task: {goal}\n\n"
        "Reply with one JSON value and nothing else. Work from the tool output below. "
        f"All of it is also in {PAGE_PATH}: if you need omitted lines, read them there.\n\n"
        f"<tool_output>\n{output}</tool_output>"
    )


def sealed_answer(reply: str | None, source: SourceText) -> str | None:
    """The JSON that is the whole reply, or else its last code block, or else its last line."""
    text = (reply or "").strip()
    for candidate in (text, *_FENCE.split(text)[1:-1:2][-1:], text.rpartition("\n")[2]):
        try:
            return seal(parse_json(candidate, "the answer"), source)
        except (InputError, RecursionError, UnicodeEncodeError):
            continue
    return None


def recoveries(calls: Iterable[ToolCall]) -> int:
    return sum(_PAGE_NAME in call.input for call in calls)
