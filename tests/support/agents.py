"""Front matter for the real agent CLIs, fetched from their makers' packages."""

from citizen_bot.demo.scripted_model import Call, Turn
from citizen_bot.drafting.draft import agent_settings
from tests.support.experiment import SOLVE


def _settings(name, **model):
    return {
        "agent": {**agent_settings(name), "command": []},
        "model": {"effort": "medium", **model},
        "budget": {"trial_usd": 5},
    }


CLAUDE_CODE = _settings("claude-code", id="claude-sonnet-4-6")
CODEX = _settings("codex", id="gpt-5.5", provider="openai")
MINI = _settings("mini-swe-agent", id="gpt-5.5", provider="openai")


def claude_solves(conversation):
    return Turn("Done.") if conversation.turn else Turn(calls=(Call("Bash", {"command": SOLVE}),))
