"""Recognising a release's pull request, and reviewing it. Its files are read as data."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from pathlib import Path

from citizen_bot.bundle.index import INDEX
from citizen_bot.claims.changes import added_claims, changed_files, measured_code
from citizen_bot.claims.check import Notes, claims_in, links_in, read_notes, review_claims
from citizen_bot.claims.library import Cited, Library
from citizen_bot.claims.model import ClaimsReview
from citizen_bot.claims.release import ReleasedBundle, ReleaseReview, Unpublished
from citizen_bot.core.git import GitError, git
from citizen_bot.core.hashing import file_digest
from citizen_bot.github.history import History
from citizen_bot.github.ledger import Ledger
from citizen_bot.plan.document import repository_root
from citizen_bot.verifier.model import Verification

_VERSION = r"v?\d+\.\d+[\w.+-]*"
_LABEL = re.compile(
    r"(?:(?:type|kind) ?[:/] ?)?releases?(?:[ -](?:pr|plz|please|candidate))?|autorelease ?:.*",
)
_BRANCH = re.compile(
    r"release-please-.*|releaser-pleaser-.*|release-plz[-/].*|changeset-release/.*|releases?/.+"
    rf"|(?:[\w-]+/)?(?:(?:prepare|prep)[-_/])?release(?:[-_/](?:{_VERSION}|v\d+|prep\w*|next))?"
    rf"|(?:rel/|(?:bump[-_/]version|version[-_]bump)[-_/]?)(?:to-)?(?:{_VERSION})?|{_VERSION}"
)
_TITLE = re.compile(
    r"\W*(?:(?:chore|ci|build)(?:\([^)]*\))?!?[:\]] *)?"
    rf"(?:(?:prepare |prep |cut )?(?:for |the )?(?:release|releasing|publish|version)\b:?"
    rf"(?: *$| *\(|.{{0,60}}?\b(?:{_VERSION}|v\d+)| (?:main|master|packages)\b)"
    rf"|(?:prepare|prep)(?: for)? {_VERSION}|bump (?:the )?version\b|v{_VERSION}|\d+\.\d+\.\d)"
    r"|(?:chore|ci|build)\(release\): *(?:v?\d|prepare|publish|release|bump|version)"
)
_TAGS = ("--match=*[0-9].[0-9]*", "--match=v[0-9]*")
# A pre-release is not the last release: the bundles before it belong to this one too.
_PRE_RELEASES = [
    f"--exclude=*[0-9]{mark}{word}*"
    for word in ("rc", "alpha", "beta", "dev", "pre", "next", "a[0-9]", "b[0-9]")
    for mark in ("", "[-.]")
]


def is_release(title: str, branch: str, labels: Iterable[str]) -> bool:
    return bool(
        any(_LABEL.fullmatch(label.lower().strip()) for label in labels)
        or _BRANCH.fullmatch(branch.lower())
        or _TITLE.match(title.lower())
    )


def _is_the_run(ledger: Mapping[str, History], verification: Verification) -> bool:
    history = ledger.get(verification.run.plan_name) if verification.run else None
    return history is not None and history.is_the_run(verification.ledger_digest)


def review_files(files: Iterable[Path]) -> ClaimsReview:
    """Each file is read against its own repository or, with no bundles there, against this one."""
    ledger = cache(lambda root: Ledger.fetch(root).histories())

    @cache
    def library(root: Path) -> Library:
        return Library(root, lambda verification: _is_the_run(ledger(root), verification))

    reviews = []
    for path in dict.fromkeys(files):
        notes = Notes(str(path), list(claims_in(read_notes(path))), path)
        root = repository_root(path)
        root = root if (root / "bundles").is_dir() else repository_root(Path(path.name))
        reviews.append(review_claims([notes], library(root)))
    return ClaimsReview(
        claims=tuple(claim for review in reviews for claim in review.claims),
        findings=tuple(finding for review in reviews for finding in review.findings),
    )


def review_release(
    root: Path, *, base: str, head: str, title: str, body: str, ledger: Mapping[str, History]
) -> ReleaseReview:
    """`root` is a work tree of `head`, with full history and tags."""
    library = Library(root, lambda verification: _is_the_run(ledger, verification))
    described = list(claims_in(body))
    # A title is not Markdown: it hides nothing, and relies on the description's links.
    links, literal = links_in(body), re.sub(r"[<~\[]", r"\\\g<0>", title.strip())
    titled = [made._replace(links=links) for made in claims_in(literal)]
    texts = [
        Notes("title", titled),
        Notes("description", described),
        *added_claims(root, base, head),
    ]
    claims = review_claims(texts, library)
    since = _last_release(root, base)
    present = [f"bundles/{index.parent.name}" for index in sorted(root.glob(f"bundles/*/{INDEX}"))]
    new = set(changed_files(root, since, head, "bundles")) if since else None
    cited = {path for claim in claims.claims for path in claim.bundles}
    shown = [path for path in present if new is None or f"{path}/{INDEX}" in new or path in cited]
    opened = filter(None, (library.cited(path, library.root) for path in shown))
    return ReleaseReview(
        since=since,
        bundles=tuple(_released(root, head, bundle) for bundle in opened),
        unpublished=tuple(_unpublished(root, ledger)),
        claims=claims.claims,
        findings=claims.findings,
    )


def _last_release(root: Path, base: str) -> str | None:
    try:
        return git(root, "describe", "--tags", "--abbrev=0", *_TAGS, *_PRE_RELEASES, base)
    except GitError:
        return None


def _released(root: Path, head: str, bundle: Cited) -> ReleasedBundle:
    verification = bundle.verification
    run = verification.run if verification and verification.valid else None
    return ReleasedBundle(
        path=bundle.path,
        verification=verification,
        is_the_run=bundle.objection is None,
        code=tuple(measured_code(root, head, run)) if run else (),
    )


def _unpublished(root: Path, ledger: Mapping[str, History]) -> Iterator[Unpublished]:
    for name, history in sorted(ledger.items()):
        starts, result = history.registered_starts, history.result
        index = root / "bundles" / result.name / INDEX if result else None
        if history.begun and not (
            index and index.is_file() and history.is_the_run(file_digest(index))
        ):
            yield Unpublished(
                plan=name,
                started_at=starts[0].at,
                starts=len(starts),
                bundle=result and result.name,
            )
