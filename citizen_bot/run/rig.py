"""What the runner needs in order to make one attempt, whatever the plan's rule."""

import threading
from collections.abc import Callable
from dataclasses import dataclass

from citizen_bot.bundle.audit import Audit
from citizen_bot.bundle.manifest import Manifests
from citizen_bot.bundle.record import Ending, Entry
from citizen_bot.gateway.server import Gateway
from citizen_bot.plan.schedule import Slot

Perform = Callable[[Slot, Callable[[Entry], None], Gateway, threading.Event], Ending]


@dataclass(frozen=True)
class Rig:
    manifests: Manifests
    audit: Callable[[], Audit]
    perform: Perform  # Appends everything between a record's start and its finish.
