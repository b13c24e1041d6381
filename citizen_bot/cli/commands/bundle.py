"""citizen-bot bundle"""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()


@app.command()
def bundle(
    run_dirs: Annotated[
        list[Path], typer.Argument(metavar="RUN_DIR", help="Shards, or a folder of them.")
    ],
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Where it goes. [default: the repository's bundles/]"),
    ] = None,
) -> None:
    """Join the shards of a run, whole or partial, into a bundle."""
    from citizen_bot.github.ledger import record_bundle
    from citizen_bot.report.terminal import show_verification
    from citizen_bot.run.assemble import assemble
    from citizen_bot.run.gather import project_root
    from citizen_bot.verifier.verify import verify

    root = project_root(run_dirs[0])
    path = assemble(run_dirs, out or root / "bundles")
    verification = verify(path)
    show_verification(verification)
    print(f"The bundle is in {path}")
    if not verification.valid:
        raise typer.Exit(1)
    record_bundle(root, path)
