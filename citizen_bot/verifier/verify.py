"""Verifying a bundle: offline, with no Docker, and running nothing that it holds."""

import os
from collections.abc import Sequence
from pathlib import Path

from pydantic import ValidationError

from citizen_bot.bundle.index import INDEX
from citizen_bot.bundle.listing import UnsafeBundleError, fault
from citizen_bot.bundle.read import read_bundle
from citizen_bot.core.findings import Finding, errors
from citizen_bot.core.hashing import digest, file_digest
from citizen_bot.qualification.non_claims import not_shown
from citizen_bot.rules.analysis import without_verdicts
from citizen_bot.rules.model import Analysis
from citizen_bot.rules.non_claims import non_claims
from citizen_bot.verifier.checks import HEADLINE, Rule, item_of
from citizen_bot.verifier.evidence import Evidence
from citizen_bot.verifier.examine import Notes, examine, rules_for
from citizen_bot.verifier.integrity import integrity
from citizen_bot.verifier.items import TITLES, checks_for
from citizen_bot.verifier.model import Check, Item, Verification
from citizen_bot.verifier.published import Published, read_published
from citizen_bot.verifier.summary import name_of, run_of

_INVALID = "The bundle is not valid, so none of its figures can be trusted."


def verify(path: str | os.PathLike[str]) -> Verification:
    """The twelve items. `citizen_bot.verify` also compares the wording of report.md."""
    folder = Path(path)
    faults: list[Finding] = []
    try:
        bundle, faults = read_bundle(folder)
        evidence, notes = examine(bundle)
        published = read_published(bundle, derive(evidence, notes), run_of(evidence))
    except UnsafeBundleError as error:
        return _unreadable(folder, [*error.findings, *faults])
    except (OverflowError, ValidationError) as error:
        if isinstance(error, ValidationError) and error.errors()[0]["type"] != "finite_number":
            raise
        message = "A count, price or date in the bundle is too large to compute with"
        return _unreadable(folder, [fault("well-formed", INDEX, message), *faults])
    for rule in rules_for(bundle, Published):
        notes[rule] += rule.examine(published)
    return settle(derive(evidence, notes, faults))


def derive(evidence: Evidence, notes: Notes, faults: Sequence[Finding] = ()) -> Verification:
    """All that follows from the evidence. `settle` makes it fit to be shown."""
    bundle, analysis = evidence.bundle, evidence.analysis
    items = tuple(_item(number, rules, notes) for number, rules in checks_for(bundle).items())
    withheld = _withheld_by(items, bundle.ticket.exploratory)
    if analysis:
        analysis = without_verdicts(analysis, withheld[0]) if withheld else analysis
        withheld += [note.message for note in analysis.withheld]
    return Verification(
        name=name_of(bundle),
        digest=_index_digest(bundle.path),
        valid=not faults and all(item.status != "broken" for item in items),
        exploratory=bundle.ticket.exploratory,
        verdict=analysis.verdict if analysis else None,
        withheld=tuple(withheld),
        removed=tuple(dict.fromkeys(claim for item in items for claim in item.removes)),
        cautions=tuple(text for item in items for check in item.checks for text in check.cautions),
        integrity=integrity(faults, finished=True),
        items=items,
        run=run_of(evidence),
        analysis=analysis,
        qualification=evidence.qualification,
        judging=evidence.judging,
        non_claims=_non_claims(evidence, analysis),
        rows=tuple(evidence.rows),
    )


def _non_claims(evidence: Evidence, analysis: Analysis | None) -> tuple[str, ...]:
    if evidence.qualification:
        return tuple(not_shown(evidence.plan, evidence.qualification))
    return tuple(non_claims(evidence.plan, evidence.bundle.tasks, analysis)) if analysis else ()


def settle(verification: Verification) -> Verification:
    """A bundle that is not valid shows its faults, and nothing that could be taken for a result."""
    if verification.valid:
        return verification
    kept = ("name", "digest", "valid", "exploratory", "integrity", "items", "run")
    fields = {name: getattr(verification, name) for name in kept}
    return Verification(**fields, verdict=None, withheld=(_INVALID,), removed=HEADLINE)


def with_confirmation(
    verification: Verification, confirmed: Sequence[str], findings: Sequence[Finding]
) -> Verification:
    """Adds to item 1 what GitHub answers now. Where it disagrees, the bundle is not valid."""
    first, denied = verification.items[0], tuple(errors(findings))
    check = Check(
        rule="online",
        basis="github",
        statement=" ".join(["Asked again, GitHub confirms it.", *confirmed]),
        status="broken" if denied else "verified" if confirmed else "not-applicable",
        findings=denied,
        cautions=tuple(finding.message for finding in findings if finding not in denied),
        removes=HEADLINE if denied else (),
    )
    update = {
        "valid": verification.valid and not denied,
        "items": (item_of(1, first.title, [check, *first.checks]), *verification.items[1:]),
        "cautions": verification.cautions + check.cautions,
    }
    return settle(verification.model_copy(update=update))


def _item(number: int, rules: Sequence[Rule], notes: Notes) -> Item:
    checks = {rule: rule.outcome(notes[rule]) for rule in rules}
    raw = {check.status for rule, check in checks.items() if rule.subject is not Published}
    if raw == {"not-applicable"}:  # Then nothing of it is published, unless by a forger.
        checks = {r: c for r, c in checks.items() if r.subject is not Published or c.findings}
    return item_of(number, TITLES[number], list(checks.values()))


def _withheld_by(items: Sequence[Item], exploratory: bool) -> list[str]:
    # An exploratory run always misses item 1. Its verdict stands, labelled, and backs nothing.
    return [
        f"Item {item.number} ({item.title}) is missed: {item.summary.rstrip('.')}."
        for item in items
        if set(HEADLINE) & set(item.removes) and not (exploratory and item.number == 1)
    ]


def _index_digest(folder: Path) -> str:
    index = folder / INDEX
    return file_digest(index) if index.is_file() and not index.is_symlink() else digest(b"")


def _unreadable(folder: Path, faults: Sequence[Finding]) -> Verification:
    unchecked = Verification(
        name=folder.resolve().name,
        digest=_index_digest(folder),
        valid=False,
        exploratory=False,
        verdict=None,
        integrity=integrity(faults, finished=False),
        items=tuple(item_of(number, title, []) for number, title in TITLES.items()),
    )
    return settle(unchecked)
