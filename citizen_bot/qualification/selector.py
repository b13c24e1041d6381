"""The selector's protocol: one JSON object on its standard input, and one on its output."""

import json
from collections.abc import Callable

from pydantic import ConfigDict

from citizen_bot.agents.adapter import GATEWAY, PORTS, SDK_ENV
from citizen_bot.bundle.record import Entry, Output
from citizen_bot.core import files
from citizen_bot.core.errors import InputError
from citizen_bot.core.model import Model
from citizen_bot.qualification.model import Case, Selector, Span
from citizen_bot.qualification.pages import SourcePage
from citizen_bot.qualification.rendering import span_fault
from citizen_bot.run.trial import Shell
from citizen_bot.sandbox.engine import EngineError

_ADDRESS = f"http://127.0.0.1:{PORTS['selector']}"


class SelectorError(EngineError):
    """Ends the attempt as a crash, before the primary model is paid. It quotes no output."""


class _Reply(Model):
    model_config = ConfigDict(extra="ignore")

    spans: tuple[Span, ...]


def score(
    shell: Shell, selector: Selector, case: Case, page: SourcePage, append: Callable[[Entry], None]
) -> tuple[Span, ...]:
    """Runs the selector and returns its spans.

    It is told the goal and the page, but neither the labels nor the arm. Raises SelectorError if it
    fails or its reply is not valid.
    """
    request = {
        "protocol": 1,
        "goal": case.goal,
        "source_class": case.source_class,
        "lines": page.lines,
    }
    ran = shell.run(selector.command, _environment(selector), json.dumps(request).encode())
    if ran.stderr:
        append(Output(stream="stderr", text=ran.stderr))
    if ran.code != 0 or ran.stopped:
        raise SelectorError(f"the selector failed ({ran.stopped or f'exit code {ran.code}'})")
    try:
        name = "the selector's reply"
        spans = files.validate(_Reply, files.parse_json(ran.stdout, name), name).spans
    except InputError as error:
        append(Output(stream="stderr", text=f"{error.message}\n{ran.stdout}"))
        raise SelectorError("the selector's reply is not an object with valid spans") from error
    if fault := span_fault(spans, page.start, page.end):
        raise SelectorError(f"in the selector's reply, {fault}")
    return spans


def _environment(selector: Selector) -> dict[str, str]:
    if selector.model is None:
        return {}
    sdks = {name: value.replace(GATEWAY, _ADDRESS) for name, value in SDK_ENV.items()}
    model = {"CITIZEN_MODEL": selector.model.id, "CITIZEN_EFFORT": selector.model.effort}
    return {**sdks, **model}
