"""The providers that a plan can name. The plan's schema and error messages follow this list."""

from citizen_bot.providers.anthropic import Anthropic
from citizen_bot.providers.openai import OpenAI
from citizen_bot.providers.provider import Provider

PROVIDERS: dict[str, Provider] = {provider.name: provider for provider in (Anthropic(), OpenAI())}
