"""Seconds per trivial trial: citizen-bot beside tuned Harbor and bare docker-py calls.

Each does 12 trials of one task (write 42 to a file, then check it) on one local image, one and
then two at a time. Each is a whole process, so start-up counts. For citizen-bot that is
`run --exploratory`, with its plan check, bundle and verification. Harbor runs its oracle agent with
no network and no stop grace. The floor starts one container for each trial, runs two commands in
it, and does nothing else. One run each comes first to warm up, which builds Harbor's image and
fills our audit's cache. Then the three take turns, and the median of three rounds counts.

The same is done, one at a time, with a repository of 5,000 and of 20,000 files in the image's
working directory. Last comes a check that installs curl with apt and pytest with uv, four trials a
run. Harbor's downloads them in each trial, and ours replays what its audit recorded.

Harbor and Compose are installed once into citizen-bot's cache folder, which needs micromamba.
"""

import json
import os
import shutil
import ssl
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks.measure import CITIZEN_BOT, Figure, conclude, measure_process
from citizen_bot.core.files import cache_dir
from citizen_bot.demo.scripted_model import ScriptedModel, Turn
from citizen_bot.sandbox.engine import connect
from citizen_bot.sandbox.local_image import python_image
from tests.support.images import debian_image
from tests.support.plans import write_experiment, write_files, write_task

TRIALS = 12
ROUNDS = 3
INSTALLING_TRIALS = 4
SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
HARBOR = "0.26.0"
COMPOSE = "services:\n  main:\n    network_mode: none\n    stop_grace_period: 0s\n"
INSTALLING_CHECK = """#!/bin/sh
apt-get update -qq && apt-get install -qq --no-install-recommends curl &&
uv venv -q /opt/tests && uv pip install -q --python /opt/tests pytest==8.4.1 &&
/opt/tests/bin/pytest --version && curl --version && grep -qx 42 answer.txt
echo $(($? == 0)) > /logs/verifier/reward.txt
"""


class Job(NamedTuple):
    image: str
    at_once: int = 1
    installs: bool = False

    @property
    def trials(self) -> int:
        return INSTALLING_TRIALS if self.installs else TRIALS


Contender = Callable[[Path, Job], float]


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


def with_repository(image: str, size: int) -> str:
    tag = f"citizen-bot-benchmark:{size}-files"
    with tempfile.TemporaryDirectory() as context:
        files = {f"tmp/{n // 50}/{n}.py": f"x = {n}\n" * 400 for n in range(size)}
        write_files(Path(context), files | {"Dockerfile": f"FROM {image}\nCOPY tmp /tmp\n"})
        connect().build(Path(context), tag, timeout=600)
    return tag


def with_uv() -> str:
    """Debian with uv, trusting the certificates that this machine trusts."""
    tag = "citizen-bot-benchmark:uv"
    lines = f"FROM {debian_image(connect())}\nCOPY uv ca.pem /usr/bin/\n"
    with tempfile.TemporaryDirectory() as context:
        shutil.copy(Path(sys.executable).with_name("uv"), context)
        shutil.copy(ssl.get_default_verify_paths().cafile, Path(context, "ca.pem"))
        Path(context, "Dockerfile").write_text(f"{lines}ENV SSL_CERT_FILE=/usr/bin/ca.pem\n")
        connect().build(Path(context), tag, timeout=600)
    return tag


def task_in(root: Path, job: Job) -> Path:
    toml = f'[environment]\ndocker_image = "{job.image}"\nworkdir = "/tmp"\n'
    files = {"environment/docker-compose.yaml": COMPOSE}
    if job.installs:
        online = COMPOSE.replace("    network_mode: none\n", "")
        files = {"environment/docker-compose.yaml": online, "tests/test.sh": INSTALLING_CHECK}
        toml += f'[environment.env]\nPATH = "{SYSTEM_PATH}"\n'
    return write_task(root / "tasks/trivial", toml=toml, files=files)


def ours(root: Path, job: Job) -> float:
    task_in(root, job)
    with ScriptedModel(lambda _: Turn()) as model:  # Only the check of the key reaches it.
        plan = write_experiment(
            root,
            tasks={"path": "tasks"},
            trials=job.trials // 2,  # In each of two arms.
            concurrency=job.at_once,
            model={"api": model.url},
            image={"name": job.image},
            image_digest=connect().image_digest,
        )
        env = {**os.environ, "ANTHROPIC_API_KEY": "unused", "ANTHROPIC_BASE_URL": model.url}
        env["CITIZEN_BOT_PRIVATE_HOSTS"] = "*"  # The machine may have package mirrors of its own.
        seconds = measure_process([*CITIZEN_BOT, "run", plan, "--exploratory"], root, env).seconds
    [rows] = root.glob("bundles/*/rows.jsonl")
    passes = [json.loads(line)["passed"] for line in rows.read_text().splitlines()]
    assert passes == [True] * job.trials, passes
    return seconds


