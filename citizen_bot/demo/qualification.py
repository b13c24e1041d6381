"""The qualification demo: its repository, its generated dataset, and scripts for its two models."""

import json
import random
import re
import shutil
import time
from collections.abc import Sequence
from pathlib import Path
from string import Template
from typing import Any

from citizen_bot.demo.scripted_model import Call, Conversation, Turn
from citizen_bot.qualification.model import MIN_GROUPS
from citizen_bot.qualification.pages import sha256
from citizen_bot.qualification.rendering import PAGE_PATH

_EXAMPLE = Path(__file__).parent / "qualification_example"
_CHARACTERS_A_SECOND = 3500
_FAILURE = re.compile(r"FAILED (\w+): expected \d+, observed (\d+)")
_EXIT = re.compile(r"^exit status (\d+)", re.MULTILINE)
_OMISSION = re.compile(r"Omitted source lines (\d+)-(\d+)")
_TELLING = re.compile(r"fail|exit", re.IGNORECASE)

_GOAL = (
    'Say which test failed, as {"test": its name, "observed": a number, "exit_status": a number}.'
)
_ROUTINE = (
    "INFO worker {a} restored package {b} from the shared dependency cache in {c} ms",
    "DEBUG fixture database {a} was reset to snapshot {b} in {c} ms",
    "DEBUG connection {b} was returned to pool {a} after {c} ms",
)
_DEVELOPMENT = 2
# As with real logs, a few are far longer than the rest, and they set the 95th percentile.
_LONG, _LONG_LINES, _SHORT_LINES = 2, 800, 40


def write_example(
    root: Path, image: str, api: str, selector_api: str, cases: Sequence[dict[str, Any]]
) -> Path:
    """Returns the plan, still to be pinned."""
    for folder in ("agent", "selector"):
        shutil.copytree(
            _EXAMPLE / folder, root / folder, ignore=shutil.ignore_patterns("__pycache__")
        )
    write_dataset(root / "dataset", cases)
    template = Template((_EXAMPLE / "plan.md").read_text(encoding="utf-8"))
    plan = root / "plans" / "2027-01-02-log-selector.md"
    plan.parent.mkdir(exist_ok=True)
    plan.write_text(template.substitute(image=image, api=api, selector_api=selector_api), "utf-8")
    return plan


def environment(api: str, selector_api: str) -> dict[str, str]:
    return {
        "ANTHROPIC_API_KEY": "none",
        "ANTHROPIC_BASE_URL": api,
        "CITIZEN_BOT_SELECTOR_API_KEY": "none",
        "CITIZEN_BOT_SELECTOR_BASE_URL": f"{selector_api}/v1",
    }


def primary_model(conversation: Conversation) -> Turn:
    """Like a real model, it takes longer over a longer prompt."""
    time.sleep(len(conversation.text) / _CHARACTERS_A_SECOND)
    return read_log(conversation)


def read_log(conversation: Conversation) -> Turn:
    """Answers from what it was shown. If that is not enough, it recovers the last omission."""
    failure, status = _FAILURE.search(conversation.text), _EXIT.search(conversation.text)
    if failure and status:
        answer = {"test": failure[1], "observed": int(failure[2]), "exit_status": int(status[1])}
        return Turn(json.dumps(answer))
    if conversation.turn == 0 and (omissions := _OMISSION.findall(conversation.text)):
        first, last = map(int, omissions[-1])
        return Turn(calls=(Call("read_lines", {"path": PAGE_PATH, "first": first, "last": last}),))
    return Turn("The log does not say.")


def selector_model(conversation: Conversation) -> Turn:
    kinds = conversation.text.partition("<kinds>\n")[2].rpartition("\n</kinds>")[0].split("\n")
    return Turn(json.dumps([[3 if _TELLING.search(kind) else 0, 0.95] for kind in kinds]))


def generated_cases(
    source_class: str = "test_log", held_out: int = MIN_GROUPS, development: int = _DEVELOPMENT
) -> list[dict[str, Any]]:
    """Cases as a dataset has them, but with each `source` as text."""
    return [
        _case(source_class, number, "held_out" if number <= held_out else "development")
        for number in range(1, held_out + development + 1)
    ]


def write_dataset(folder: Path, cases: Sequence[dict[str, Any]]) -> Path:
    (folder / "logs").mkdir(parents=True)
    entries = []
    for case in cases:
        name, data = f"logs/{case['task_id']}.log", case["source"].encode()
        (folder / name).write_bytes(data)
        entries.append({**case, "source": name, "source_sha256": sha256(data)})
    manifest = {"version": 1, "label_method": "deterministic", "cases": entries}
    path = folder / "dataset.json"
    path.write_text(json.dumps(manifest, indent=1) + "\n", encoding="utf-8")
    return path


def _case(source_class: str, number: int, split: str) -> dict[str, Any]:
    name = f"{source_class}-{number:02d}"
    draw = random.Random(name).randrange
    test, observed, status = f"test_order_{draw(1000)}", draw(5, 99), draw(1, 4)
    facts = [f"FAILED {test}: expected 4, observed {observed}", f"exit status {status}"]
    lines = [
        _ROUTINE[draw(len(_ROUTINE))].format(a=draw(8), b=draw(9000), c=draw(500))
        for _ in range(_LONG_LINES if number <= _LONG else _SHORT_LINES)
    ]
    lines[2:2] = ["DEBUG waiting"] * 25  # One whole span, for the local control to collapse.
    lines.insert(draw(len(lines) - 30, len(lines)), facts[0])
    lines = [f"pytest in project {number}", *lines, f"1 failed, {draw(20, 90)} passed", facts[1]]
    return {
        "task_id": name,
        "group_id": f"project-{name}",
        "split": split,
        "source_class": source_class,
        "source": "\n".join(lines) + "\n",
        "goal": _GOAL,
        "critical_facts": facts,
        "expected_answer": {"test": test, "observed": observed, "exit_status": status},
    }
