"""The small repository that the demo works in, made from the examples that ship with us."""

import re
import shutil
from itertools import count
from pathlib import Path

from citizen_bot.core.git import git

# In a checkout these are links to plans/, bundles/ and examples/. A wheel holds the files.
_SHIPPED = Path(__file__).parent / "shipped"
_PLAN = "2027-01-02-focused-instructions"
TASKS = _SHIPPED / "examples" / "tasks"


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