def harbor(root: Path, job: Job) -> float:
    prefix = install_harbor()
    plugins = root / "home/.docker/cli-plugins"
    plugins.mkdir(parents=True)
    (plugins / "docker-compose").symlink_to(prefix / "bin/docker-compose")
    env = {name: value for name, value in os.environ.items() if name in ("PATH", "DOCKER_HOST")}
    env |= {"HOME": str(root / "home"), "HARBOR_TELEMETRY": "0"}
    env |= {"LITELLM_LOCAL_MODEL_COST_MAP": "True"}
    offline = ["unshare", "-n"] if os.geteuid() == 0 else ["unshare", "-rn"]
    options = [
        "-a",
        "oracle",
        "-k",
        job.trials,
        "-n",
        job.at_once,
        "-o",
        "out",
        "--job-name",
        "job",
        "-yq",
    ]
    command = [*offline, prefix / "bin/harbor", "run", "-p", task_in(root, job), *options]
    seconds = measure_process(command, root, env).seconds
    results = [json.loads(path.read_text()) for path in root.glob("out/job/*/result.json")]
    rewards = [(result["verifier_result"] or {}).get("rewards") for result in results]
    assert rewards == [{"reward": 1}] * job.trials, [
        result["exception_info"] for result in results
    ][:1]
    return seconds


def floor(root: Path, job: Job) -> float:
    script = Path(__file__).with_name("_docker_floor.py")
    return measure_process(
        [sys.executable, "-I", script, job.image, job.trials, job.at_once], root
    ).seconds


def per_trial(contender: Contender, job: Job) -> float:
    with tempfile.TemporaryDirectory() as root:
        return contender(Path(root), job) / job.trials


def medians(contenders: Sequence[Contender], job: Job, rounds: int = ROUNDS) -> list[float]:
    times = [[per_trial(each, job) for each in contenders] for _ in range(rounds)]
    return list(map(statistics.median, zip(*times, strict=True)))


def beside_harbor(job: Job, what: str, at_most: float | None) -> list[Figure]:
    per_trial(ours, job)
    own, of_harbor = medians((ours, harbor), job)
    return [
        Figure(f"citizen-bot, {what}", own, "s a trial"),
        Figure(f"Harbor, {what}", of_harbor, "s a trial"),
        Figure(f"over Harbor, {what}", own / of_harbor, "times", at_most=at_most),
    ]


def among_many_files(image: str) -> list[Figure]:
    """The two sizes take turns, so that a slow minute falls on both."""
    jobs = Job(image), Job(with_repository(image, 20_000))
    per_trial(ours, jobs[1])
    rounds = [[per_trial(ours, job) for job in jobs] for _ in range(ROUNDS)]
    trivial, large = map(statistics.median, zip(*rounds, strict=True))
    return [
        Figure("citizen-bot, 20,000 files", large, "s a trial"),
        Figure("20,000 files over none", large / trivial, "times", at_most=2),
    ]


def main() -> None:
    image, contenders = python_image(connect()), (ours, harbor, floor)
    medians(contenders, Job(image, 2), rounds=1)
    figures = []
    for at_once in (1, 2):
        own, of_harbor, of_floor = medians(contenders, Job(image, at_once))
        pace = f"{at_once} at a time"
        figures += [
            Figure(f"citizen-bot, {pace}", own, "s a trial"),
            Figure(f"Harbor, {pace}", of_harbor, "s a trial"),
            Figure(f"floor, {pace}", of_floor, "s a trial"),
            Figure(f"over Harbor, {pace}", own / of_harbor, "times", at_most=1 / 3),
            Figure(f"over the floor, {pace}", own / of_floor, "times", at_most=1.35),
        ]
    conclude(
        *figures,
        *beside_harbor(Job(with_repository(image, 5000)), "5,000 files", at_most=1 / 3),
        *among_many_files(image),
        *beside_harbor(Job(with_uv(), installs=True), "apt and uv", at_most=None),
    )


if __name__ == "__main__":
    main()
