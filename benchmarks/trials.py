"""Seconds per trivial trial: citizen-bot beside tuned Harbor and bare docker-py calls.

Each does 12 trials of one task (write 42 to a file, then check it) on one local image, one and
then two at a time. Each is a whole process, so start-up counts. For citizen-bot that is
`run --exploratory`, with its plan check, audit, bundle and verification. Harbor runs its oracle
agent with no network and no stop grace. The floor starts a relay, an agent and a check container
and a volume for each trial, and does nothing else. After one run each to warm up, the three take
turns, and the median of three rounds counts.

Then citizen-bot and Harbor do the same, one at a time, with a repository of 5,000 files in the
image's working directory. Harbor works on it in place; we copy it for the agent and for the check.

Harbor and Compose are installed once into citizen-bot's cache folder, which needs micromamba.
"""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from benchmarks.measure import CITIZEN_BOT, Figure, conclude, measure_process
from citizen_bot.core.files import cache_dir
from citizen_bot.demo.scripted_model import ScriptedModel, Turn
from citizen_bot.sandbox.engine import connect
from citizen_bot.sandbox.local_image import python_image
from tests.support.plans import write_experiment, write_files, write_task

TRIALS = 12
ROUNDS = 3
REPOSITORY_FILES = 5000
HARBOR = "0.26.0"
Contender = Callable[[Path, str, int], float]
COMPOSE = "services:\n  main:\n    network_mode: none\n    stop_grace_period: 0s\n"


def install_harbor() -> Path:
    prefix = cache_dir() / "benchmarks" / f"harbor-{HARBOR}"
    if not (prefix / "bin/harbor").exists():
        if not shutil.which("micromamba"):
            sys.exit("Installing Harbor, with Python 3.12 and Compose v2, needs micromamba.")
        create = ["micromamba", "create", "-y", "-q", "-p", prefix, "-c", "conda-forge"]
        subprocess.run([*create, "python=3.12", "pip", "docker-compose"], check=True)
        pip = [prefix / "bin/python", "-m", "pip", "install", "-q"]
        subprocess.run([*pip, f"harbor=={HARBOR}"], check=True)
    return prefix


def with_repository(image: str) -> str:
    tag = "citizen-bot-benchmark:repository"
    with tempfile.TemporaryDirectory() as context:
        files = {f"tmp/{n // 50}/{n}.py": f"x = {n}\n" * 400 for n in range(REPOSITORY_FILES)}
        write_files(Path(context), files | {"Dockerfile": f"FROM {image}\nCOPY tmp /tmp\n"})
        connect().build(Path(context), "the benchmark", tag, timeout=600)
    return tag


def task_in(root: Path, image: str) -> Path:
    toml = f'[environment]\ndocker_image = "{image}"\nworkdir = "/tmp"\n'
    files = {"environment/docker-compose.yaml": COMPOSE}
    return write_task(root / "tasks/trivial", toml=toml, files=files)


def ours(root: Path, image: str, at_once: int) -> float:
    task_in(root, image)
    with ScriptedModel(lambda _: Turn()) as model:  # Only the check of the key reaches it.
        plan = write_experiment(
            root,
            tasks={"path": "tasks"},
            trials=TRIALS // 2,  # In each of two arms.
            concurrency=at_once,
            model={"api": model.url},
            image={"name": image},
            image_digest=connect().image_digest,
        )
        env = {**os.environ, "ANTHROPIC_API_KEY": "unused", "ANTHROPIC_BASE_URL": model.url}
        seconds = measure_process([*CITIZEN_BOT, "run", plan, "--exploratory"], root, env).seconds
    [rows] = root.glob("bundles/*/rows.jsonl")
    passes = [json.loads(line)["passed"] for line in rows.read_text().splitlines()]
    assert passes == [True] * TRIALS, passes
    return seconds


def harbor(root: Path, image: str, at_once: int) -> float:
    prefix = install_harbor()
    plugins = root / "home/.docker/cli-plugins"
    plugins.mkdir(parents=True)
    (plugins / "docker-compose").symlink_to(prefix / "bin/docker-compose")
    env = {name: value for name, value in os.environ.items() if name in ("PATH", "DOCKER_HOST")}
    env |= {"HOME": str(root / "home"), "HARBOR_TELEMETRY": "0"}
    env |= {"LITELLM_LOCAL_MODEL_COST_MAP": "True"}
    offline = ["unshare", "-n"] if os.geteuid() == 0 else ["unshare", "-rn"]
    job = ["-a", "oracle", "-k", TRIALS, "-n", at_once, "-o", "out", "--job-name", "job", "-yq"]
    command = [*offline, prefix / "bin/harbor", "run", "-p", task_in(root, image), *job]
    seconds = measure_process(command, root, env).seconds
    results = [json.loads(path.read_text()) for path in root.glob("out/job/*/result.json")]
    rewards = [(result["verifier_result"] or {}).get("rewards") for result in results]
    assert rewards == [{"reward": 1}] * TRIALS, [result["exception_info"] for result in results][:1]
    return seconds


def floor(root: Path, image: str, at_once: int) -> float:
    script = Path(__file__).with_name("_docker_floor.py")
    return measure_process([sys.executable, "-I", script, image, TRIALS, at_once], root).seconds


def per_trial(contender: Contender, image: str, at_once: int) -> float:
    with tempfile.TemporaryDirectory() as root:
        return contender(Path(root), image, at_once) / TRIALS


def medians(contenders: Sequence[Contender], image: str, at_once: int) -> list[float]:
    rounds = [[per_trial(each, image, at_once) for each in contenders] for _ in range(ROUNDS)]
    return list(map(statistics.median, zip(*rounds, strict=True)))


def on_a_repository(image: str) -> list[Figure]:
    own, of_harbor = medians((ours, harbor), with_repository(image), 1)
    size = f"{REPOSITORY_FILES:,} files"
    return [
        Figure(f"citizen-bot, {size}", own, "s a trial"),
        Figure(f"Harbor, {size}", of_harbor, "s a trial"),
        Figure(f"over Harbor, {size}", own / of_harbor, "times"),
    ]


def main() -> None:
    image, contenders = python_image(connect()), (ours, harbor, floor)
    for contender in contenders:
        per_trial(contender, image, 2)
    times, ratios = [], []
    for at_once in (1, 2):
        own, of_harbor, of_floor = medians(contenders, image, at_once)
        pace = f"{at_once} at a time"
        times += [
            Figure(f"{name}, {pace}", seconds, "s a trial")
            for name, seconds in (("citizen-bot", own), ("Harbor", of_harbor), ("floor", of_floor))
        ]
        ratios += [
            Figure(f"over Harbor, {pace}", own / of_harbor, "times", at_most=1 / 3),
            Figure(f"over the floor, {pace}", own / of_floor, "times", at_most=1.35),
        ]
    conclude(*on_a_repository(image), *times, *ratios)


if __name__ == "__main__":
    main()
