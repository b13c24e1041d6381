"""The log's line for each request of a trial: answered, failed or refused.

A line holds numbers, the plan's model names and the gateway's own words. It never holds text from a
client or a provider, which can quote a key or a message. That text is in the trial's record.
"""

import logging
from collections import Counter

from citizen_bot.bundle.charge import Charge
from citizen_bot.bundle.record import Channel, Request
from citizen_bot.gateway.admission import RefusedError

_log = logging.getLogger(__name__)

MAX_FREE_LINES = 100  # Of each kind. No budget keeps a trial from filling the log with these.
_CAUSES_IN_OWN_WORDS = ("trial-cap", "campaign-cap", "closed")


class RequestLog:
    """Writes one trial's lines, each starting with its label."""

    def __init__(self, label: str) -> None:
        self._label = label
        self._free_lines: Counter[str] = Counter()

    def finished(self, request: Request, cost: Charge, seconds: float, fault: str | None) -> None:
        """Logs a billed request. `fault` is what went wrong, in the gateway's own words."""
        high = f" to ${cost.high:.4f}" if cost.high > cost.low else ""
        self._write(
            f"{request.channel} request {request.number} to {request.endpoint} ({request.model}) "
            f"{_outcome(seconds, fault)}; {cost.tokens.prompt} tokens in, "
            f"{cost.tokens.output} out, ${cost.low:.4f}{high}"
        )

    def finished_free(self, channel: Channel, path: str, seconds: float, fault: str | None) -> None:
        """Logs a request to one of the provider's free endpoints."""
        self._write_free("free", f"{channel} request to {path} {_outcome(seconds, fault)}; free")

    def refused(self, channel: Channel, refusal: RefusedError) -> None:
        """Logs a request that was not forwarded."""
        why = refusal.detail if refusal.cause in _CAUSES_IN_OWN_WORDS else "see the trial's record"
        self._write_free(refusal.cause, f"{channel} request refused ({refusal.cause}): {why}")

    def crashed(self, channel: Channel, error: Exception) -> None:
        """Logs a fault of the gateway's own by its type, since its text may quote the request."""
        self._write_free("crash", f"{channel} request broke the gateway: {type(error).__name__}")

    def _write_free(self, kind: str, line: str) -> None:
        self._free_lines[kind] += 1
        if self._free_lines[kind] < MAX_FREE_LINES:
            self._write(line)
        elif self._free_lines[kind] == MAX_FREE_LINES:
            self._write(f"{line}; no more of this kind are logged")

    def _write(self, line: str) -> None:
        # Not warnings: agents retry past most faults, and the trial's outcome reports the rest.
        _log.info("%s: %s", self._label, line)


def _outcome(seconds: float, fault: str | None) -> str:
    return f"failed after {seconds:.2f} s: {fault}" if fault else f"answered in {seconds:.2f} s"
