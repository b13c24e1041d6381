"""What the runner needs to know about an agent CLI."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol, TypeVar

from pydantic import BaseModel, ValidationError

from citizen_bot.bundle.record import AgentReport
from citizen_bot.plan.model import Agent, Component
from citizen_bot.providers.model import ModelSpec

AGENT_DIR = "/opt/citizen/agent"  # The agent's pinned source, read-only.
COMPONENTS_DIR = "/opt/citizen/components"
HOME = "/home/agent"  # In a trial it leads to the home of the image's user.
# The gateway, on the trial's own loopback. These lie above the ports that servers use and that
# Linux hands out.
PORTS = {"agent": 61801, "selector": 61802, "downloads": 61803}
GATEWAY = f"http://127.0.0.1:{PORTS['agent']}"
DUMMY_KEY = "not-a-key"  # The gateway swaps in the real one.
SDK_ENV = {
    "ANTHROPIC_BASE_URL": GATEWAY,
    "ANTHROPIC_API_KEY": DUMMY_KEY,
    "OPENAI_BASE_URL": f"{GATEWAY}/v1",
    "OPENAI_API_KEY": DUMMY_KEY,
}

E = TypeVar("E", bound=BaseModel)


class FetchedComponent(NamedTuple):
    """A component whose pinned files are on this machine."""

    name: str
    component: Component
    path: Path  # A file or a folder.


class Placement(NamedTuple):
    """Something that an arm adds to the container."""

    target: str  # Absolute.
    content: Path | bytes  # A file or folder to copy, or the bytes of a generated file.
    components: tuple[str, ...]  # Those it comes from.


class Invocation(NamedTuple):
    argv: list[str]
    env: dict[str, str]


def program(agent: Agent, path: str) -> str:
    """The agent's executable: at `path` in its pinned source, or else on the image's PATH."""
    return f"{AGENT_DIR}/{path}" if agent.source else path.rpartition("/")[2]


class Adapter(Protocol):
    container_env: Mapping[str, str]  # What it needs in a container, whatever the arm.

    def place(self, components: Sequence[FetchedComponent]) -> list[Placement]:
        """Where an arm's components go so that the agent loads them."""

    def invoke(
        self,
        agent: Agent,
        model: ModelSpec,
        components: Sequence[FetchedComponent],
        instruction: str,
    ) -> Invocation: ...

    def read(self, stdout: str) -> AgentReport:
        """What the agent's output says of its set-up and of how it ended."""

    def undeclared(
        self, report: AgentReport, agent: Agent, components: Sequence[FetchedComponent]
    ) -> list[str]:
        """Each way in which the reported set-up differs from the declared one."""


def parse_events(stdout: str, model: type[E]) -> Iterator[E]:
    """The lines that fit `model`. The transcript keeps the others."""
    for line in stdout.split("\n"):
        try:
            yield model.model_validate_json(line)
        except ValidationError:
            continue
