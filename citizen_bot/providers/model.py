"""A model and the API that serves it, as a plan names them."""

from datetime import date
from typing import TYPE_CHECKING, Literal

from pydantic import Field

from citizen_bot.core.model import Model, Text
from citizen_bot.core.prices import is_snapshot_of
from citizen_bot.providers.registry import PROVIDERS

if TYPE_CHECKING:  # A type checker cannot read a Literal that is computed.
    ProviderName = str
else:
    ProviderName = Literal[tuple(PROVIDERS)]


class ModelSpec(Model):
    id: Text = Field(description="The exact model ID, never an alias.")
    provider: ProviderName = Field(description="Whose protocol the API speaks.")
    api: Text = Field(description="The API's address, without the trailing /v1.")
    effort: Text = Field(description="The reasoning effort, or `none` if the model has none.")
    secondary: tuple[Text, ...] = Field(
        default=(), description="Other models that the agent may call. They are no fallback."
    )
    served_as: tuple[Text, ...] = Field(
        default=(),
        exclude_if=lambda value: not value,
        description="Other IDs under which the API's replies name this same model. Each needs a "
        "price.",
    )
    training_cutoff: date | None = Field(
        default=None, description="The end of the model's training data, as its vendor states it."
    )

    def is_named_by(self, served: str) -> bool:
        """Returns whether a reply that names this ID came from this model."""
        return any(is_snapshot_of(served, known) for known in (self.id, *self.served_as))

    @property
    def is_vendor_api(self) -> bool:
        """Whether `api` is the provider's own address."""
        return self.api.rstrip("/") == PROVIDERS[self.provider].vendor_api
