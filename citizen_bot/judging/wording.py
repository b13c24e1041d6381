"""Item 8: what a model judge decided, and whether people agree with it."""

from citizen_bot.core import numbers
from citizen_bot.core.page import Block, Bullets, Fold, Table, Text, prose, say, section, status
from citizen_bot.report.model import Agreement, BiasAudit, Judging
from citizen_bot.report.wording.verdict import RATE, format_interval


def judge_blocks(judging: Judging | None) -> list[Block]:
    if judging is None:
        return []
    standing = (
        status("good", "It counts.") if judging.counts else status("bad", "It does not count.")
    )
    undecided = f" and left {judging.undecided:,} undecided" if judging.undecided else ""
    facts = [
        say("{} {}", standing, prose(judging.reason or "")),
        say(
            "`{}` accepted {} of {}{} (intention to treat). It cost {}, which is in no arm's cost.",
            judging.model,
            f"{judging.accepted:,}",
            numbers.count(judging.answers, "answer"),
            undecided,
            numbers.usd_between(judging.cost_low_usd, judging.cost_high_usd),
        ),
        _kappa(judging.agreement, judging.kappa_floor),
    ]
    tables = [Table(["Bias audit", "Outcome", "Found"], list(map(_audit, judging.audits)))]
    if judging.agreement:
        tables.append(_confusion(judging.agreement))
    audits = Fold("Bias audits and confusion matrix", tables, unfold=True)
    return section("The judge", Bullets(facts), audits)


def _kappa(agreement: Agreement | None, floor: float) -> Text:
    if agreement is None:
        return f"No labels yet. Cohen's κ must reach {numbers.exact(floor)}."
    places = numbers.places_apart([agreement.kappa.estimate], floor, 2)
    return say(
        "Cohen's κ is **{}** against a floor of {}, on {} declared as made by {} ({}).",
        format_interval(agreement.kappa, RATE._replace(places=places), floor),
        numbers.exact(floor),
        numbers.count(agreement.sample, "label"),
        agreement.by,
        agreement.labeller,
    )


def _audit(audit: BiasAudit) -> list[Text]:
    outcomes = {"passed": status("good", "passed"), "failed": status("bad", "failed")}
    outcome = outcomes.get(audit.status, status("neutral", "not applicable"))
    return [audit.name.replace("-", " "), outcome, prose(audit.message)]


def _confusion(agreement: Agreement) -> Table:
    cells = agreement.confusion
    rows = [
        ["Judge: pass", str(cells.both_pass), str(cells.only_judge)],
        ["Judge: fail", str(cells.only_people), str(cells.both_fail)],
    ]
    return Table(["Answers", "Label: pass", "Label: fail"], rows, "lrr")
