"""citizen-bot doctor"""

import os
from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()


@app.command()
def doctor(
    plan: Annotated[
        Path | None, typer.Argument(metavar="PLAN", help="Also check this plan's image and keys.")
    ] = None,
) -> None:
    """Say whether this machine can run trials, and what to fix."""
    from citizen_bot.core.errors import PrerequisiteError
    from citizen_bot.plan.document import read_plan
    from citizen_bot.report.terminal import show
    from citizen_bot.run.doctor import examine, page

    diagnoses = list(examine(read_plan(plan).plan if plan else None, os.environ))
    show(page(diagnoses))
    if any(diagnosis.tone == "bad" for diagnosis in diagnoses):
        raise typer.Exit(PrerequisiteError.exit_code)
