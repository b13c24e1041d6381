"""Checks that every input is pinned, every model exact and priced, and nothing from the host."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from posixpath import join, normpath

from citizen_bot.agents.registry import adapter_for
from citizen_bot.core.findings import Finding
from citizen_bot.core.redaction import find_credentials, secret_values
from citizen_bot.plan.document import PlanDocument, _specs, models_in
from citizen_bot.plan.model import Source, TaskSet
from citizen_bot.plan.validation import did_you_mean, dotted
from citizen_bot.plan.yaml_tree import Keys
from citizen_bot.providers.model import ModelSpec
from citizen_bot.providers.registry import PROVIDERS
from citizen_bot.rules.registry import rule_named
from citizen_bot.sources.fetch import is_local, sources_in
from citizen_bot.tasks.harbor_config import HOST_VARIABLE

RUN_PIN = "Run `citizen-bot plan pin`."
_INPUTS = ("agent", "model", "image", "components", "tasks", "selector")
# /root and /home/agent are a container's own.
_HOST_PATH = re.compile(r"(?<![\w./-])(/Users/|/home/(?!agent\b)\w|[A-Za-z]:\\Users\\)")
_URL_LOGIN = re.compile(r"https?://[^/\s@]+@")

# Names that move to a newer model. Some exact IDs carry no date, so its absence proves nothing.
_ALIAS = re.compile(
    "|".join(
        [
            r"(.*[-:@/_])?(latest|default|auto)",
            *(alias for provider in PROVIDERS.values() for alias in provider.model_aliases),
        ]
    ),
    re.IGNORECASE,
)
_API = re.compile(
    r"(https://(\[[\da-f:]+\]|[\w.-]+)|http://(localhost|127(\.\d+){3}|\[::1\]))"
    r"(:\d{1,5})?(/[\w./~%-]*)?"
)
_EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")


def pin_findings(document: PlanDocument) -> Iterator[Finding]:
    digests = [(keys, source.digest) for keys, source in sources_in(document)]
    for field in ("image", "tasks"):
        if document.has(field):
            digests.append(((field,), getattr(document.plan, field).digest))
    for keys, digest in digests:
        if digest is None:
            yield document.finding("not-pinned", keys, f"`{dotted(keys)}` has no digest.", RUN_PIN)


def source_findings(document: PlanDocument) -> Iterator[Finding]:
    for keys, source in sources_in(document):
        if fault := _source_fault(source):
            yield document.finding("source", keys, f"`{dotted(keys)}` {fault[0]}.", fault[1])


def task_set_findings(document: PlanDocument) -> Iterator[Finding]:
    """Yields the keys under `tasks` that are missing, or have no meaning under the plan's rule."""
    if not document.has("tasks", "rule"):
        return
    tasks = document.plan.tasks
    if not (tasks.commit or tasks.git or "path" in tasks.model_fields_set):
        fix = "Give `path` for a folder of this repository, or `git` and `commit`."
        yield document.finding("tasks", ("tasks",), "`tasks.path` is missing.", fix)
    if not rule_named(document.plan.rule).uses_task_folders:
        for key in sorted(tasks.model_fields_set - {"path", "digest", "exclude"}):
            message = f"`tasks.{key}` has no meaning for a {document.plan.rule}'s dataset."
            yield document.finding("tasks", ("tasks", key), message, "Remove it.")


def overlap_findings(document: PlanDocument) -> Iterator[Finding]:
    """A folder with the plan in it never matches its digest, and one with tasks leaks them."""
    tasks = document.plan.tasks if document.has("tasks") else None
    for keys, source in sources_in(document):
        if source.package or not (source.path or source.commit):
            continue
        held_back = [document.path] if is_local(source) else []
        if tasks and _may_hold(source, tasks):
            held_back.append(tasks.path)
        kept = [join(source.path or ".", part) for part in source.only or ["."]]
        if any(_overlap(part, path) for part in kept for path in held_back):
            message = f"`{dotted(keys)}` holds the plan or the tasks, which no arm may see."
            fix = "Narrow `path`, or list the files and folders to keep under `only`."
            yield document.finding("source", (*keys, "path"), message, fix)


def agent_findings(document: PlanDocument) -> Iterator[Finding]:
    if not document.has("agent"):
        return
    agent = document.plan.agent
    for key, message, fix in adapter_for(agent.name).plan_faults(agent):
        yield document.finding("agent", ("agent", key), message, fix)


def host_findings(document: PlanDocument) -> Iterator[Finding]:
    for keys, text in document.tree.texts():
        if (
            keys
            and keys[0] in _INPUTS
            and keys[-1] != "reason"
            and (fault := _host_fault(keys, text))
        ):
            yield document.finding("host-input", keys, f"`{dotted(keys)}` {fault[0]}.", fault[1])


