"""Item 11: field checks. A replay has the sample ratio alone, as planned against completed."""

from collections import Counter
from collections.abc import Iterator

from citizen_bot.bundle.index import ROWS
from citizen_bot.verifier.checks import Checks, Note, figure_notes, missed
from citizen_bot.verifier.evidence import Evidence, Published

CHECKS = Checks()
_RESUME = "Resume the run with `citizen-bot run`, if its bundle is not yet published."


@CHECKS.add("sample-ratio", "recomputed", "Each arm made the attempts that were planned for it.")
def _sample_ratio(evidence: Evidence) -> Iterator[Note]:
    ratio = evidence.analysis.sample_ratio if evidence.analysis else None
    if ratio and ratio.mismatch:
        message = f"The arms' counts differ from the assigned split (p = {ratio.p_value:.2g})"
        yield missed(message, ROWS, _RESUME)
    if evidence.partial:
        made = Counter(row.arm for row in evidence.rows)
        planned = Counter(slot.arm for slot in evidence.schedule.values())
        counts = ", ".join(
            f"{arm} made {made[arm]} of {planned[arm]}" for arm in evidence.plan.arms
        )
        yield missed(f"The run is partial: of the planned attempts, {counts}", ROWS, _RESUME)


@CHECKS.add_for_published(
    "sample-ratio-derived",
    "The sample-ratio test derives again. Novelty, CUPED and dilution do not apply to a replay.",
)
def _derived(published: Published) -> Iterator[Note]:
    yield from figure_notes(published, 11)
