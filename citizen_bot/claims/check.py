"""Checking each claim in a Markdown text against the bundles that it links to."""

import re
import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from citizen_bot.bundle.index import INDEX
from citizen_bot.claims.model import Claim, ClaimsReview
from citizen_bot.claims.passages import MARKER, Passage, Sentence, sections, sentences
from citizen_bot.claims.statements import Statement, statements
from citizen_bot.claims.support import GainInterval, PassRateFloor, subject_of, supported_bounds
from citizen_bot.core.errors import InputError
from citizen_bot.core.files import MIB, read_text
from citizen_bot.core.findings import Finding
from citizen_bot.report.model import Verification

MAX_FILE_BYTES = 2 * MIB
MAX_LINES = 100_000
_NOUNS = {"cost": "cost", "tokens": "tokens", "pass-rate": "pass rate", "speed": "speed"}

_ADDRESS = re.compile(r"(?:https?:)?//[^/]+/(?P<repository>[^/]+/[^/]+)/", re.IGNORECASE)
_IN_BUNDLES = re.compile(r"(?:^|/)(bundles/[^/]+)")


class WrittenClaim(NamedTuple):
    """A claim as it was written."""

    sentence: Sentence
    statements: tuple[Statement, ...]
    links: tuple[str, ...]


class TextClaims(NamedTuple):
    """The claims of one text."""

    source: str
    made: Sequence[WrittenClaim]
    path: Path | None = None  # None for the title or the description of a pull request.


def read_notes(path: Path) -> str:
    """Returns a file's text. Raises InputError if it cannot be read or is too long."""
    text = read_text(path, MAX_FILE_BYTES)
    if len(text.splitlines()) > MAX_LINES:
        raise InputError(f"{path}: longer than {MAX_LINES:,} lines. Move old entries elsewhere.")
    return text


def claims_in(markdown: str) -> Iterator[WrittenClaim]:
    """Yields each sentence that makes a claim, with its links. Non-claims are passed over."""
    seen: set[tuple[object, ...]] = set()
    for section in sections(markdown):
        if section and section[0].is_label and section[0].text.lower() == "what we do not claim":
            continue
        nearby = _links(section)
        for passage in section:
            links = _links([passage]) or (nearby if passage.is_label else ())
            for sentence in sentences(passage):
                stated = statements(sentence.prose)
                # The name of a table's row comes again with each of its cells.
                is_repeat = passage.is_label and (sentence.line, *stated) in seen
                if stated and not is_repeat:
                    seen.add((sentence.line, *stated))
                    yield WrittenClaim(sentence, tuple(stated), links)


def links_in(markdown: str) -> tuple[str, ...]:
    """Returns the targets of the text's links."""
    return _links(passage for section in sections(markdown) for passage in section)


class Objection(NamedTuple):
    """Why a claim is not supported, and how to mend it."""

    rule: str
    message: str
    fix: str


class CitedBundle(NamedTuple):
    """A bundle that a claim links to, with any reason why it can back no claim."""

    path: str  # In the repository.
    verification: Verification | None  # None if it cannot be read.
    objection: Objection | None  # Why it backs no claim at all.


class BundleLibrary:
    """The bundles of a repository. Each is verified once, when it is first cited."""

    def __init__(self, root: Path, is_the_run: Callable[[Verification], bool]) -> None:
        """`is_the_run` asks the ledger. It is called only for a bundle that could back a claim."""
        self.root = root.resolve()
        self._is_the_run = is_the_run
        self._opened: dict[Path, CitedBundle] = {}
        self._linked: dict[tuple[tuple[str, ...], Path], list[CitedBundle]] = {}

    def all_cited(self, links: tuple[str, ...], folder: Path) -> list[CitedBundle]:
        """Returns the bundles that the links point to, each once."""
        if (links, folder) not in self._linked:
            found = {each.path: each for link in links if (each := self.cited(link, folder))}
            self._linked[links, folder] = list(found.values())
        return self._linked[links, folder]

    def cited(self, link: str, folder: Path) -> CitedBundle | None:
        """Returns the bundle that a link in a file in `folder` points at or into, or None."""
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

    def open(self, path: Path) -> CitedBundle:
        """Returns the bundle at `path`, verified."""
        if path not in self._opened:
            self._opened[path] = self._examine(path)
        return self._opened[path]

    def _examine(self, path: Path) -> CitedBundle:
        # Late: notes that cite no bundle are checked without loading the statistics.
        from citizen_bot.verifier.verify import verify

        name = path.relative_to(self.root).as_posix()
        try:
            verification = verify(path)
        except InputError:
            return CitedBundle(name, None, _unverified(name))
        return CitedBundle(name, verification, self._objection(name, verification))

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


