"""Collecting a qualification: `citizen-bot qualify` on 1,000 tasks, and on 10,000.

Each task has its own test log of 64 KB, in about 950 lines that all differ, and four observations
that hold the whole tool response. The time is that of the whole process: it loads the dataset,
streams the observations, verifies every arm, and writes the report and the profile. The larger
run needs 3 GB of temporary space. Last, the slowest of several hostile pages is cut into spans at
two sizes, to show that the time grows no faster than the page.
"""

import json
import random
import tempfile
import time
from pathlib import Path

from benchmarks.measure import CITIZEN_BOT, Figure, Process, conclude, measure_process
from citizen_bot.demo.qualification import write_dataset
from citizen_bot.qualification.dataset import load_dataset
from citizen_bot.qualification.pages import SourcePage, SourceText
from citizen_bot.qualification.segments import CUTTERS, segments
from tests.support import observations as made_up

SOURCE_BYTES = 64_000
HOSTILE = ("at ", "File ", 'File "', "File \t", "1", "1 ", " ", "a.py:1", "[", "traceback ", "1: ")


def source(number: int) -> str:
    draw = random.Random(number).randrange
    lines = [
        f"2026-09-01 10:{draw(60):02}:{draw(60):02} INFO worker {draw(9)} restored package "
        f"{draw(10**4):04} in {draw(1000):03} ms\n"
        for _ in range(SOURCE_BYTES // 66)
    ]
    lines[draw(len(lines))] = f"ERROR task {number}: expected 4, observed 5\n"
    return "".join(lines) + "1 failed, 12 passed\nexit status 1\n"


def write_inputs(folder: Path, tasks: int) -> list[str]:
    """Returns the options for `qualify`."""
    cases = [made_up.case(number, source=source(number)) for number in range(tasks)]
    dataset = load_dataset(write_dataset(folder, cases))
    del cases
    with (folder / "observations.json").open("w") as file:
        for number, entry in enumerate(made_up.observations(dataset)):
            file.write(("," if number else "[") + json.dumps(entry))
        file.write("]")
    provenance = {**made_up.WORKLOAD, "run_mode": "live", "campaign_budget_usd": 100}
    (folder / "provenance.json").write_text(json.dumps(provenance))
    (folder / "prices.json").write_text(json.dumps(made_up.prices()))
    names = ("dataset", "observations", "provenance", "prices", "output", "profile")
    return [f"--{name}={folder / name}.json" for name in names]


def collect(tasks: int) -> Process:
    with tempfile.TemporaryDirectory() as name:
        return measure_process([*CITIZEN_BOT, "qualify", *write_inputs(Path(name), tasks)])


def hostile_seconds(size: int) -> float:
    """CPU time of the slowest page that is one repeated word, in any class."""
    worst = 0.0
    for word in HOSTILE:
        for opening in ("", "INFO pytest ninja\n"):
            text = SourceText(opening + word * (size // len(word)), "")
            page = SourcePage(text, 1, text.lines, 10, size)
            for source_class in CUTTERS:
                began = time.process_time()
                segments(page, source_class)
                worst = max(worst, time.process_time() - began)
    return worst


def main() -> None:
    small, large = collect(1000), collect(10_000)
    conclude(
        Figure("hostile page of 128 KiB", hostile_seconds(131_072) * 1000, "ms"),
        Figure(
            "1 MiB over 128 KiB", hostile_seconds(1 << 20) / hostile_seconds(131_072), "times", 16
        ),
        Figure("peak memory at 10,000 tasks", large.peak_mb, "MB"),
        Figure("1,000 tasks", small.seconds, "s", at_most=10),
        Figure("10,000 tasks over 1,000", large.seconds / small.seconds, "times", at_most=12),
    )


if __name__ == "__main__":
    main()
