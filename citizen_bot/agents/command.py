"""Any command. It reads its task from the environment and calls the model like any SDK."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType

from citizen_bot.agents import components as parts
from citizen_bot.agents.adapter import (
    COMPONENTS_DIR,
    HOME,
    SDK_ENV,
    FetchedComponent,
    Invocation,
    Placement,
)
from citizen_bot.bundle.record import AgentReport
from citizen_bot.plan.model import Agent
from citizen_bot.providers.model import ModelSpec

_ANSWER_LIMIT = 64_000  # Characters. The transcript holds all of the output.


class Command:
    container_env: Mapping[str, str] = MappingProxyType({})

    def place(self, components: Sequence[FetchedComponent]) -> list[Placement]:
        others = [part for part in components if part.component.kind != "instructions"]
        return [*parts.copies(others), *parts.instructions(components, f"{HOME}/AGENTS.md")]

    def invoke(
        self,
        agent: Agent,
        model: ModelSpec,
        components: Sequence[FetchedComponent],
        instruction: str,
    ) -> Invocation:
        env = {
            "CITIZEN_INSTRUCTION": instruction,
            "CITIZEN_MODEL": model.id,
            "CITIZEN_EFFORT": model.effort,
            "CITIZEN_COMPONENTS": COMPONENTS_DIR,
        }
        argv = [instruction if word == "{instruction}" else word for word in agent.command]
        return Invocation(argv, {**agent.env, **SDK_ENV, **env})

    def read(self, stdout: str) -> AgentReport:
        return AgentReport(answer=stdout[-_ANSWER_LIMIT:].strip() or None)

    def undeclared(
        self, report: AgentReport, agent: Agent, components: Sequence[FetchedComponent]
    ) -> list[str]:
        return []  # A command says nothing of its set-up.
