"""The selector that is being qualified. Jev's settings are the preset."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from citizen_bot.core import files
from citizen_bot.core.errors import InputError
from citizen_bot.core.hashing import canonical_json
from citizen_bot.core.model import Text
from citizen_bot.plan.model import Plan
from citizen_bot.qualification.model import DropRule, Marker, Selector
from citizen_bot.qualification.pages import sha256

HEX_DIGEST = r"^[0-9a-f]{64}$"


class SelectorSettings(DropRule):
    model: Text
    prompt_rubric_sha256: str = Field(
        pattern=HEX_DIGEST, description="The hash of the selector's prompt and configuration."
    )
    local_marker: Marker = "[Repeated identical source lines {start}-{end}; original retained]"
    source_classes: tuple[Text, ...] | None = Field(
        default=None, description="The classes that it takes. Null allows any."
    )
    spans: Literal["declared", "jev"] = Field(
        default="declared",
        description="Whether the selector cuts pages as it likes, or must cut them by Jev's rules.",
    )


JEV = SelectorSettings(
    model="jev-1.13.0",
    prompt_rubric_sha256="007488c9abeccd0015d6051405def649ff16c76a87e5da17d6ccd52e86486d21",
    marker="[Jev omitted source lines {start}-{end}; recover from source {hash}]",
    source_classes=("test_log", "build_log", "application_log", "jsonl", "diff"),
    spans="jev",
)


def settings_of(plan: Plan) -> SelectorSettings:
    """Returns a planned selector's settings.

    Its rubric's hash covers its command, pinned files and effort. Raises InputError if the plan has
    no selector.
    """
    selector, select = selector_of(plan), plan.arms.get("select")
    names = set(select.components if select else ())
    pins = {name: part.digest for name, part in plan.components.items() if name in names}
    effort = selector.model.effort if selector.model else None
    return SelectorSettings(
        **selector.model_dump(include=set(DropRule.model_fields)),
        model=selector.model.id if selector.model else "none",
        prompt_rubric_sha256=sha256(canonical_json([selector.command, pins, effort])),
    )


def read_settings(path: Path) -> SelectorSettings:
    """Returns the settings in a file. Raises InputError if they cannot be read."""
    return files.read_model(SelectorSettings, path, files.MIB)


def selector_of(plan: Plan) -> Selector:
    """Returns the plan's selector. Raises InputError if it has none."""
    if plan.selector is None:
        raise InputError("A qualification plan needs `selector`. Add it to the front matter.")
    return plan.selector
