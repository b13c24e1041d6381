"""A plan file: its exact bytes, its front matter and its prose."""

from dataclasses import dataclass
from itertools import pairwise
from os.path import relpath
from pathlib import Path, PurePosixPath
from typing import Literal

from citizen_bot.core.errors import CitizenError, InputError
from citizen_bot.core.files import MIB, decode, read_bytes
from citizen_bot.core.findings import Finding
from citizen_bot.core.hashing import digest
from citizen_bot.plan.deviations import Deviation, read_log
from citizen_bot.plan.layout import SECTIONS, Heading, Layout, layout_of, without_comments
from citizen_bot.plan.model import Plan
from citizen_bot.plan.schema import read_tree
from citizen_bot.plan.yaml_tree import Keys, Node, parse_yaml

MAX_PLAN_BYTES = MIB // 2
_NO_TREE = Node(line=1, column=0, start=0, end=0)


@dataclass(frozen=True)
class PlanDocument:
    name: str  # The file's name without its suffix.
    path: str  # From the repository's root.
    raw: bytes
    frozen: bytes  # All that stands above the deviation log.
    digest: str  # Of the frozen part.
    plan: Plan
    title: str
    sections: dict[str, str]  # The visible text under each heading above the log.
    deviations: tuple[Deviation, ...]
    layout: Layout
    tree: Node
    findings: tuple[Finding, ...]  # What reading it showed. `check_document` includes them.
    broken: frozenset[str]  # The fields that `plan` lacks. Empty except from `parse_draft`.

    @property
    def campaign_usd(self) -> float:
        changes = (d.campaign_usd for d in reversed(self.deviations) if d.campaign_usd)
        return next(changes, self.plan.budget.campaign_usd)

    @property
    def concurrency(self) -> int:
        changes = (d.concurrency for d in reversed(self.deviations) if d.concurrency)
        return next(changes, self.plan.concurrency)

    def line_of(self, *keys: str | int) -> int:
        """The line of a front-matter key or, if it is absent, of its closest parent."""
        return self.tree.nearest(keys).line

    def has(self, *fields: str) -> bool:
        return self.broken.isdisjoint(fields)

    def finding(
        self,
        rule: str,
        keys: Keys,
        message: str,
        fix: str,
        severity: Literal["error", "warning"] = "error",
    ) -> Finding:
        """A finding that points at a front-matter key."""
        line = self.line_of(*keys)
        return Finding(
            rule=rule, message=message, fix=fix, file=self.path, line=line, severity=severity
        )

    def failure(self, rule: str, keys: Keys, error: CitizenError) -> Finding:
        """An error as a finding. Its last sentence says what to do."""
        message, _, fix = error.message.rpartition(". ")
        details = " ".join(finding.message for finding in error.findings)
        if not message:
            return self.finding(rule, keys, f"{fix} {details}".strip(), "Mend that and try again.")
        return self.finding(rule, keys, f"{message}. {details}".strip(), fix)


def frozen_part(raw: bytes) -> bytes:
    """The exact bytes above the deviation log's heading. Any bytes will do."""
    return _frozen(raw, layout_of(raw.decode("utf-8-sig", errors="replace")))


def parse_draft(raw: bytes, path: str) -> PlanDocument:
    """As much of a plan as can be read, so that one mistake does not hide the others."""
    if len(raw) > MAX_PLAN_BYTES:
        raise InputError(f"{path}: larger than the limit of {MAX_PLAN_BYTES >> 10} KiB for a plan.")
    parts = layout_of(decode(raw, path))
    tree, unreadable = _front_matter(parts, path)
    plan, broken, findings = read_tree(Plan, tree, path)
    log_start = parts.log.end if parts.log else len(parts.lines)
    deviations, log_findings = read_log(_text(parts.lines[log_start:]), path, log_start + 1)
    name, frozen = PurePosixPath(path).stem, _frozen(raw, parts)
    titles = (h.title for h in parts.headings if h.level == 1 and h.title not in SECTIONS)
    return PlanDocument(
        name=name,
        path=path,
        raw=raw,
        frozen=frozen,
        digest=digest(frozen),
        plan=plan,
        title=next(titles, name),
        sections=_sections(parts),
        deviations=tuple(deviations),
        layout=parts,
        tree=tree,
        findings=(*(unreadable or findings), *log_findings),
        broken=frozenset(Plan.model_fields) if unreadable else broken,
    )


def parse_plan(raw: bytes, path: str) -> PlanDocument:
    document = parse_draft(raw, path)
    if faults := [finding for finding in document.findings if finding.rule != "deviation-log"]:
        raise InputError(f"{path}: the plan's front matter cannot be used.", faults)
    return document


def read_plan(path: Path) -> PlanDocument:
    return parse_plan(plan_bytes(path), path_in(repository_root(path), path))


def plan_bytes(path: Path) -> bytes:
    if path.exists() and not path.is_dir():
        return read_bytes(path, MAX_PLAN_BYTES)
    fix = "Run this in the repository that holds it, or draft one with `citizen-bot plan new`."
    if plans := sorted((repository_root(Path("plan.md")) / "plans").glob("*.md")):
        likeliest = max(reversed(plans), key=lambda plan: path.stem in plan.name)
        fix = f"Give a plan's file, such as {relpath(likeliest)}."
    raise InputError(f"{path}: {'a folder' if path.is_dir() else 'no such file'}. {fix}")


def repository_root(plan_path: Path) -> Path:
    """The git work tree that holds a plan or bundle; without one, the folder above `plans/`."""
    folder = plan_path.parent.resolve()
    for candidate in (folder, *folder.parents):
        if (candidate / ".git").exists():
            return candidate
    return folder.parent if folder.name in ("plans", "bundles") else folder


def path_in(root: Path, path: Path) -> str:
    """How findings name a file: from the root, if it is below it."""
    root = root.resolve()
    for full in (path.absolute(), path.parent.resolve() / path.name):
        if full.is_relative_to(root) and ".." not in full.parts:
            return full.relative_to(root).as_posix()
    return str(path)


def _frozen(raw: bytes, parts: Layout) -> bytes:
    return b"".join(raw.splitlines(keepends=True)[: parts.frozen_lines])


def _text(lines: list[str]) -> str:
    return "\n".join(line.rstrip("\r\n") for line in lines)


def _front_matter(parts: Layout, path: str) -> tuple[Node, tuple[Finding, ...]]:
    tree = _NO_TREE
    if span := parts.front_matter:
        try:
            tree = parse_yaml("".join(parts.lines[span]), path, span.start + 1)
        except InputError as error:
            return tree, error.findings
    if isinstance(tree.plain, dict) and not tree.plain.keys().isdisjoint(Plan.model_fields):
        return tree, ()
    missing = Finding(
        rule="front-matter",
        message="The file does not start with a plan's front matter.",
        fix="Put the settings first, between two `---` lines. `citizen-bot plan new` drafts them.",
        file=path,
        line=1,
    )
    return _NO_TREE, (missing,)


def _sections(parts: Layout) -> dict[str, str]:
    level = min((h.level for h in parts.headings if h.title in SECTIONS), default=2)
    starts = [h for h in parts.headings if h.title in SECTIONS or h.level <= level]
    end = Heading("", 0, parts.frozen_lines, parts.frozen_lines)
    return {
        heading.title: without_comments(_text(parts.lines[heading.end : after.start])).strip()
        for heading, after in pairwise([*starts, end])
    }
