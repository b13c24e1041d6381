"""bundle.json, which lists every other file of a bundle, and the names of those files."""

import re
from typing import Literal

from citizen_bot.bundle.run import Stop, Ticket
from citizen_bot.core.model import Digest, Model

Format = Literal[1, 2]
FORMAT: Format = 2
INDEX = "bundle.json"
PLAN = "plan.md"
TICKET = "run.json"
TASKS = "tasks.json"
MANIFESTS = "manifests.json"
AUDIT = "audit.json"
STOPS = "stops.json"
ROWS = "rows.jsonl"
FIGURES = "figures.json"
REPORT = "report.md"
REQUIRED = (PLAN, TICKET, TASKS, MANIFESTS, AUDIT, STOPS, ROWS, FIGURES, REPORT)

RECORD = re.compile(r"trials/([0-9]{6})\.jsonl\.gz")
# What else a run folder may hand on. A bundle holds no file that nothing verifies.
ATTACHMENT = re.compile(r"judging/(?:[\w-]+/)?[\w-]+\.(?:json|jsonl|jsonl\.gz)", re.ASCII)


class Index(Model):
    format: Format  # The newest of its records' formats.
    tool_version: str  # Of the release that assembled the bundle.
    files: dict[str, Digest]  # By path inside the bundle.


class Stops(Model):
    """stops.json: how each shard last stopped. One that was killed or lost left no word."""

    stops: tuple[Stop, ...]


def bundle_name(plan_name: str, ticket: Ticket) -> str:
    if not ticket.exploratory:
        return plan_name
    start = ticket.starts[-1]
    run = f"run-{start.workflow_run.id}" if start.workflow_run else start.number
    return f"{plan_name}-exploratory-{run}"
