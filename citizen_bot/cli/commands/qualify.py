"""citizen-bot qualify and profile"""

from pathlib import Path
from typing import Annotated

import typer

from citizen_bot.cli.options import Json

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
    from citizen_bot.qualification import collect
    from citizen_bot.qualification.profile import Outputs
    from citizen_bot.qualification.wording import report_page
    from citizen_bot.report.terminal import show, show_findings

    outputs, measured = Outputs(output, profile), (observations, provenance, prices)
    if bundle and not any((dataset, offline, selector, *measured)):
        from citizen_bot.qualification.collect import verified_report

        report = verified_report(bundle)
    elif dataset and not bundle and offline and not any(measured):
        report = collect.from_dataset(dataset, selector)
    elif dataset and not bundle and not offline and observations and provenance and prices:
        report = collect.from_files(dataset, observations, provenance, prices, selector)
    else:
        raise InputError(
            "Give --dataset with --offline, or --dataset with all of --observations, --provenance "
            "and --prices, or --bundle alone."
        )
    show(report_page(report, outputs.write(report), profile is not None))
    show_findings(report.warnings)
    raise typer.Exit(0 if report.eligible else 1)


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
