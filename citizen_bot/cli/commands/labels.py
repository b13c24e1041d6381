"""citizen-bot labels: the sample on which people check a judge."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from citizen_bot.cli.options import BundlePath

app = typer.Typer()
labels = typer.Typer(no_args_is_help=True, help="Have people label a sample of a judge's answers.")
app.add_typer(labels, name="labels")


@labels.command("export")
def export(
    bundle: BundlePath,
    sheet: Annotated[Path, typer.Argument(metavar="SHEET", help="The CSV file to write.")],
) -> None:
    """Write the sample as a spreadsheet, with no arms or verdicts."""
    from citizen_bot.run.labelling import export_sample

    count = export_sample(bundle, sheet)
    print(
        f"Wrote {count} answers to {sheet}.\n"
        "Have someone who has not seen the bundle put pass or fail in the label column. Then:\n"
        f"  citizen-bot labels import {bundle} {sheet} --by people --labeller NAME"
    )


@labels.command("import")
def import_(
    bundle: BundlePath,
    sheet: Annotated[Path, typer.Argument(metavar="SHEET", help="The filled-in CSV or TSV file.")],
    by: Annotated[
        Literal["people", "model"],
        typer.Option(help="Who made the labels. Only people's make a judge count."),
    ],
    labeller: Annotated[str, typer.Option(help="Their names, or the model's. This is published.")],
) -> None:
    """Make a labelled copy of the bundle, beside it, and verify that."""
    from citizen_bot.report.terminal import show_verification
    from citizen_bot.run.labelling import import_labels
    from citizen_bot.verifier.verify import verify

    if not 0 < len(labeller.strip()) <= 200:
        raise typer.BadParameter("Give 1 to 200 characters.", param_hint="--labeller")
    labelled = import_labels(bundle, sheet, by, labeller.strip())
    show_verification(verify(labelled))
    print(f"Wrote {labelled}. Publish it in a pull request, and keep the original as it is.")
