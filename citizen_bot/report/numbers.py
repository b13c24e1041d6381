"""The former name of `core.numbers`."""

from citizen_bot.core.numbers import *  # noqa: F403
