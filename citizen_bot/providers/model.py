"""A model and the API that serves it."""

from datetime import date
from typing import Literal

from citizen_bot.core.model import Model, Text

Provider = Literal["anthropic", "openai"]
VENDOR_APIS: dict[Provider, str] = {
    "anthropic": "https://api.anthropic.com",
    "openai": "https://api.openai.com",
}


class ModelSpec(Model):
    id: Text  # Exact, never an alias.
    provider: Provider  # Whose protocol the API speaks.
    api: Text  # Without the trailing /v1.
    effort: Text  # "none" for a model that has no such setting.
    secondary: tuple[Text, ...] = ()  # Other models the agent is meant to call: no fallback.
    training_cutoff: date | None = None

    @property
    def is_vendor_api(self) -> bool:
        return self.api.rstrip("/") == VENDOR_APIS[self.provider]
