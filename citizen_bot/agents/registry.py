"""Finding the adapter of each agent that a plan can name."""

from importlib import import_module

from citizen_bot.agents.adapter import Adapter
from citizen_bot.plan.agent_names import AGENT_NAMES

_MODULES = {name: f"{__package__}.{name.replace('-', '_')}" for name in AGENT_NAMES}


def adapter_for(name: str) -> Adapter:
    """Returns an agent's adapter. Raises KeyError for a name that no plan could hold."""
    adapter: Adapter = import_module(_MODULES[name]).ADAPTER
    return adapter


def all_adapters() -> list[Adapter]:
    """Returns every adapter, in the order of the names."""
    return [adapter_for(name) for name in AGENT_NAMES]


def usual_instruction_files() -> list[str]:
    """Returns the name of each agent's main instruction file, sorted and with no repeats."""
    return sorted({name for adapter in all_adapters() for name in adapter.instruction_files[:1]})
