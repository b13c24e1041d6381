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
    exclude_failing: Annotated[
        bool,
        typer.Option(
            "--exclude-failing", help="Write the failing tasks into the plan's tasks.exclude."
        ),
    ] = False,
) -> None:
    """Prove a plan's tasks and arms, with no model call."""
    from citizen_bot.core.findings import errors
    from citizen_bot.plan.pin import exclude_tasks
    from citizen_bot.report.numbers import count
    from citizen_bot.report.terminal import show, show_findings
    from citizen_bot.run.audit_command import audit_plan, exclusion_reasons, page

    result, manifests = audit_plan(plan, task or [], os.environ)
    show(page(result, manifests))
    if result.findings:
        print()
        show_findings(result.findings)
    faults = set(errors(result.findings))
    if result.failed and not exclude_failing:
        print("\nTo leave the failing tasks out of the plan, add --exclude-failing.")
    elif result.failed and not task and result.audit.tasks.keys() <= result.failed.keys():
        print("\nEvery task failed, so none was excluded. Look for a cause that they share.")
    elif result.failed:
        exclude_tasks(plan, exclusion_reasons(result))
        print(f"\nAdded {count(len(result.failed), 'task')} to `tasks.exclude` in {plan}.")
        faults.difference_update(*result.failed.values())
    if faults:
        raise typer.Exit(1)
