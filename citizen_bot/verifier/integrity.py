"""Before the twelve items: the files are the ones that the index lists, and can be read."""

from collections.abc import Sequence

from citizen_bot.bundle.index import INDEX
from citizen_bot.core.findings import Finding
from citizen_bot.verifier.checks import UNCHECKED, broken, check_of, item_of
from citizen_bot.verifier.model import Item

STATEMENTS = {
    "digests": "Every file has the digest that bundle.json gives it.",
    "listed": "The folder holds the listed files and no others.",
    "plain-files": "No file is a link, and no path leaves the folder.",
    "sizes": "The files are within the limits of size.",
    "well-formed": "The files fit their schemas, with no duplicate key or non-finite number.",
}


def integrity(faults: Sequence[Finding], *, finished: bool) -> Item:
    """`finished` is false if a fault stopped the reading, so that the rest is not known."""
    checks = []
    for slug, statement in STATEMENTS.items():
        notes = [broken(each.message, each.file or INDEX) for each in faults if each.rule == slug]
        checks.append(
            check_of(slug, "recomputed", statement, notes if finished else [*notes, UNCHECKED])
        )
    return item_of(0, "Files", checks)
