"""The runner's resident memory over 1,000 trials in real containers, each with two model calls.

Sampled from /proc as `citizen-bot run` works. Growth is the median of the last hundred trials less
that of the second hundred; the first hundred warm the allocator up.
"""

import statistics
import tempfile
import time
from pathlib import Path

from benchmarks.measure import Figure, conclude
from citizen_bot.demo.scripted_model import ScriptedModel
from citizen_bot.sandbox.engine import connect
from citizen_bot.sandbox.local_image import python_image
from tests.support.experiment import Experiment, solves

TRIALS = 1000


def resident_mb(pid: int) -> float:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) / 1024 for line in lines if line.startswith("VmRSS"))


def main() -> None:
    samples: dict[int, list[float]] = {}
    with tempfile.TemporaryDirectory() as folder, ScriptedModel(solves) as model:
        image = python_image(connect())
        experiment = Experiment.write(Path(folder), image, model, trials=TRIALS // 4, concurrency=4)
        process = experiment.spawn()
        while (done := len(model.served) // 2) < TRIALS and process.poll() is None:
            samples.setdefault(done // 100, []).append(resident_mb(process.pid))
            time.sleep(0.2)
        errors = process.communicate()[1]
        assert sum(row["passed"] for row in experiment.rows) == TRIALS, errors
    medians = [statistics.median(samples[hundred]) for hundred in range(TRIALS // 100)]
    print("MB by hundreds of trials:", *(f"{mb:.1f}" for mb in medians))
    conclude(Figure("growth over 1,000 trials", medians[-1] - medians[1], "MB", at_most=5))


if __name__ == "__main__":
    main()
