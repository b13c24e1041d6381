"""citizen-bot claims"""

from pathlib import Path
from typing import Annotated

import typer

from citizen_bot.cli.options import Json

app = typer.Typer()


@app.command()
def claims(
    files: Annotated[list[Path], typer.Argument(metavar="FILE", help="Markdown files.")],
    as_json: Json = False,
) -> None:
    """Check claims in Markdown against the bundles they link to."""
    from citizen_bot.github.release import review_files
    from citizen_bot.report.terminal import show_claims

    review = review_files(files)
    if as_json:
        print(review.model_dump_json(indent=1))
    else:
        show_claims(review)
    if review.findings:
        raise typer.Exit(1)
