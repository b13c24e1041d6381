"""citizen-bot reprice"""

from pathlib import Path
from typing import Annotated

import typer

from citizen_bot.cli.options import BundlePath, Json

app = typer.Typer()


@app.command()
def reprice(
    bundle: BundlePath,
    prices: Annotated[
        Path, typer.Option(metavar="FILE", help="A price table in YAML or JSON, or another plan.")
    ],
    as_json: Json = False,
) -> None:
    """Show a bundle's figures at other prices, as a hypothetical."""
    from citizen_bot.verifier import reprice as repricer

    repricing = repricer.reprice(bundle, repricer.read_prices(prices))
    if as_json:
        print(repricing.model_dump_json(indent=2))
    else:
        from citizen_bot.report.terminal import show_repricing

        show_repricing(repricing)
