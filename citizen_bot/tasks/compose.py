"""A task's Docker Compose file, which is accepted only if a trial can do without it."""

import re
from collections.abc import Iterator
from typing import Any

from citizen_bot.tasks.harbor_config import MAIN_SERVICE

# These concern the host or the idle first process, so neither agent nor check can tell.
_WITHOUT_EFFECT = {
    "container_name",
    "expose",
    "network_mode",
    "ports",
    "pull_policy",
    "restart",
    "stdin_open",
    "stop_grace_period",
    "tty",
}
# How Harbor and its Terminal-Bench mapper spell what every task gets.
_DEFAULTS: dict[str, list[Any]] = {
    "build": [
        spelling
        for context in ("${CONTEXT_DIR}", ".")
        for spelling in (
            context,
            {"context": context},
            {"context": context, "dockerfile": "Dockerfile"},
        )
    ],
    "image": ["${MAIN_IMAGE_NAME}", "${PREBUILT_IMAGE_NAME}"],
    "command": [["sh", "-c", "sleep infinity"], ["sleep", "infinity"], "sleep infinity"],
    "environment": [["TEST_DIR=${TEST_DIR}"], {"TEST_DIR": "${TEST_DIR}"}],
    "deploy": [{"resources": {"limits": {"cpus": "${CPUS}", "memory": "${MEMORY}"}}}],
}
_LOG_MOUNT = re.compile(r"\$\{HOST_(\w+)_PATH\}:\$\{ENV_\1_PATH\}")
# The mapper copies these two settings into the Dockerfile, and also leaves them here.
_IN_DOCKERFILE = {
    "working_dir": re.compile(r"^WORKDIR +(\S+)", re.MULTILINE | re.IGNORECASE),
    "platform": re.compile(r"^FROM +--platform=(\S+)", re.MULTILINE | re.IGNORECASE),
}


def refused_compose(compose: Any, dockerfile: str) -> str | None:
    """Returns what the parsed file asks for beyond a plain trial, or None if nothing."""
    services = compose.get("services") if isinstance(compose, dict) else None
    if not isinstance(services, dict):
        return "settings of its own" if compose else None
    if services.keys() - {MAIN_SERVICE}:
        return "sidecar services"
    main = services.get(MAIN_SERVICE) or {}
    if not isinstance(main, dict):
        return "settings of its own"
    keys = [key for key in compose if key not in ("services", "version", "name") and compose[key]]
    keys += _own_settings(main, dockerfile)
    return ", ".join(f"`{key}`" for key in keys[:5]) or None


def has_no_network(compose: Any) -> bool:
    """Returns whether an accepted file takes the container's network away."""
    main = ((compose or {}).get("services") or {}).get(MAIN_SERVICE) or {}
    return main.get("network_mode") == "none"


def _own_settings(main: dict[str, Any], dockerfile: str) -> Iterator[str]:
    for key, value in main.items():
        if key in _IN_DOCKERFILE:
            restated = _IN_DOCKERFILE[key].findall(dockerfile)[-1:] == [value]
        elif key == "volumes" and isinstance(value, list):
            restated = all(_LOG_MOUNT.fullmatch(str(mount)) for mount in value)
        else:
            restated = key in _WITHOUT_EFFECT or value in _DEFAULTS.get(key, ())
        if not restated:
            yield key
