"""citizen-bot recheck"""

import os
from typing import Annotated

import typer

from citizen_bot.cli.options import BundlePath, Json

app = typer.Typer()


@app.command()
def recheck(
    bundle: BundlePath,
    task: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Recheck only this task. May be given again."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Run a bundle's checks again on each attempt's stored changes, with no model call."""
    from citizen_bot.plan.document import repository_root
    from citizen_bot.report.terminal import show
    from citizen_bot.run import recheck as rechecking
    from citizen_bot.run.progress import Progress

    with Progress() as progress:
        root = repository_root(bundle)
        result = rechecking.recheck(bundle, root, task or [], os.environ, progress.count)
    if as_json:
        print(result.model_dump_json(indent=2))
    else:
        show(rechecking.page(result))
    if not result.confirmed:
        raise typer.Exit(1)
