"""A download that the audit recorded, and that trials are given again."""

from pydantic import Field

from citizen_bot.core.model import Count, Digest, Model


class Download(Model):
    """One request and its answer. The bytes stay in the runner's cache, under their digest."""

    url: str = Field(description="The address that was asked for.")
    method: str = "GET"
    status: int = 200
    digest: Digest = Field(description="Of the answer's body.")
    size: Count = Field(description="Of the answer's body, in bytes.")
