"""citizen-bot report"""

import sys
from enum import StrEnum
from typing import Annotated

import typer

from citizen_bot.cli.options import BundlePath

app = typer.Typer()


class Format(StrEnum):
    MD = "md"
    HTML = "html"


@app.command()
def report(
    bundle: BundlePath,
    kind: Annotated[
        Format,
        typer.Option(
            "--format",
            case_sensitive=False,
            help="md: the summary. html: the full report with transcripts, as one file.",
        ),
    ] = Format.MD,
) -> None:
    """Verify a bundle and print its summary, or the full report."""
    from citizen_bot.verifier.verify import verify

    verification = verify(bundle)
    if kind is Format.HTML:
        from citizen_bot.report.html import html_report

        sys.stdout.writelines(html_report(verification, bundle))
    else:
        from citizen_bot.report.markdown import bundle_report

        sys.stdout.write(bundle_report(verification))
    if not verification.valid:
        raise typer.Exit(1)
