"""One trial: the agent in a fresh container, and then its check in another."""

import threading
from collections.abc import Callable
from contextlib import ExitStack

from citizen_bot.bundle.record import Ending, Entry
from citizen_bot.gateway.server import Gateway
from citizen_bot.plan.schedule import Slot
from citizen_bot.run.attempt import Attempt
from citizen_bot.run.bench import Bench
from citizen_bot.run.check import collected, run_check
from citizen_bot.sandbox.engine import EngineError
from citizen_bot.sandbox.handover import TooLargeError


def run_trial(
    bench: Bench,
    slot: Slot,
    append: Callable[[Entry], None],
    gateway: Gateway,
    cancelled: threading.Event,
) -> Ending:
    """Appends everything from Launch to Check. Only a completed attempt is checked."""
    with ExitStack() as stack:
        work = None
        with Attempt(bench, slot, append, cancelled).played(gateway) as (ended, container):
            try:
                if ended.ending == "completed":
                    work = stack.enter_context(collected(bench, slot.task, container))
            except (EngineError, TooLargeError) as error:
                ending = "output-limit" if isinstance(error, TooLargeError) else "crash"
                ended = ended.model_copy(update={"ending": ending, "detail": error.message})
            append(ended)
        if work:
            check = run_check(bench, slot.task, work, cancelled)
            if cancelled.is_set() and check.reward is None:
                return "interrupted"  # Which is how a record with no check is read.
            append(check)
    return ended.ending
