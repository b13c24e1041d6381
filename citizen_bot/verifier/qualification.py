"""The report of a qualification campaign, for a profile to be bound to."""

from pathlib import Path

from citizen_bot.core.errors import CheckFailedError, InputError
from citizen_bot.qualification.report import Report
from citizen_bot.verifier.verify import verify


def verified_report(bundle: Path) -> Report:
    """Derived again from the records. A bundle with no verdict gives none."""
    verification = verify(bundle)
    if verification.valid and verification.qualification is None:
        raise InputError(f"{bundle}: its plan's rule is not `qualification`. Give such a bundle.")
    if verification.qualification is None or verification.withheld:
        raise CheckFailedError(f"{bundle}: {verification.withheld[0]}", verification.findings)
    return verification.qualification
