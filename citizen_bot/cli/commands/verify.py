"""citizen-bot verify"""

from typing import Annotated

import typer

from citizen_bot.cli.options import BundlePath, Json

app = typer.Typer()


@app.command()
def verify(
    bundle: BundlePath,
    as_json: Json = False,
    online: Annotated[
        bool, typer.Option("--online", help="Also ask GitHub to confirm what it recorded.")
    ] = False,
) -> None:
    """Check a bundle's twelve items and derive every figure again."""
    from citizen_bot.report import stored
    from citizen_bot.verifier.verify import with_confirmation

    verification = stored.verify(bundle)
    if online and verification.valid:
        from citizen_bot.github.online import confirm

        answer = confirm(bundle)
        verification = with_confirmation(verification, answer.confirmed, answer.findings)
    if as_json:
        print(verification.model_dump_json(indent=2))
    else:
        from citizen_bot.report.terminal import show_verification

        show_verification(verification)
    if not verification.valid:
        raise typer.Exit(1)
