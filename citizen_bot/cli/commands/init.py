"""citizen-bot init"""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()


@app.command()
def init(
    action: Annotated[
        str, typer.Option(metavar="OWNER/REPO@REF", help="Where the Action is, best by commit.")
    ],
) -> None:
    """Write the workflows, a starter plan and a starter task here."""
    from citizen_bot.github import scaffold

    for line in scaffold.initialise(Path.cwd(), action):
        print(line)
    if action != "./" and not scaffold.is_pinned(action):
        print(f"\nWarning: {action} can move, and it handles your model key. Prefer a commit ID.")
    print(f"\n{scaffold.NEXT_STEPS}")
