"""The former name of `core.page`."""

from citizen_bot.core.page import *  # noqa: F403
