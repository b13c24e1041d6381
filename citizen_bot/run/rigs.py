"""The rig for each rule."""

import socket
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from citizen_bot.core.hashing import digest
from citizen_bot.core.redaction import Redactor
from citizen_bot.plan.document import PlanDocument
from citizen_bot.run.audit import audit
from citizen_bot.run.bench import prepare
from citizen_bot.run.qualification import attempt as qualification
from citizen_bot.run.rig import Rig
from citizen_bot.run.trial import run_trial
from citizen_bot.tasks.task import load_tasks


def run_id(run_dir: Path) -> str:
    """Labels a folder's containers, so that a resume removes its own leftovers and no others."""
    place = f"{socket.gethostname()}:{run_dir.resolve()}"
    return digest(place.encode(errors="surrogateescape"))[-16:]


@contextmanager
def open_rig(
    document: PlanDocument, root: Path, run_dir: Path, names: Collection[str], redactor: Redactor
) -> Iterator[Rig]:
    if document.plan.rule == "qualification":
        with qualification.prepare(document, root, run_id(run_dir), run_dir, redactor) as rig:
            yield rig
    else:
        tasks = [task for task in load_tasks(document, root) if task.name in names]
        with prepare(document, root, tasks, run_id(run_dir)) as bench:
            yield Rig(bench.manifests, partial(audit, bench), partial(run_trial, bench))
