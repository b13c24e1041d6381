"""The demo's experiment: its small repository, and the script that stands in for its model."""

import random
import re
import shutil
from itertools import count
from pathlib import Path

from citizen_bot.core.git import git
from citizen_bot.demo.scripted_model import Call, Conversation, Turn

# In a checkout these are links to plans/, bundles/ and examples/. A wheel holds the files.
_SHIPPED = Path(__file__).parent / "shipped"
_PLAN = "2027-01-02-focused-instructions"
TASKS = _SHIPPED / "examples" / "tasks"

_SURVEY = (
    ("Let me start by getting a picture of how this repository is laid out.", "ls -la"),
    ("I will look for tests, notes or configuration that bear on this.", "find . -type f"),
    ("Next I will check whether anything else in the project defines functions.", "grep -rn def ."),
    ("It is worth knowing which interpreter the code has to run on.", "python3 -V"),
)


def copy_recorded_bundle(out: Path) -> Path:
    bundle = out / "bundles" / f"{_PLAN}-recorded"
    if not bundle.exists():
        shutil.copytree(_SHIPPED / "bundle", bundle)
    return bundle


def new_repository(out: Path) -> Path:
    """Its own bundles/ is a link to `out`'s, so that a second demo takes the next number."""
    (out / "bundles").mkdir(parents=True, exist_ok=True)
    root = next(path for n in count(1) if not (path := out / f"repository-{n}").exists())
    (root / "plans").mkdir(parents=True)
    (root / "bundles").symlink_to("../bundles")
    git(root, "init", "--quiet")
    return root.absolute()


def write_example(root: Path, image: str, api: str, trials: int) -> Path:
    """Returns the plan, still to be pinned to this machine's image."""
    shutil.copytree(
        _SHIPPED / "examples", root / "examples", ignore=shutil.ignore_patterns("__pycache__")
    )
    text = (_SHIPPED / "plan.md").read_text(encoding="utf-8")
    for line, value in {"  api: ": api, "image:\n  name: ": image, "trials: ": trials}.items():
        text = re.sub(rf"^({line})\S+", rf"\g<1>{value}", text, count=1, flags=re.MULTILINE)
    plan = root / "plans" / f"{_PLAN}.md"
    plan.write_text(text, encoding="utf-8")
    return plan


class Coder:
    def __init__(self, tasks: Path) -> None:
        self._solutions = {
            (task / "instruction.md").read_text().strip(): (task / "solution/solve.sh").read_text()
            for task in tasks.iterdir()
        }

    def __call__(self, conversation: Conversation) -> Turn:
        instruction = next(text for text in self._solutions if text in conversation.text)
        # The opening holds the trial's marker, so each trial takes its own chances.
        opening = {**conversation.body, "messages": conversation.body["messages"][0]}
        chance = random.Random(str(opening))
        steps = self._steps(instruction, conversation.text, chance)
        if conversation.turn >= len(steps):
            return Turn("The fix is in place.")
        text, command = steps[conversation.turn]
        return Turn(text, (Call("shell", {"command": command}),))

    def _steps(self, instruction: str, told: str, chance: random.Random) -> list[tuple[str, str]]:
        file = re.findall(r"\w+\.py", instruction)[0]
        fix = self._solutions[instruction]
        slips = chance.random() < random.Random(instruction).uniform(0.05, 0.45)
        focused = "Open only the file" in told
        steps = list(_SURVEY[: chance.randint(0, 1) if focused else chance.randint(2, 4)])
        steps.append(("Reading the file.", f"cat {file}"))
        steps.append(("Writing the fix.", fix.replace(file, f"new_{file}") if slips else fix))
        if "run that file" in told and chance.random() < 0.9:
            steps.append(("Checking it.", f"python3 -S {file}"))
            if slips:
                steps.append(("I saved it under the wrong name.", f"mv new_{file} {file}"))
        return steps
