"""What a pull request may no longer change: a plan that has run, and a published bundle."""

from collections.abc import Iterator
from itertools import zip_longest
from pathlib import PurePosixPath

from citizen_bot.bundle.index import INDEX
from citizen_bot.core.findings import Finding
from citizen_bot.github import remote
from citizen_bot.github.action.proposal import Proposal
from citizen_bot.plan.document import PlanDocument, frozen_part, parse_draft
from citizen_bot.verifier.item01_plan import first_rewritten
from citizen_bot.verifier.model import Run

_EDITED = "The plan is edited above its deviation log after its first trial."
_APPEND = "Undo that, and append a dated entry to the deviation log instead."
_FILES_NAMED = 10


def is_frozen(proposal: Proposal, path: str) -> bool:
    name = PurePosixPath(path).stem
    if history := proposal.ledger.history(name):
        return history.begun and history.plan_path == path
    return proposal.had(path) and proposal.had(f"bundles/{name}/{INDEX}")


def plan_removed(path: str) -> Finding:
    message = "The plan is deleted or renamed after its first trial."
    return Finding(rule="plan-frozen", message=message, fix="Restore it as it was.", file=path)


def plan_findings(proposal: Proposal, document: PlanDocument) -> Iterator[Finding]:
    path = document.path
    before, as_run = proposal.before(path), _as_run(proposal, document)
    registered = frozen_part(as_run or before or b"")
    if document.frozen != registered:
        pairs = zip_longest(document.frozen.splitlines(True), registered.splitlines(True))
        line = next(number for number, (new, old) in enumerate(pairs, 1) if new != old)
        yield Finding(rule="plan-frozen", message=_EDITED, fix=_APPEND, file=path, line=line)
    logged = parse_draft(before, path).deviations if before else ()
    if entry := first_rewritten(logged, document.deviations):
        message = f"The deviation of {entry.date} is changed, moved or removed."
        yield Finding(rule="log-appended", message=message, fix=_APPEND, file=path, line=entry.line)


def _as_run(proposal: Proposal, document: PlanDocument) -> bytes | None:
    """The plan at its first start, so that undoing an edit that slipped through passes."""
    history = proposal.ledger.history(document.name)
    commit = history.registered_starts[0].commit if history else None
    return remote.file_at(proposal.tree, commit, document.path) if commit else None


def bundle_findings(proposal: Proposal, folder: str) -> Iterator[Finding]:
    fix = "Restore the bundle as it was. To correct a result, register a new plan."
    if not proposal.has(folder):
        message = "The bundle is deleted or renamed."
        yield Finding(rule="bundle-frozen", message=message, fix=fix, file=folder)
        return
    changed = [path for path in proposal.changed if path.startswith(f"{folder}/")]
    for path in changed[:_FILES_NAMED]:
        verb = "added" if not proposal.had(path) else "changed" if proposal.has(path) else "deleted"
        yield Finding(rule="bundle-frozen", message=f"The file is {verb}.", fix=fix, file=path)


def since_the_run(proposal: Proposal, run: Run) -> Iterator[Finding]:
    """What has happened to a bundle's plan that the bundle cannot show."""
    path = run.plan_path
    if (raw := proposal.after(path)) is None:
        yield plan_removed(path)
        return
    document = parse_draft(raw, path)
    # An edit that passed its check before the first trial can still be merged after it.
    if document.digest != run.starts[-1].plan:
        yield Finding(rule="plan-frozen", message=_EDITED, fix=_APPEND, file=path)
    for entry in document.deviations[len(run.deviations) :]:
        yield Finding(
            rule="later-deviation",
            message=f"Deviation of {entry.date}, logged after the run's last start: {entry.text}",
            fix="Read the result with it in mind.",
            file=path,
            line=entry.line,
            severity="warning",
        )
