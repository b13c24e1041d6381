"""The agents that a plan can name: the list from which `agents.registry` loads the adapters.

The adapter of `some-agent` is `ADAPTER` in agents/some_agent.py. Only the names are here, because
adapters import the plan's models, and so that reading a plan or printing help loads no adapter.
"""

from typing import Literal, get_args

AgentName = Literal["claude-code", "codex", "mini-swe-agent", "command"]
AGENT_NAMES: tuple[str, ...] = get_args(AgentName)
DEFAULT_AGENT = AGENT_NAMES[0]
