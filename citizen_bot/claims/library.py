"""The bundles of one repository: finding the one that a link means, and verifying each once."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from citizen_bot.bundle.index import INDEX
from citizen_bot.core.errors import InputError
from citizen_bot.verifier.model import Verification

_ADDRESS = re.compile(r"(?:https?:)?//[^/]+/(?P<repository>[^/]+/[^/]+)/", re.IGNORECASE)
_IN_BUNDLES = re.compile(r"(?:^|/)(bundles/[^/]+)")


class Objection(NamedTuple):
    rule: str
    message: str
    fix: str


class Cited(NamedTuple):
    path: str  # In the repository.
    verification: Verification | None  # None if it cannot be read.
    objection: Objection | None  # Why it backs no claim at all.


class Library:
    def __init__(self, root: Path, is_the_run: Callable[[Verification], bool]) -> None:
        """`is_the_run` asks the ledger. It is called only for a bundle that could back a claim."""
        self.root = root.resolve()
        self._is_the_run = is_the_run
        self._opened: dict[Path, Cited] = {}
        self._linked: dict[tuple[tuple[str, ...], Path], list[Cited]] = {}

    def all_cited(self, links: tuple[str, ...], folder: Path) -> list[Cited]:
        """Remembered, since each claim of a table or a paragraph has the same links."""
        if (links, folder) not in self._linked:
            found = {each.path: each for link in links if (each := self.cited(link, folder))}
            self._linked[links, folder] = list(found.values())
        return self._linked[links, folder]

    def cited(self, link: str, folder: Path) -> Cited | None:
        """The bundle that a link in a file in `folder` points at or into, if it does."""
        target = unquote(re.split(r"[?#]", link)[0])
        address, named = _ADDRESS.match(target), _IN_BUNDLES.search(target)
        places = [] if address else [folder / target, self.root / target.lstrip("/")]
        if named and (address or re.match(r"(?:\.\./)*(?:blob|tree)/", target)):
            places.append(self.root / named[1])
        path = next(filter(None, map(self._bundle_at, places)), None)
        if path is None:
            return _missing(link) if named else None
        found = self.open(path)
        merge = found.verification and found.verification.run and found.verification.run.merge
        if address and merge and address["repository"].lower() != merge.repository.lower():
            return _missing(link)
        return found

    def _bundle_at(self, place: Path) -> Path | None:
        try:
            place = place.resolve(strict=True)
        except (OSError, ValueError, RuntimeError):
            return None
        inside = (each for each in (place, *place.parents) if each.is_relative_to(self.root))
        return next((each for each in inside if (each / INDEX).is_file()), None)

    def open(self, path: Path) -> Cited:
        if path not in self._opened:
            self._opened[path] = self._examine(path)
        return self._opened[path]

    def _examine(self, path: Path) -> Cited:
        # Late: notes that cite no bundle are checked without loading the statistics.
        from citizen_bot.verifier.verify import verify

        name = path.relative_to(self.root).as_posix()
        try:
            verification = verify(path)
        except InputError:
            return Cited(name, None, _unverified(name))
        return Cited(name, verification, self._objection(name, verification))

    def _objection(self, name: str, verification: Verification) -> Objection | None:
        if not verification.valid:
            return _unverified(name)
        if verification.exploratory:
            fix = "Remove the claim, or merge a plan and link to the bundle of its run."
            return Objection("claim-exploratory", f"`{name}` is exploratory", fix)
        if not _IN_BUNDLES.fullmatch(name):
            message = f"`{name}` is outside `bundles/`, where bundles are checked and shown"
            return Objection("claim-link", message, "Move the bundle there by pull request.")
        if not self._is_the_run(verification):
            message = f"`{name}` is not the run that the ledger holds for its plan"
            fix = "Link to the bundle that the plan's one registered run published."
            return Objection("claim-ledger", message, fix)
        return None


def _unverified(name: str) -> Objection:
    fix = f"See why with `citizen-bot verify {name}`."
    return Objection("claim-unverified", f"`{name}` does not verify", fix)


def _missing(link: str) -> Cited:
    fix = "Link to a bundle's folder in this repository, such as `bundles/NAME`."
    return Cited(
        link, None, Objection("claim-link", f"`{link}` is no bundle of this repository", fix)
    )
