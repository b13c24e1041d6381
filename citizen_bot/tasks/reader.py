"""One task's own files, and what is wrong with them."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from citizen_bot.core.errors import InputError
from citizen_bot.core.files import MIB, decode, read_bytes, validate
from citizen_bot.core.findings import Finding
from citizen_bot.plan.tree import Entry, entries, links_leaving
from citizen_bot.plan.yaml_tree import parse_yaml
from citizen_bot.tasks.compose import has_no_network, refused_compose
from citizen_bot.tasks.harbor_config import (
    TaskConfig,
    parse_toml,
    pinned_metadata,
    refused_features,
)

MAX_PROMPT_BYTES = 120_000  # It reaches the agent in one argument, and Linux takes 128 KiB.
NEEDED = {
    "instruction.md": "the prompt",
    "tests/test.sh": "the check",
    "solution/solve.sh": "a reference solution",
}
_COMPOSE_FILES = ("environment/docker-compose.yaml", "environment/docker-compose.yml")
_CHECK_COMPOSE_FILE = "tests/docker-compose.yaml"
# A link in the place of one of these would be passed over, and the task would change its meaning.
_NEVER_LINKS = {
    "task.toml",
    "environment",
    "environment/Dockerfile",
    "tests/Dockerfile",
    "pre_artifacts.sh",
    *_COMPOSE_FILES,
}
_LFS_POINTER = re.compile(rb"version https://git-lfs\S+\s+(ext-.*\s+)*oid sha256:[0-9a-f]{64}\s")
_LFS_POINTER_BYTES = range(100, 1024)
_LEAVE_OUT = "or list the task under `tasks.exclude` with the reason."


class TaskReader:
    """Never reads through a link."""

    def __init__(self, folder: Path, shown: str) -> None:
        self.folder, self.shown = folder, shown
        self.faults: list[Finding] = []
        self.entries: list[Entry] = []
        try:
            self.entries = entries(folder)
        except InputError as error:
            self.unreadable("", error)
        self.files: dict[str, Entry] = {e.name: e for e in self.entries if e.kind != "link"}

    def fault(self, rule: str, file: str, message: str, fix: str, line: int = 1) -> Finding:
        place = f"{self.shown}/{file}".rstrip("/")
        return Finding(
            rule=rule,
            message=f"{message.rstrip('.')}.",
            fix=f"{fix}, {_LEAVE_OUT}",
            file=place,
            line=line,
        )

    def path(self, file: str) -> Path | None:
        entry = self.files.get(file)
        return entry.path if entry else None

    def text(self, file: str) -> str:
        entry = self.files.get(file)
        return decode(read_bytes(entry.path, MIB), file) if entry else ""

    def unreadable(self, file: str, error: InputError) -> None:
        message = error.message.replace(f"{self.folder}/", "").replace(str(self.folder), ".")
        self.faults.append(self.fault("task-file", file, message, "Mend the file"))

    def config(self) -> TaskConfig:
        toml = {}
        try:
            text = self.text("task.toml")
            toml = parse_toml(text, "task.toml")
            for key, feature in refused_features(toml):
                message = f"`{key}` asks for {feature}, which is not supported"
                line = _line_of(key, text)
                self.faults.append(
                    self.fault("task-feature", "task.toml", message, "Remove it", line)
                )
            return validate(TaskConfig, toml, "task.toml")
        except InputError as error:
            self.unreadable("task.toml", error)
            return TaskConfig(metadata=pinned_metadata(toml))

    def instruction(self) -> str:
        try:
            lines = self.text("instruction.md").replace("\r\n", "\n").split("\n")
        except InputError as error:
            self.unreadable("instruction.md", error)
            return ""
        # As in Harbor, the agent does not see the comments that mark a benchmark for crawlers.
        first = next((n for n, line in enumerate(lines) if not _is_canary(line)), len(lines))
        instruction = "\n".join(lines[first:]).lstrip("\n")
        usable = 0 < len(instruction.strip().encode()) <= MAX_PROMPT_BYTES
        if "instruction.md" in self.files and (not usable or "\0" in instruction):
            message = f"The prompt is not 1 to {MAX_PROMPT_BYTES:,} bytes of text"
            self.faults.append(self.fault("task-file", "instruction.md", message, "Rewrite it"))
        return instruction

    def layout_faults(self, submodules: Iterable[Path]) -> Iterator[Finding]:
        """Yields each file that is missing, or is not what it seems."""
        for submodule in submodules:
            file = "/".join(submodule.relative_to(self.folder).parts)
            message = "The files of a git submodule are absent"
            fix = "Check them out (in a workflow, with `submodules: recursive`)"
            yield self.fault("task-submodule", file, message, fix)
        if not self.entries:  # Another fault says why.
            return
        for file, purpose in NEEDED.items():
            if file not in self.files:
                message = f"The task lacks {purpose}, or has a link in its place"
                yield self.fault("task-file", file, message, "Add the file")
        links = {e.name for e in self.entries if e.kind == "link"}
        leaving = {entry.name for entry in links_leaving(self.folder, self.entries)}
        for link in sorted(leaving | links & _NEVER_LINKS):
            yield self.fault("link", link, "This link cannot be followed", "Put the file there")
        if pointer := next(filter(_is_lfs_pointer, self.files.values()), None):
            message = "A Git LFS pointer stands in place of the file"
            fix = "Run `git lfs pull` (in a workflow, check out with `lfs: true`)"
            yield self.fault("task-lfs", pointer.name, message, fix)
        if "trajectory.json" in self.files:
            message = "Earlier context for the agent is not supported"
            yield self.fault("task-feature", "trajectory.json", message, "Remove it")

    def compose_cuts_network(self, *, of_check: bool = False) -> bool:
        """Returns whether Compose takes the network away, and notes what else it asks for."""
        files = (_CHECK_COMPOSE_FILE,) if of_check else _COMPOSE_FILES
        if not (file := next((name for name in files if name in self.files), None)):
            return False
        try:
            compose = parse_yaml(self.text(file), file).plain
            feature = refused_compose(compose, self.text(f"{file.partition('/')[0]}/Dockerfile"))
        except InputError:
            feature = "settings that cannot be read"
        if feature:
            message = f"Docker Compose with {feature} is not supported"
            self.faults.append(self.fault("task-feature", file, message, "Use a Dockerfile alone"))
        return not feature and has_no_network(compose)


def _is_lfs_pointer(entry: Entry) -> bool:
    is_small = entry.path.stat().st_size in _LFS_POINTER_BYTES
    return is_small and bool(_LFS_POINTER.match(entry.path.read_bytes()))


def _is_canary(line: str) -> bool:
    text = line.strip().lower()
    return "canary" in text and (text[0] == "#" or (text[:4], text[-3:]) == ("<!--", "-->"))


def _line_of(key: str, toml: str) -> int:
    found = re.search(rf"\b{re.escape(key.rpartition('.')[2])}[ \t]*[=\]]", toml)
    return toml.count("\n", 0, found.start()) + 1 if found else 1
