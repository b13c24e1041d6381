"""citizen-bot audit"""

import os
from typing import Annotated

import typer

from citizen_bot.cli.options import PlanPath

app = typer.Typer()


@app.command()
def audit(
    plan: PlanPath,
    task: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Audit only this task. May be given again."),
    ] = None,
) -> None:
    """Prove a plan's tasks and arms, with no model call."""
    from citizen_bot.plan.document import read_plan
    from citizen_bot.report.terminal import show, show_findings
    from citizen_bot.run.audit_alone import audit_plan, page

    result, manifests = audit_plan(plan, task or [], os.environ)
    reward = read_plan(plan).plan.tasks.reward
    show(page(result, manifests, reward))
    if findings := result.findings(reward):
        print()
        show_findings(findings)
        raise typer.Exit(1)
