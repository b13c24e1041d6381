"""Harbor job folders. Harbor's input count includes cache reads and writes."""

import json
import math
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, NonNegativeInt

from citizen_bot.core.files import MIB, read_bytes
from citizen_bot.core.model import Usd
from citizen_bot.importers.model import Attempt, Remark, Setup, parse_foreign_json

MAX_FILE_BYTES = 128 * MIB
# What a trial's config says of the arm, but for how many of them ran at once.
_ARM_SETTINGS = {"agent", "environment", "extra_instructions", "extra_instruction_paths"}
_SCHEDULING = ("n_concurrent", "concurrency_group")


class _Usage(BaseModel):
    n_input_tokens: NonNegativeInt | None = Field(
        default=None, description="Prompt tokens, cached ones included."
    )
    n_cache_tokens: NonNegativeInt | None = Field(
        default=None, description="Prompt tokens read from the cache."
    )
    n_output_tokens: NonNegativeInt | None = Field(default=None, description="Output tokens.")
    cost_usd: Usd | None = Field(default=None, description="The cost that the agent reported.")


class _AgentResult(_Usage):
    model_usage: dict[str, _Usage] | None = Field(
        default=None, description="The usage of each model, by name."
    )


class _Config(BaseModel):
    task: dict[str, Any] = Field(default={}, description="Where the task came from.")
    agent: dict[str, Any] = Field(default={}, description="The agent, its model and its settings.")
    environment: dict[str, Any] = Field(default={}, description="The container's settings.")
    extra_instructions: Any = Field(
        default=None, description="Text added to the task's instruction."
    )
    extra_instruction_paths: Any = Field(
        default=None, description="Files added to the task's instruction."
    )


class _Step(BaseModel):
    agent_result: _AgentResult | None = Field(
        default=None, description="The agent's usage in this step."
    )


class _Rewards(BaseModel):
    rewards: dict[str, Any] | None = Field(default=None, description="Each reward, by name.")


class _Exception(BaseModel):
    exception_type: str = Field(description="The name of the exception's class.")


class _Trial(_Step):
    task_name: str = Field(description="The task's name.")
    config: _Config = Field(description="The settings that the trial ran with.")
    verifier_result: _Rewards | None = Field(
        default=None, description="What the task's check gave, if it ran."
    )
    reward_valid: bool | None = Field(
        default=None, description="False if the reward is marked as unusable."
    )
    exception_info: _Exception | None = Field(
        default=None, description="The exception that the trial raised, if any."
    )
    step_results: list[_Step] | None = Field(
        default=None, description="The steps of a task that has several."
    )


class _Stats(BaseModel):
    n_retries: int = Field(default=0, description="How many trials Harbor ran again.")


class _Job(BaseModel):
    n_total_trials: int = Field(default=0, description="How many trials were planned.")
    stats: _Stats = Field(default=_Stats(), description="The job's counts.")


class _Lifetimes(BaseModel):
    ephemeral_1h_input_tokens: NonNegativeInt = Field(
        default=0, description="Tokens cached for an hour."
    )


class _Extra(BaseModel):
    cache_creation_input_tokens: NonNegativeInt | None = Field(
        default=None, description="Tokens written to the cache."
    )
    cache_creation: _Lifetimes | None = Field(
        default=None, description="Those tokens, by lifetime."
    )


class _Metrics(BaseModel):
    prompt_tokens: int | None = Field(default=None, description="The request's prompt tokens.")
    extra: _Extra | None = Field(default=None, description="The provider's own counts.")


class _TrajectoryStep(BaseModel):
    metrics: _Metrics | None = Field(
        default=None, description="The step's usage, if it called a model."
    )


class _Trajectory(BaseModel):
    steps: list[_TrajectoryStep] = Field(default=[], description="The steps, in order.")


def is_job(folder: Path) -> bool:
    """Returns whether the folder is a Harbor job with at least one trial."""
    return (folder / "result.json").is_file() and bool(_trial_folders(folder))


