"""How an item module states its checks.

An item module has `CHECKS = Checks()` and decorates one generator a check. The generator yields
what it finds. If it yields nothing, its statement is verified.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, NamedTuple, TypeVar

from citizen_bot.core.findings import Finding
from citizen_bot.verifier.evidence import Evidence, Trial
from citizen_bot.verifier.model import Basis, Check, Claim, Item, Status
from citizen_bot.verifier.published import Published

HEADLINE: tuple[Claim, ...] = ("cost", "pass-rate")  # A verdict needs both.
REBUILD = "Restore the file, or build the bundle again from its run folders: `citizen-bot bundle`."
ROUNDING_USD = 1e-6  # A sum of costs may pass its limit by this much.
_SHOWN = 10  # Of each kind, for one check.
_WORST_FIRST: tuple[Status, ...] = ("broken", "missed", "not-checked", "verified", "not-applicable")


class Note(NamedTuple):
    kind: Literal["broken", "missed", "caution", "not-applicable", "not-checked"]
    message: str
    file: str | None = None  # Inside the bundle.
    line: int | None = None
    fix: str = ""


def broken(message: str, file: str, line: int | None = None, fix: str = REBUILD) -> Note:
    """No honest run writes this, so the bundle is not valid."""
    return Note("broken", message, file, line, fix)


def missed(message: str, file: str, fix: str) -> Note:
    """The bundle is a true account of a run that fell short of the item."""
    return Note("missed", message, file, None, fix)


def caution(message: str) -> Note:
    """The item is met, but a reader of the verdict should know this."""
    return Note("caution", message)


def not_applicable(reason: str) -> Note:
    return Note("not-applicable", reason)


UNCHECKED = Note("not-checked", "Not checked, since what it rests on is broken.")
S = TypeVar("S")
Examine = Callable[[S], Iterable[Note]]
Register = Callable[[Examine[S]], Examine[S]]


class Rule(NamedTuple):
    slug: str
    basis: Basis
    statement: str
    removes: tuple[Claim, ...]
    subject: type  # What `examine` takes.
    examine: Examine[Any]

    def outcome(self, notes: Iterable[Note]) -> Check:
        return check_of(self.slug, self.basis, self.statement, notes, self.removes)


class Checks(list[Rule]):
    """An item's checks, in the order in which they are written."""

    def add(
        self, slug: str, basis: Basis, statement: str, removes: tuple[Claim, ...] = HEADLINE
    ) -> Register[Evidence]:
        return self._register(Evidence, slug, basis, statement, removes)

    def add_for_each_trial(
        self, slug: str, basis: Basis, statement: str, removes: tuple[Claim, ...] = HEADLINE
    ) -> Register[Trial]:
        """For a check that needs the records, which are read once and not kept."""
        return self._register(Trial, slug, basis, statement, removes)

    def add_for_published(self, slug: str, statement: str) -> Register[Published]:
        """For a check of rows.jsonl or figures.json against what they derive from."""
        return self._register(Published, slug, "recomputed", statement, HEADLINE)

    def add_for_report(self, slug: str, statement: str) -> Register[Published]:
        """For a check of report.md, which has nothing to agree with if the records are broken."""

        def register(examine: Examine[Published]) -> Examine[Published]:
            def guarded(published: Published) -> Iterable[Note]:
                return examine(published) if published.derived.valid else [UNCHECKED]

            return self.add_for_published(slug, statement)(guarded)

        return register

    def _register(
        self, subject: type[S], slug: str, basis: Basis, statement: str, removes: tuple[Claim, ...]
    ) -> Register[S]:
        def register(examine: Examine[S]) -> Examine[S]:
            self.append(Rule(slug, basis, statement, removes, subject, examine))
            return examine

        return register


def check_of(
    slug: str,
    basis: Basis,
    statement: str,
    notes: Iterable[Note],
    removes: tuple[Claim, ...] = HEADLINE,
) -> Check:
    """A check stands as its worst note does."""
    found: dict[str, list[Note]] = defaultdict(list)
    for note in notes:
        found[note.kind].append(note)
    status = next((kind for kind in _WORST_FIRST if found[kind]), "verified")
    faults = [*_shortened(found["broken"]), *_shortened(found["missed"])]
    return Check(
        rule=slug,
        basis=basis,
        statement=statement,
        status=status,
        reason=found[status][0].message if found[status] and not faults else None,
        findings=tuple(_finding(slug, note) for note in faults),
        cautions=tuple(note.message for note in _shortened(found["caution"])),
        removes=removes if faults else (),
    )


def item_of(number: int, title: str, checks: Sequence[Check]) -> Item:
    """An item stands as its worst check does. With no checks it is not checked."""
    if not checks:
        return Item(number=number, title=title, status="not-checked", summary="Not checked.")
    worst = min(checks, key=lambda check: _WORST_FIRST.index(check.status))
    return Item(
        number=number,
        title=title,
        status=worst.status,
        summary=worst.findings[0].message if worst.findings else worst.reason or worst.statement,
        checks=tuple(checks),
        removes=tuple(dict.fromkeys(claim for check in checks for claim in check.removes)),
    )


def _shortened(notes: list[Note]) -> list[Note]:
    if len(notes) <= _SHOWN + 1:
        return notes
    more = f"There are {len(notes) - _SHOWN} more like this."
    return [*notes[:_SHOWN], notes[_SHOWN]._replace(message=more, file=None, line=None)]


def _finding(slug: str, note: Note) -> Finding:
    return Finding(
        rule=slug,
        message=note.message,
        fix=note.fix,
        file=note.file,
        line=note.line,
        severity="error" if note.kind == "broken" else "warning",
    )
