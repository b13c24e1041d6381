"""`citizen_bot.verify`: the standard's checks, and report.md against what this release writes."""

import os
from pathlib import Path

from citizen_bot.bundle.index import REPORT
from citizen_bot.bundle.pieces import read_pieces
from citizen_bot.report.markdown import bundle_report
from citizen_bot.verifier import verify as standard
from citizen_bot.verifier.model import Verification

_DIFFERS = (
    f"{REPORT} was edited, or written by another release, so its wording is not verified. "
    "`citizen-bot report` writes one that is."
)


def verify(path: str | os.PathLike[str]) -> Verification:
    """Checks the twelve items and derives every figure again from the records.

    A bundle that was tampered with is returned with `valid` false. Other words in its report.md
    leave it valid, with a caution, so that no reader takes them as verified.

    Raises:
        InputError: `path` is not a bundle, or its format is newer than this release.
    """
    verification = standard.verify(path)
    if not verification.valid:
        return verification
    if b"".join(read_pieces(Path(path, REPORT))) == bundle_report(verification).encode():
        return verification
    return verification.model_copy(update={"cautions": (*verification.cautions, _DIFFERS)})