def secret_findings(document: PlanDocument) -> Iterator[Finding]:
    """These never repeat the value."""
    fix = "Remove it, and revoke it if it was pushed. The gateway adds the model's key itself."
    lines = {
        number: f"a {kind}"
        for number, line in enumerate(document.raw.splitlines(), 1)
        for kind in find_credentials(line)
    }
    for keys, text in document.tree.texts():
        if (
            keys[:2] == ("agent", "env")
            and len(text) >= 16
            and secret_values({str(keys[-1]): text})
        ):
            lines.setdefault(document.line_of(*keys), f"a secret, in `{dotted(keys)}`")
        elif _URL_LOGIN.match(text):
            lines.setdefault(document.line_of(*keys), f"a login, in `{dotted(keys)}`")
    for line, what in lines.items():
        message = f"The plan is public, and it seems to hold {what}."
        yield Finding(rule="secret", message=message, fix=fix, file=document.path, line=line)


def model_findings(document: PlanDocument) -> Iterator[Finding]:
    for use in models_in(document):
        if _ALIAS.fullmatch(use.id):
            message = f"`{use.id}` is an alias, which can move to another model."
            fix = "Give the exact model ID, as the API's replies report it."
            yield document.finding("model-pinned", use.keys, message, fix)
    for keys, spec in _specs(document):
        yield from _api_findings(document, (*keys, "api"), spec)
        if spec.effort not in _EFFORTS:  # Only a warning, since vendors add levels.
            message = f"`{spec.effort}` is not a known effort, so it may be refused or ignored."
            fix = f"{did_you_mean(spec.effort, _EFFORTS)}The usual ones are {', '.join(_EFFORTS)}."
            yield document.finding("effort", (*keys, "effort"), message, fix, "warning")
    dated_tasks = document.has("model", "rule") and rule_named(document.plan.rule).uses_task_folders
    if dated_tasks and document.plan.model.training_cutoff is None:
        message = "With no training cutoff, the result cannot say that the tasks were unseen."
        fix = "Add `training_cutoff: YYYY-MM-DD`, from the vendor's page for the model."
        yield document.finding("training-cutoff", ("model",), message, fix, "warning")
    if document.has("agent", "model"):
        agent, provider = document.plan.agent.name, document.plan.model.provider
        spoken = [one.name for one in adapter_for(agent).providers()]
        if provider not in spoken:
            message = f"`{agent}` does not speak the `{provider}` protocol."
            fix = f"Set `provider: {spoken[0]}`, with an API that speaks it."
            yield document.finding("api", ("model", "provider"), message, fix)


def price_findings(document: PlanDocument) -> Iterator[Finding]:
    if not document.has("prices"):
        return
    fix = "Run `citizen-bot plan pin`, then check its draft against the vendor's page."
    if (table := document.plan.prices) is None:
        yield document.finding("price-missing", ("model",), "There is no price table.", fix)
        return
    for use in models_in(document):
        if use.id not in table.models:
            yield document.finding("price-missing", use.keys, f"`{use.id}` has no price.", fix)


def _may_hold(source: Source, tasks: TaskSet) -> bool:
    """Whether `tasks.path` means the same folder among the source's files."""
    if not is_local(source):
        return source.commit is not None and source.commit == tasks.commit
    return not tasks.git and not (tasks.commit and tasks.path == ".")


def _overlap(first: str, second: str) -> bool:
    one, other = (PurePosixPath(normpath(path)) for path in (first, second))
    return ".." not in one.parts and (one.is_relative_to(other) or other.is_relative_to(one))


def _source_fault(source: Source) -> tuple[str, str] | None:
    if source.package and (source.commit or source.git):
        return "names both a package and a commit", "Keep one."
    if source.git and not source.commit:
        return "names a repository and no commit", "Add `commit`."
    if not (source.path or source.commit or source.package):
        return "has no source", "Give `path`, `commit` or `package`."
    if (source.dependencies or source.with_dependencies) and not source.package:
        return "has dependencies and no package", "Add `package`, or remove them."
    if source.with_dependencies and source.digest and "dependencies" not in source.model_fields_set:
        return "does not list its dependencies", RUN_PIN
    return None


def _host_fault(keys: Keys, text: str) -> tuple[str, str] | None:
    # In a command, ${VAR} is for the container's own shell.
    if "command" not in keys and (variable := HOST_VARIABLE.search(text)):
        return f"uses {variable[0]}, and no variable is ever expanded", "Write the value itself."
    if keys[-1] == "path" and re.match(r"[/~\\]|[A-Za-z]:[/\\]|\.\.([/\\]|$)", text):
        return "leads outside the repository", "Give a path from its top folder, with no `..`."
    if _HOST_PATH.search(text):
        return "names a folder of the host", "Use the container's paths."
    return None


def _api_findings(document: PlanDocument, keys: Keys, spec: ModelSpec) -> Iterator[Finding]:
    example = PROVIDERS[spec.provider].vendor_api
    if not _API.fullmatch(spec.api):
        message = "`api` is not a plain https address, or an http one on this machine."
        fix = f"Write it like {example}, with no user, key or query."
        yield document.finding("api", keys, message, fix)
    elif spec.api.rstrip("/").endswith("/v1"):
        message = "`api` ends in /v1, which each request adds again."
        yield document.finding("api", keys, message, "Leave out the /v1.")
    elif not spec.is_vendor_api:
        message = f"The model is served by {spec.api}, which is shown beside the verdict."
        fix = f"Use {example} unless you mean that."
        yield document.finding("api", keys, message, fix, "warning")
