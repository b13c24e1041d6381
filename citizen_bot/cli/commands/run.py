"""citizen-bot run"""

import os
import re
from pathlib import Path
from typing import Annotated

import typer

from citizen_bot.cli.options import PlanPath
from citizen_bot.core.errors import InputError

app = typer.Typer()


@app.command()
def run(
    plan: PlanPath,
    exploratory: Annotated[
        bool, typer.Option("--exploratory", help="Run with no merged plan. It backs no claim.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print the schedule and the cost ceiling only.")
    ] = False,
    shard: Annotated[
        str, typer.Option(metavar="I/N", help="Run one of N shards; `bundle` joins them.")
    ] = "1/1",
    run_dir: Annotated[
        Path | None, typer.Option(help="For the records. [default: under .citizen-bot/runs]")
    ] = None,
    forfeit: Annotated[
        bool, typer.Option("--forfeit", help="Give up a lost shard's budget and run it again.")
    ] = False,
) -> None:
    """Run or resume a plan's trials, then bundle and verify them."""
    from citizen_bot.cli import running

    job = running.checked_shard(plan, _parse_shard(shard), run_dir, exploratory=exploratory)
    if dry_run:
        running.show_schedule(job)
    else:
        running.run_locally(job, os.environ, exploratory=exploratory, forfeit=forfeit)
        if job.count == 1:
            running.show_bundle(running.bundle_run(job, job.root / "bundles"))
        else:
            folder = running.shown(job.folders)
            print(f"Shard {shard} is done. When all are, run: citizen-bot bundle {folder}")


def _parse_shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"([0-9]{1,3})/([0-9]{1,3})", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise InputError(f"--shard {text}: write it as I/N, with I from 1 to N, such as 2/3.")
    return int(match[1]), int(match[2])
