"""Publishing a private dataset's run: text is replaced by a digest that is keyed by its source."""

from typing import Any

from citizen_bot.bundle.record import Entry, Exit, Message, Output, Refusal, Reply, ToolCall
from citizen_bot.core.hashing import canonical_json, digest
from citizen_bot.qualification.pages import SourceText

_QUOTING = ("crash", "api-error")  # Their details quote the agent.
_ELSEWHERE = "see the run folder's private/trials"


def seal(value: object, source: SourceText) -> str:
    """Returns a digest keyed by the source, so that a short value cannot be guessed from it."""
    return digest(source.key + comparable(value))


def comparable(answer: object) -> bytes:
    """Returns bytes that are equal for equal answers. 1 equals 1.0 but not true, and the order of
    keys does not matter.
    """
    return canonical_json(_whole_numbers(answer))


def without_text(entry: Entry, source: SourceText) -> Entry:
    """Returns the entry with its text sealed. Times, models and token counts stay."""

    def sealed(value: object) -> str | None:
        return None if value is None else seal(ascii(value), source)

    match entry:
        case Message():
            return entry.model_copy(update={"content": sealed(entry.content)})
        case Output():
            return entry.model_copy(update={"text": f"{sealed(entry.text)}\n"})
        case Refusal() if not entry.cause.endswith("-cap"):
            return entry.model_copy(update={"detail": _ELSEWHERE})
        case Reply():
            calls = tuple(
                ToolCall(name="withheld", input=f'"{sealed([call.name, call.input])}"')
                for call in entry.tool_calls
            )
            return entry.model_copy(update={"error": sealed(entry.error), "tool_calls": calls})
        case Exit():
            words = {"answer": sealed(entry.report.answer), "error": sealed(entry.report.error)}
            # With no running time there was no agent to quote, and the detail is the runner's own.
            quotes = entry.ending in _QUOTING and entry.seconds is not None
            detail = f"exit code {entry.code}: {_ELSEWHERE}" if quotes else entry.detail
            report = entry.report.model_copy(update=words)
            return entry.model_copy(update={"detail": detail, "report": report})
        case _:
            return entry


def _whole_numbers(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _whole_numbers(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_whole_numbers(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value
