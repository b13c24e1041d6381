"""citizen-bot qualify"""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()
File = Path | None


@app.command()
def qualify(
    output: Annotated[Path, typer.Option(help="Where to write the report. It must be new.")],
    dataset: Annotated[File, typer.Option(help="dataset.json: the labelled cases.")] = None,
    offline: Annotated[
        bool, typer.Option("--offline", help="Try the dataset with no model. Never qualifies.")
    ] = False,
    observations: Annotated[File, typer.Option(help="One entry for each task and arm.")] = None,
    provenance: Annotated[File, typer.Option(help="The workload and its budget.")] = None,
    prices: Annotated[File, typer.Option(help="Dated rates for both models.")] = None,
    selector: Annotated[File, typer.Option(help="The selector's settings. Default: Jev's.")] = None,
    bundle: Annotated[
        File, typer.Option(help="A campaign's bundle, in place of all those.")
    ] = None,
    profile: Annotated[File, typer.Option(help="Where to write the profile, if eligible.")] = None,
) -> None:
    """Decide whether a context selector may omit tool output. Exits 1 if it may not."""
    from citizen_bot.core.errors import InputError
    from citizen_bot.qualification import inputs
    from citizen_bot.qualification.outputs import Outputs
    from citizen_bot.report.terminal import show, show_findings
    from citizen_bot.report.wording.qualification import report_page

    outputs, measured = Outputs(output, profile), (observations, provenance, prices)
    if bundle and not any((dataset, offline, selector, *measured)):
        from citizen_bot.verifier.qualification import verified_report

        report = verified_report(bundle)
    elif dataset and not bundle and offline and not any(measured):
        report = inputs.from_dataset(dataset, selector)
    elif dataset and not bundle and not offline and observations and provenance and prices:
        report = inputs.from_files(dataset, observations, provenance, prices, selector)
    else:
        raise InputError(
            "Give --dataset with --offline, or --dataset with all of --observations, --provenance "
            "and --prices, or --bundle alone."
        )
    show(report_page(report, outputs.write(report), profile is not None))
    show_findings(report.warnings)
    raise typer.Exit(0 if report.eligible else 1)
