"""Holding each claim in a Markdown text to the bundles that it links to."""

import textwrap
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from citizen_bot.claims.library import Cited, Library, Objection
from citizen_bot.claims.model import Claim, ClaimsReview
from citizen_bot.claims.passages import MARKER, Passage, Sentence, sections, sentences
from citizen_bot.claims.statements import Statement, statements
from citizen_bot.claims.support import Floor, Gain, backing, subject_of
from citizen_bot.core.errors import InputError
from citizen_bot.core.files import MIB, read_text
from citizen_bot.core.findings import Finding

MAX_FILE_BYTES = 2 * MIB
MAX_LINES = 100_000
_NOUNS = {"cost": "cost", "tokens": "tokens", "pass-rate": "pass rate", "speed": "speed"}
_UNLINKED = Objection(
    "claim-link",
    "it links to no bundle",
    "Add `[evidence](bundles/NAME)` to its paragraph or, for a title, to the description. "
    f"If it is no claim about the agent, end the sentence with `{MARKER}`.",
)


class Made(NamedTuple):
    """A claim as it was written."""

    sentence: Sentence
    statements: tuple[Statement, ...]
    links: tuple[str, ...]


class Notes(NamedTuple):
    """The claims of one text."""

    source: str
    made: Sequence[Made]
    path: Path | None = None  # None for the title or the description of a pull request.


def read_notes(path: Path) -> str:
    text = read_text(path, MAX_FILE_BYTES)
    if len(text.splitlines()) > MAX_LINES:
        raise InputError(f"{path}: longer than {MAX_LINES:,} lines. Move old entries elsewhere.")
    return text


def claims_in(markdown: str) -> Iterator[Made]:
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
                    yield Made(sentence, tuple(stated), links)


def links_in(markdown: str) -> tuple[str, ...]:
    return _links(passage for section in sections(markdown) for passage in section)


def _links(passages: Iterable[Passage]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(link for passage in passages for link in passage.links))


def review_claims(texts: Iterable[Notes], library: Library) -> ClaimsReview:
    judged = [_judge(made, notes, library) for notes in texts for made in notes.made]
    return ClaimsReview(
        claims=tuple(claim for claim, _ in judged),
        findings=tuple(finding for _, finding in judged if finding),
    )


def _judge(made: Made, notes: Notes, library: Library) -> tuple[Claim, Finding | None]:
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


def _intervals(cited: Cited, statement: Statement, sentence: str) -> list[Gain | Floor]:
    verification = cited.verification
    if cited.objection or verification is None or verification.analysis is None:
        return []
    wanted = (subject_of(sentence, verification.analysis), statement.metric)
    return [each for each in backing(verification) if (each.subject, each.metric) == wanted]


def _supports(cited: Cited, statement: Statement, sentence: str) -> bool:
    return any(each.supports(statement) for each in _intervals(cited, statement, sentence))


def _strongest(cited: Sequence[Cited], unmet: Sequence[Statement]) -> tuple[str, ...]:
    """About the same metrics if the bundles allow it, or else about any."""
    sound = [c.verification for c in cited if c.verification and not c.objection]
    worded = [(each.metric, text) for v in sound for each in backing(v) if (text := each.wording)]
    metrics = {statement.metric for statement in unmet}
    apt = [text for metric, text in worded if metric in metrics]
    return tuple(dict.fromkeys(apt or [text for _, text in worded]))


def _objection(
    cited: Sequence[Cited], statement: Statement, sentence: str, wording: Sequence[str]
) -> Objection:
    sound = next((each for each in cited if not each.objection), None)
    if sound is None or sound.verification is None:
        return next((each.objection for each in cited if each.objection), _UNLINKED)
    offer = " or ".join(f"“{text}”" for text in wording[:3])
    fix = f"The strongest supported wording is {offer}." if offer else "Remove the claim."
    if not backing(sound.verification):
        return Objection("claim-verdict", f"`{sound.path}` has no verdict that backs a claim", fix)
    if not _intervals(sound, statement, sentence):
        message = f"the plan of `{sound.path}` registered no test of that"
        fix += " To claim this, name the test under `comparisons` in a new plan."
        return Objection("claim-unregistered", message, fix)
    if not statement.has_interval or statement.direction == "level":
        return Objection("claim-interval", f"no interval in `{sound.path}` gives that figure", fix)
    return Objection("claim-interval", f"it says more than `{sound.path}` shows", fix)
