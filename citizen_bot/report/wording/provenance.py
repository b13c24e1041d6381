"""Why a result can be believed: the twelve items, the plan's merge, the starts, the deviations."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from citizen_bot.bundle.run import CampaignStart
from citizen_bot.plan.deviations import Deviation
from citizen_bot.report import numbers
from citizen_bot.report.origin import Origin
from citizen_bot.report.page import (
    Block,
    Bullets,
    Fold,
    Footnote,
    Paragraph,
    Table,
    Text,
    Tone,
    joined,
    link,
    prose,
    say,
    section,
    status,
)
from citizen_bot.verifier.model import (
    Basis,
    Claim,
    Item,
    LoggedDeviation,
    Run,
    Status,
    Verification,
)

STATUSES: dict[Status, tuple[Tone, str]] = {
    "verified": ("good", "verified"),
    "not-applicable": ("neutral", "not applicable"),
    "missed": ("bad", "missed"),
    "broken": ("bad", "broken"),
    "not-checked": ("warning", "not checked"),
}
BASES: dict[Basis, str] = {
    "recomputed": "recomputed",
    "github": "recorded by GitHub",
    "declared": "declared",
}
_CLAIMS: dict[Claim, str] = {
    "cost": "cost",
    "pass-rate": "pass rate",
    "judged-outcome": "judged outcomes",
    "unseen-tasks": "tasks that the model has not seen",
}
KEY = Footnote(
    say(
        "Recomputed: from the bundle's raw material. Recorded by GitHub: `verify --online` asks "
        "again. Declared: the author's word."
    )
)
_STOPS = {
    "budget": "reached its budget",
    "paused": "was paused",
    "interrupted": "was interrupted",
    "failed": "failed",
}
_STARTS = {"first": "first start", "resume": "resumed", "exploratory": "exploratory start"}


def evidence(verification: Verification, origin: Origin | None) -> Paragraph:
    parts = [say("Items: **{}**", _tally(verification))]
    if run := verification.run:
        trials = numbers.count(run.planned, "trial")
        parts += [
            _merge(run, origin),
            say("**partial: {} of {}**", f"{run.attempted:,}", trials)
            if run.partial
            else numbers.count(run.attempted, "trial"),
            numbers.count(len(run.starts), "start"),
            numbers.count(len(run.deviations), "deviation"),
        ]
    return Paragraph(joined(" · ", parts))


def _tally(verification: Verification) -> str:
    counts = Counter(item.status for item in verification.items)
    return ", ".join(f"{counts[key]} {word}" for key, (_, word) in STATUSES.items() if counts[key])


def _merge(run: Run, origin: Origin | None) -> Text:
    if run.merge is None:
        return "no merged plan"
    number = run.merge.pull_request
    # The address in a bundle is its author's word, so a comment builds its own.
    plan = link(f"plan PR {number}", origin.pull_request(number) if origin else None)
    if run.first_trial_at is None:
        return say("{} merged {}", plan, numbers.moment(run.merge.merged_at))
    order = "before" if run.merge.merged_at < run.first_trial_at else "after"
    lead = numbers.duration(run.first_trial_at - run.merge.merged_at)
    return say("{} merged {} {} trial 1", plan, lead, order)


def stops(run: Run) -> list[str]:
    """Why a partial run ended."""
    if not run.partial:
        return []
    shards = len(run.starts[-1].budgets_usd)
    said = {stop.shard: stop for stop in run.stops}
    causes = defaultdict(list)
    for shard in range(1, shards + 1):
        stop = said.get(shard)
        if stop is None:
            causes["was killed or lost, and left no word"].append(shard)
        elif not stop.finished:
            detail = f" ({stop.detail.rstrip('.')})" if stop.detail else ""
            causes[_STOPS[stop.reason] + detail].append(shard)
    return [
        f"The run {cause}." if len(stopped) == shards else f"In {_shards(stopped)} the run {cause}."
        for cause, stopped in causes.items()
    ]


def starts(run: Run) -> list[Block]:
    """Every start, whenever there was more than the one that the evidence line counts."""
    if len(run.starts) < 2:
        return []
    lines = ["; ".join(_start(start)) + "." for start in run.starts]
    return section("Every start of this plan", Bullets(lines, essential=True))


def _start(start: CampaignStart) -> Iterator[str]:
    where = f"workflow run {start.workflow_run.id}" if start.workflow_run else "run locally"
    yield f"{numbers.moment(start.at)}: {_STARTS[start.kind]}, {where}"
    if start.begins_anew:
        yield "every earlier start ended before its first trial"
    if start.shards:
        yield f"only {_shards(start.shards)} of {len(start.budgets_usd)}"
    if start.lost_shards:
        lost = _shards(start.lost_shards)
        yield f"the records of {lost} were lost, so those tasks may have run twice"
        yield f"{numbers.usd(start.forfeited_usd)} of the budget is forfeited"


def _shards(shards: Sequence[int]) -> str:
    return f"shard{'s' if shards[1:] else ''} {', '.join(map(str, shards))}"


def deviations(logged: Iterable[Deviation | LoggedDeviation]) -> list[Block]:
    entries = [say("{}: {}", entry.date, prose(entry.text)) for entry in logged]
    return section("Deviations from the plan", Bullets(entries, essential=True))


def goes_without_saying(verification: Verification, item: Item) -> bool:
    """An exploratory run misses item 1 by its nature."""
    return verification.exploratory and item.number == 1 and item.status == "missed"


def missed(verification: Verification) -> list[Item]:
    items = (item for item in verification.items if item.status == "missed")
    return [item for item in items if not goes_without_saying(verification, item)]


def shortfall(item: Item) -> Text:
    """A missed item, with the claims that it removes."""
    claims = " or ".join(_CLAIMS[claim] for claim in item.removes)
    removal = f" It removes any claim about {claims}." if claims else ""
    return say("{} item {}, {}.{}", status("bad", "Missed:"), item.number, item.title, removal)


def twelve_items(verification: Verification, *, brief: bool) -> Fold:
    columns = ["No.", "Item", "Status", "How it is known", *([] if brief else ["Found"])]
    table = Table(columns, [item_cells(item)[: len(columns)] for item in verification.items], "r")
    return Fold(f"The twelve items: {_tally(verification)}", [table, KEY], unfold=True)


def item_cells(item: Item) -> list[Text]:
    return [
        str(item.number),
        item.title,
        status(*STATUSES[item.status]),
        ", ".join(word for basis, word in BASES.items() if basis in item.bases)
        or prose(item.summary),
        prose(item.summary) if item.bases else "",
    ]


def checks(item: Item) -> Table:
    rows = [
        [
            prose(f"{check.statement} ({check.reason})" if check.reason else check.statement),
            status(*STATUSES[check.status]),
            BASES[check.basis],
        ]
        for check in item.checks
    ]
    return Table(["Check", "Status", "How it is known"], rows)