def review_claims(texts: Iterable[TextClaims], library: BundleLibrary) -> ClaimsReview:
    """Returns each claim's status against the bundles that it cites, and the findings."""
    judged = [_check_claim(made, notes, library) for notes in texts for made in notes.made]
    return ClaimsReview(
        claims=tuple(claim for claim, _ in judged),
        findings=tuple(finding for _, finding in judged if finding),
    )


_UNLINKED = Objection(
    "claim-link",
    "it links to no bundle",
    "Add `[evidence](bundles/NAME)` to its paragraph or, for a title, to the description. "
    f"If it is no claim about the agent, end the sentence with `{MARKER}`.",
)


def _links(passages: Iterable[Passage]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(link for passage in passages for link in passage.links))


def _check_claim(
    made: WrittenClaim, notes: TextClaims, library: BundleLibrary
) -> tuple[Claim, Finding | None]:
    claim = Claim(
        source=notes.source,
        line=made.sentence.line,
        sentence=made.sentence.text,
        metrics=tuple(dict.fromkeys(statement.metric for statement in made.statements)),
        status="exempt",
    )
    if made.sentence.is_exempt:
        return claim, None
    folder = notes.path.parent if notes.path else library.root
    cited = library.all_cited(made.links, folder)
    claim = claim.model_copy(update={"bundles": tuple(each.path for each in cited)})
    unmet = [s for s in made.statements if not any(_supports(c, s, claim.sentence) for c in cited)]
    if not unmet:
        return claim.model_copy(update={"status": "supported"}), None
    wording = _strongest(cited, unmet)
    objection = _objection(cited, unmet[0], claim.sentence, wording)
    where = "" if notes.path else f"In the {notes.source}: "
    finding = Finding(
        rule=objection.rule,
        message=f"{where}“{textwrap.shorten(claim.sentence, 200, placeholder='…')}” is a claim "
        f"about {_NOUNS[unmet[0].metric]}, and {objection.message}.",
        fix=objection.fix,
        file=notes.source if notes.path else None,
        line=claim.line if notes.path else None,
    )
    return claim.model_copy(update={"status": "unsupported", "supported_wording": wording}), finding


def _intervals(
    cited: CitedBundle, statement: Statement, sentence: str
) -> list[GainInterval | PassRateFloor]:
    verification = cited.verification
    if cited.objection or verification is None or verification.analysis is None:
        return []
    wanted = (subject_of(sentence, verification.analysis), statement.metric)
    return [
        each for each in supported_bounds(verification) if (each.subject, each.metric) == wanted
    ]


def _supports(cited: CitedBundle, statement: Statement, sentence: str) -> bool:
    return any(each.supports(statement) for each in _intervals(cited, statement, sentence))


def _strongest(cited: Sequence[CitedBundle], unmet: Sequence[Statement]) -> tuple[str, ...]:
    """About the same metrics if the bundles allow it, or else about any."""
    sound = [c.verification for c in cited if c.verification and not c.objection]
    worded = [
        (each.metric, text) for v in sound for each in supported_bounds(v) if (text := each.wording)
    ]
    metrics = {statement.metric for statement in unmet}
    apt = [text for metric, text in worded if metric in metrics]
    return tuple(dict.fromkeys(apt or [text for _, text in worded]))


def _objection(
    cited: Sequence[CitedBundle], statement: Statement, sentence: str, wording: Sequence[str]
) -> Objection:
    sound = next((each for each in cited if not each.objection), None)
    if sound is None or sound.verification is None:
        return next((each.objection for each in cited if each.objection), _UNLINKED)
    offer = " or ".join(f"“{text}”" for text in wording[:3])
    fix = f"The strongest supported wording is {offer}." if offer else "Remove the claim."
    if not supported_bounds(sound.verification):
        return Objection("claim-verdict", f"`{sound.path}` has no verdict that backs a claim", fix)
    if not _intervals(sound, statement, sentence):
        message = f"the plan of `{sound.path}` registered no test of that"
        fix += " To claim this, name the test under `comparisons` in a new plan."
        return Objection("claim-unregistered", message, fix)
    if not statement.has_interval or statement.direction == "level":
        return Objection("claim-interval", f"no interval in `{sound.path}` gives that figure", fix)
    return Objection("claim-interval", f"it says more than `{sound.path}` shows", fix)


def _unverified(name: str) -> Objection:
    fix = f"See why with `citizen-bot verify {name}`."
    return Objection("claim-unverified", f"`{name}` does not verify", fix)


def _missing(link: str) -> CitedBundle:
    fix = "Link to a bundle's folder in this repository, such as `bundles/NAME`."
    return CitedBundle(
        link, None, Objection("claim-link", f"`{link}` is no bundle of this repository", fix)
    )
