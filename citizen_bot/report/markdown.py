"""A bundle's report.md. It holds no path, digest or clock, so it is the same on every machine."""

from citizen_bot.report.page import Fold, Page, present, section
from citizen_bot.report.render.markdown import to_markdown
from citizen_bot.report.wording import figures, inputs, result
from citizen_bot.report.wording.findings import findings_table
from citizen_bot.verifier.model import Verification


def bundle_report(verification: Verification) -> str:
    run = verification.run
    blocks = present(
        result.question(run.question if run else ""),
        *result.standing(verification, None),
        *findings_table(result.listed(verification), None),
        *result.bundle_blocks(verification),
        Fold(figures.PER_TASK, present(result.per_task(verification))),
        *(section(inputs.MONEY, inputs.money(run)) if run else []),
        *(inputs.reproduction(run) if run else []),
        result.LEFT_TO_THE_REVIEWER,
    )
    return to_markdown(Page(result.headline(verification), blocks))