def read_job(folder: Path, with_cache_writes: bool) -> tuple[list[Attempt], list[Remark]]:
    """Returns a Harbor job's attempts, and remarks on them. Raises InputError if it is damaged."""
    job = _read(_Job, folder / "result.json", "a Harbor job's result")
    trials = {path: _finished(path) for path in _trial_folders(folder)}
    # A trial that never finished has no task name, so it takes that of a finished one.
    names = {json.dumps(t.config.task): t.task_name for t in trials.values() if t}
    attempts = [
        _attempt(path, trial or _unfinished(path, names), with_cache_writes)
        for path, trial in trials.items()
    ]
    short = [f"{folder} ({len(attempts)} of {job.n_total_trials})"]
    retried = [f"{folder} ({job.stats.n_retries})"]
    return attempts, [
        Remark(
            "incomplete",
            "These jobs hold fewer trials than they planned",
            short if len(attempts) < job.n_total_trials else [],
        ),
        Remark(
            "imported",
            "Harbor retried trials of these jobs and deleted the failed attempts, with their costs",
            retried if job.stats.n_retries else [],
        ),
    ]


def _trial_folders(folder: Path) -> list[Path]:
    files = (*folder.glob("*__*/result.json"), *folder.glob("*__*/config.json"))
    return sorted({file.parent for file in files})


def _read(model: type[Any], path: Path, what: str) -> Any:
    return parse_foreign_json(model, read_bytes(path, MAX_FILE_BYTES), path, what)


def _finished(folder: Path) -> _Trial | None:
    path = folder / "result.json"
    return _read(_Trial, path, "a Harbor trial's result") if path.exists() else None


def _unfinished(folder: Path, names: dict[str, str]) -> _Trial:
    config = _read(_Config, folder / "config.json", "a Harbor trial's config")
    name = names.get(json.dumps(config.task), folder.name.rpartition("__")[0])
    return _Trial(
        task_name=name, config=config, exception_info=_Exception(exception_type="never finished")
    )


def _attempt(folder: Path, trial: _Trial, with_cache_writes: bool) -> Attempt:
    results = [step.agent_result or _AgentResult() for step in trial.step_results or [trial]]
    costs = [result.cost_usd for result in results]
    model = str(trial.config.agent.get("model_name") or "")
    uses = [use for result in results for use in (result.model_usage or {model: result}).items()]
    writes = _cache_writes(folder, uses[0][1]) if with_cache_writes and len(uses) == 1 else None
    rewards = trial.verifier_result and trial.verifier_result.rewards
    return Attempt(
        place=str(folder),
        origin=folder.resolve().parent.name,
        setup=_setup(trial.config, model),
        task=trial.task_name,
        trial=folder.name,
        scores=(trial.reward_valid is not False and rewards) or {},
        error=trial.exception_info.exception_type if trial.exception_info else None,
        cost_usd=None if None in costs else sum(filter(None, costs)),
        usage=[(name, _counts(usage, writes)) for name, usage in uses],
    )


def _setup(config: _Config, model: str) -> Setup:
    agent = config.agent.get("name") or config.agent.get("import_path") or "oracle"
    settings = config.model_dump(include=_ARM_SETTINGS)
    for key in _SCHEDULING:
        settings["agent"].pop(key, None)
    return Setup(f"{agent}/{model}".rstrip("/"), json.dumps(settings, sort_keys=True))


def _counts(usage: _Usage, writes: tuple[int, int] | None) -> dict[str, float]:
    read = usage.n_cache_tokens or 0
    unread = -1 if usage.n_input_tokens is None else usage.n_input_tokens - read
    if unread < 0 or usage.n_output_tokens is None:
        return {"input": math.nan}
    counts: dict[str, float] = {"output": usage.n_output_tokens, "cache_read": read}
    if writes is None or not writes[1] <= writes[0] <= unread:
        return counts | {"input_or_write": unread}
    written, hour = writes
    return counts | {
        "input": unread - written,
        "cache_write": written - hour,
        "cache_write_1h": hour,
    }


def _cache_writes(folder: Path, usage: _Usage) -> tuple[int, int] | None:
    """All writes and the 1-hour ones, if the trajectory accounts for every input token."""
    if not (path := folder / "agent" / "trajectory.json").is_file():
        return None
    metrics = [s.metrics for s in _read(_Trajectory, path, "a trajectory").steps if s.metrics]
    extras = [
        m.extra for m in metrics if m.extra and m.extra.cache_creation_input_tokens is not None
    ]
    if not extras or sum(m.prompt_tokens or 0 for m in metrics) != usage.n_input_tokens:
        return None
    hour = sum(e.cache_creation.ephemeral_1h_input_tokens for e in extras if e.cache_creation)
    return sum(extra.cache_creation_input_tokens for extra in extras), hour
