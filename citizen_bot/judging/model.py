"""A judge as plans and bundles store it: the plan's `judge` key, and people's labels."""

from typing import Literal

from pydantic import AwareDatetime, Field

from citizen_bot.core.model import Count, Model, Share, Text
from citizen_bot.providers.model import ModelSpec

LabelSource = Literal["people", "model"]


class Judge(Model):
    """An attempt passes only if its check passes and the judge accepts its final answer."""

    model: ModelSpec = Field(description="The model that judges.")
    rubric: Text = Field(description="What the judge is asked to decide about each answer.")
    seed: Count = Field(description="Fixes the random order in which answers are judged.")
    sample: int = Field(ge=1, le=5000, description="How many answers people label.")
    kappa_floor: Share = Field(
        description="The least agreement with the labels, as Cohen's kappa, that is accepted."
    )


class Labels(Model):
    format: Literal[1] = 1
    by: LabelSource = Field(description="Who made the labels, as the author declares it.")
    labeller: Text
    imported_at: AwareDatetime
    passed: dict[int, bool] = Field(description="Each label, by the attempt's position.")
