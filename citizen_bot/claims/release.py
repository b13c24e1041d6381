"""Reviewing a release: its new claims, its bundles, and whether they measured its code."""

import os
import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from pathlib import Path

from citizen_bot.bundle.index import INDEX
from citizen_bot.claims.check import (
    BundleLibrary,
    CitedBundle,
    TextClaims,
    WrittenClaim,
    claims_in,
    links_in,
    read_notes,
    review_claims,
)
from citizen_bot.claims.model import (
    ClaimsReview,
    MeasuredComponent,
    ReleasedBundle,
    ReleaseReview,
    UnpublishedRun,
)
from citizen_bot.core.errors import InputError
from citizen_bot.core.git import GitError, git, git_bytes
from citizen_bot.core.hashing import file_digest
from citizen_bot.plan.document import repository_root
from citizen_bot.plan.model import Component
from citizen_bot.registration.ledger import History, Ledger
from citizen_bot.report.model import RunSummary, Verification
from citizen_bot.sources.fetch import is_local, source_digest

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

_MARKDOWN = (".md", ".mdx", ".markdown")
_NOT_NOTES = ("plans/", "bundles/")  # Hypotheses and generated reports.


def is_release(title: str, branch: str, labels: Iterable[str]) -> bool:
    """Returns whether a pull request's title, branch or labels mark it as a release."""
    return bool(
        any(_LABEL.fullmatch(label.lower().strip()) for label in labels)
        or _BRANCH.fullmatch(branch.lower())
        or _TITLE.match(title.lower())
    )


def review_files(files: Iterable[Path]) -> ClaimsReview:
    """Returns the review of the claims in these files.

    Each is checked against its own repository's bundles or, if that has none, this one's.
    """
    ledger = cache(lambda root: Ledger.fetch(root).histories())

    @cache
    def library(root: Path) -> BundleLibrary:
        return BundleLibrary(root, lambda verification: _is_the_run(ledger(root), verification))

    reviews = []
    for path in dict.fromkeys(files):
        notes = TextClaims(str(path), list(claims_in(read_notes(path))), path)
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
    """Returns the evidence behind a release, and the review of its claims.

    `root` must be a work tree of `head`, with full history and tags.
    """
    library = BundleLibrary(root, lambda verification: _is_the_run(ledger, verification))
    described = list(claims_in(body))
    # A title is not Markdown: it hides nothing, and relies on the description's links.
    links, literal = links_in(body), re.sub(r"[<~\[]", r"\\\g<0>", title.strip())
    titled = [made._replace(links=links) for made in claims_in(literal)]
    texts = [
        TextClaims("title", titled),
        TextClaims("description", described),
        *added_claims(root, base, head),
    ]
    claims = review_claims(texts, library)
    since = _last_release(root, base)
    present = [f"bundles/{index.parent.name}" for index in sorted(root.glob(f"bundles/*/{INDEX}"))]
    new = set(_changed_files(root, since, head, "bundles")) if since else None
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


def added_claims(root: Path, base: str, head: str) -> Iterator[TextClaims]:
    """Yields the claims that a pull request adds to Markdown files, or whose links it changes."""
    fork = git(root, "merge-base", base, head)
    fields = iter(_diff(root, "--name-status", "--find-renames", "--diff-filter=d", fork, head))
    for change in fields:
        was = next(fields)
        name = next(fields) if change.startswith(("R", "C")) else was
        path = root / name
        if not name.lower().endswith(_MARKDOWN) or name.startswith(_NOT_NOTES) or path.is_symlink():
            continue
        is_new = change == "A" or was.startswith(_NOT_NOTES) or not was.lower().endswith(_MARKDOWN)
        before = "" if is_new else git(root, "cat-file", "blob", f"{fork}:{was}")
        yield TextClaims(name, list(_beyond(before, read_notes(path))), path)


def measured_code(root: Path, head: str, run: RunSummary) -> Iterator[MeasuredComponent]:
    """Yields each component of the treatments, compared with the work tree of `head`."""
    plan = run.plan
    treated = (plan.arms[arm].components for arm in plan.arms_with("treatment"))
    for name in dict.fromkeys(name for components in treated for name in components):
        yield _measured(root, head, run, name, plan.components[name])


def _is_the_run(ledger: Mapping[str, History], verification: Verification) -> bool:
    history = ledger.get(verification.run.plan_name) if verification.run else None
    return history is not None and history.is_the_run(verification.ledger_digest)


def _last_release(root: Path, base: str) -> str | None:
    try:
        return git(root, "describe", "--tags", "--abbrev=0", *_TAGS, *_PRE_RELEASES, base)
    except GitError:
        return None


def _released(root: Path, head: str, bundle: CitedBundle) -> ReleasedBundle:
    verification = bundle.verification
    run = verification.run if verification and verification.valid else None
    return ReleasedBundle(
        path=bundle.path,
        verification=verification,
        is_the_run=bundle.objection is None,
        code=tuple(measured_code(root, head, run)) if run else (),
    )


def _unpublished(root: Path, ledger: Mapping[str, History]) -> Iterator[UnpublishedRun]:
    for name, history in sorted(ledger.items()):
        starts, result = history.registered_starts, history.result
        index = root / "bundles" / result.name / INDEX if result else None
        if history.begun and not (
            index and index.is_file() and history.is_the_run(file_digest(index))
        ):
            yield UnpublishedRun(
                plan=name,
                started_at=starts[0].at,
                starts=len(starts),
                bundle=result and result.name,
            )


def _diff(root: Path, *arguments: str) -> list[str]:
    listing = git_bytes(root, "--literal-pathspecs", "diff", "-z", "--no-ext-diff", *arguments)
    return os.fsdecode(listing).split("\0")[:-1]


def _changed_files(root: Path, old: str, new: str, path: str) -> list[str]:
    return _diff(root, "--name-only", "--no-renames", old, new, "--", path)


def _beyond(before: str, after: str) -> Iterator[WrittenClaim]:
    known = Counter((made.sentence.text, made.links) for made in claims_in(before))
    # From the end, since a changelog grows at the top.
    new = []
    for made in reversed(list(claims_in(after))):
        known[made.sentence.text, made.links] -= 1
        if known[made.sentence.text, made.links] < 0:
            new.append(made)
    return reversed(new)


def _measured(
    root: Path, head: str, run: RunSummary, name: str, component: Component
) -> MeasuredComponent:
    path = posixpath.normpath(component.path or ".")
    if component.package or not (is_local(component) or _is_here(root, component.commit)):
        source = component.package or f"{component.git or path} at {(component.commit or '')[:7]}"
        return MeasuredComponent(component=name, state="elsewhere", source=source)
    taken_at = component.commit or run.commit
    files = (
        _changed_files(root, taken_at, head, path) if taken_at and _is_here(root, taken_at) else []
    )
    files = [file for file in files if path != "." or not file.startswith(_NOT_NOTES)]
    try:
        same = (
            source_digest(component, root) == component.digest if is_local(component) else not files
        )
    except InputError:
        return MeasuredComponent(component=name, state="gone", source=path)
    if same:
        return MeasuredComponent(component=name, state="same", source=path)
    return MeasuredComponent(
        component=name, state="changed", source=path, changed_files=tuple(files)
    )


def _is_here(root: Path, commit: str | None) -> bool:
    try:
        return commit is not None and git(root, "cat-file", "-t", commit) == "commit"
    except GitError:
        return False
