"""Harbor's task.toml: the settings that we honour, and the features that we refuse by name."""

import datetime
import re
import tomllib
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ConfigDict, Field

from citizen_bot.core.errors import InputError
from citizen_bot.core.model import Model, Text

Seconds = Annotated[float, Field(gt=0)]
Env = dict[str, Annotated[str, BeforeValidator(str)]]
User = str | int | None
HOST_VARIABLE = re.compile(r"\$\{([^}]{0,100})\}")

_REFUSED = {
    "steps": "several steps",
    "environment.gpus": "a GPU",
    "environment.tpu": "a TPU",
    "environment.healthcheck": "a health check",
    "environment.mcp_servers": "MCP servers of its own",
    "environment.skills_dir": "skills of its own",
    "environment.allowed_hosts": "network access",
    "agent.allowed_hosts": "network access",
    "verifier.allowed_hosts": "network access",
    "verifier.environment": "a separate image for the check",
    "verifier.collect": "collection hooks",
}
# Every container runs with no network, and on the engine's own storage.
_MOOT = {"network_mode", "allow_internet", "storage", "storage_mb", "gpu_types"}
_ONLY = {"environment.os": "linux", "verifier.environment_mode": "shared"}


class _Table(Model):
    model_config = ConfigDict(extra="ignore")


def _day(value: object) -> object:
    return value.date() if isinstance(value, datetime.datetime) else value


class Metadata(_Table):
    """Our additions. Harbor allows any key here."""

    long: bool = False
    date: Annotated[datetime.date | None, BeforeValidator(_day)] = None
    kind: str | None = None
    category: Any = None  # What many task sets call the kind.
    check_scope: Literal["workspace", "filesystem"] = "workspace"


class AgentTable(_Table):
    timeout_sec: Seconds | None = None
    user: User = None


class VerifierTable(_Table):
    timeout_sec: Seconds = 600
    user: User = None
    env: Env = Field(default_factory=dict)


class SolutionTable(_Table):
    env: Env = Field(default_factory=dict)


def _megabytes(size: object) -> object:
    if isinstance(size, str) and (parts := re.fullmatch(r"(?i)(\d+\.?\d*) ?([KMG])i?B?", size)):
        return round(float(parts[1]) * 1024.0 ** ("KMG".index(parts[2].upper()) - 1))
    return size


class EnvironmentTable(_Table):
    docker_image: Text | None = None
    build_timeout_sec: Seconds = 600
    workdir: str | None = Field(default=None, pattern="^/")
    env: Env = Field(default_factory=dict)
    cpus: float | None = Field(default=None, gt=0)
    memory_mb: int | None = Field(default=None, gt=0)
    memory: Annotated[int | None, BeforeValidator(_megabytes)] = None  # The older spelling.


class TaskConfig(_Table):
    metadata: Metadata = Field(default_factory=Metadata)
    agent: AgentTable = Field(default_factory=AgentTable)
    verifier: VerifierTable = Field(default_factory=VerifierTable)
    solution: SolutionTable = Field(default_factory=SolutionTable)
    environment: EnvironmentTable = Field(default_factory=EnvironmentTable)


_TABLES: dict[str, type[_Table]] = {
    "agent": AgentTable,
    "verifier": VerifierTable,
    "solution": SolutionTable,
    "environment": EnvironmentTable,
}


def parse_toml(text: str, name: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name}: not valid TOML ({error}). Correct it there.") from error


def refused_features(toml: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Each setting that cannot be honoured: its key, and what it asks for."""
    if toml.get("steps"):
        yield "steps", _REFUSED["steps"]
    for table, model in _TABLES.items():
        settings = toml.get(table)
        for key, value in settings.items() if isinstance(settings, dict) else ():
            setting = f"{table}.{key}"
            if key == "env" and isinstance(value, dict):
                yield from _host_variables(setting, value)
            elif setting in _ONLY:
                if str(value).lower() != _ONLY[setting]:
                    yield setting, f"`{value}` in place of `{_ONLY[setting]}`"
            elif value and key not in model.model_fields and key not in _MOOT:
                yield setting, _REFUSED.get(setting, "an unknown setting")


def _host_variables(setting: str, env: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for name, value in env.items():
        if variable := HOST_VARIABLE.search(str(value)):
            yield f"{setting}.{name}", f"the host's variable {variable[1].partition(':')[0]}"
