"""citizen-bot profile"""

from pathlib import Path
from typing import Annotated

import typer

from citizen_bot.cli.options import Json

app = typer.Typer()


@app.command()
def profile(
    file: Annotated[Path, typer.Argument(metavar="PROFILE", help="Written by `qualify`.")],
    workload: Annotated[
        Path,
        typer.Option(help="JSON with harness, harness_version, primary_model, primary_provider."),
    ],
    source_class: Annotated[
        str | None, typer.Option(help="The class of the output that would be shortened.")
    ] = None,
    selector: Annotated[
        Path | None, typer.Option(help="The settings of the selector that would run.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Say if a profile covers a workload. Prints `select`, or `off` and why with exit 1."""
    from citizen_bot.core.files import MIB, read_json
    from citizen_bot.qualification.profile import check_profile
    from citizen_bot.qualification.settings import read_settings
    from citizen_bot.report.escape import one_line, terminal_safe

    settings = read_settings(selector) if selector else None
    identity = read_json(workload, MIB)
    answer = check_profile(file, identity, source_class=source_class, selector=settings)
    words = (answer.mode, answer.reason, answer.detail) if answer.reason else (answer.mode,)
    print(
        answer.model_dump_json()
        if as_json
        else terminal_safe(one_line(": ".join(filter(None, words))))
    )
    raise typer.Exit(0 if answer.mode == "select" else 1)
