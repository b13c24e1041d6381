"""Item 6: cost and pass rate shown together, with the Pareto frontier."""

from collections.abc import Iterator

from citizen_bot.bundle.index import REPORT
from citizen_bot.verifier.checks import Checks, Note, broken, figure_notes, letters_only
from citizen_bot.verifier.evidence import Published

CHECKS = Checks()


@CHECKS.add_for_published(
    "frontier-derived", "Each arm's Cost-of-Pass and place on the Pareto frontier derive again."
)
def _derived(published: Published) -> Iterator[Note]:
    yield from figure_notes(published, 6)


@CHECKS.add_for_report("frontier-stated", "report.md names every arm, and marks the dominated.")
def _stated(published: Published) -> Iterator[Note]:
    analysis, report = published.derived.analysis, letters_only(published.report)
    if analysis is None:
        return
    for name, arm in analysis.arms.items():
        if letters_only(name) not in report:
            yield broken(f"It leaves out arm {name}", REPORT)
        elif arm.pareto == "dominated" and "dominated" not in report:
            yield broken(f"It does not say that arm {name} is dominated", REPORT)
