"""What an API's error means, and whether a stream has begun its output, in any protocol."""

import re
from typing import Any, Literal

Fault = Literal[
    "outage",  # The same request may succeed later.
    "account",  # No request will succeed until someone pays or mends the key.
    "context",  # The prompt does not fit the model, which is the agent's own doing.
]

# Matched at the start of a field only, since further on a message may quote the request.
_ACCOUNT = re.compile(
    r"insufficient[_ ](quota|balance|credits)|billing_(error|hard_limit|not_active)"
    r"|\w*spend_limit_reached|your credit balance is too low"
    r"|you have reached your specified [\w ]*usage limits"
)
_CONTEXT = re.compile(
    r"(prompt|input) is too long|request_too_large|context_(length|window)_exceeded"
    r"|maximum (context|prompt) length|exceeds?[_ ](the )?(available )?context"
    r"|exceeds the maximum number of tokens"
)
_REQUESTS_OWN = re.compile(r"invalid_|permission_|not_found|authentication_|\w*(policy|filter)")
_OPENING_EVENTS = (
    "message_start",
    "ping",
    "keepalive",
    "response.created",
    "response.queued",
    "response.in_progress",
)


def fault_of(status: int, reply: object) -> Fault | None:
    """Returns the kind of an error, or None if it is another mistake in the request.

    `reply` is the parsed body or, with status 200, the event that holds the error.
    """
    error = _error_in(reply)
    fields = [str(error.get(name) or "")[:2000].lower() for name in ("type", "code", "message")]
    if status == 200 and re.fullmatch(r"[45]\d\d", fields[1]):  # A router quotes the real status.
        status = int(fields[1])
    if status == 402 or any(map(_ACCOUNT.match, fields)):
        return "account"
    if status != 429 and any(map(_CONTEXT.search, fields)):
        return "context"
    if status == 200:
        return None if any(map(_REQUESTS_OWN.match, fields[:2])) else "outage"
    return "outage" if status in (408, 429, 499) or (status >= 500 and status != 501) else None


def _error_in(reply: object) -> dict[str, Any]:
    match reply:
        case {"response": {"error": dict(error)}} | {"error": dict(error)}:
            return error
        case {"error": str(message)}:
            return {"message": message}
        case [first, *_]:
            return _error_in(first)
    return reply if isinstance(reply, dict) else {}


def has_no_output(event: object) -> bool:
    """Returns whether a stream's event only opens it, keeps it alive or reports an error."""
    match event:
        case {"type": "response.failed", "response": dict(response)}:
            return not response.get("output")
        case {"type": str(kind)}:
            return kind == "error" or kind in _OPENING_EVENTS
        case {"choices": list(choices)}:
            return all(map(_is_empty_choice, choices))
        case {"error": error}:
            return bool(error)
    return False


def _is_empty_choice(choice: object) -> bool:
    match choice:
        case {"delta": dict(delta)} if isinstance(choice, dict):
            said = any(value for name, value in delta.items() if name != "role")
            return not said and choice.get("finish_reason") in (None, "", "error")
    return False
