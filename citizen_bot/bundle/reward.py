"""The reward that a task's check left behind."""

import math

from citizen_bot.bundle.record import Check
from citizen_bot.core.errors import InputError
from citizen_bot.core.files import parse_json
from citizen_bot.plan.model import Reward

MAX_REWARD_BYTES = 64 << 10


class RewardError(InputError):
    """The check gave no reward that can be used. That is never the same as a reward of 0."""


def passes(check: Check, rule: Reward) -> bool:
    """Returns whether the reward reaches the plan's bar. Raises RewardError if there is none."""
    return reward_of(check, rule) >= rule.at_least


def reward_of(check: Check, rule: Reward) -> float:
    """Returns the reward that the plan names: from 0 to 1, unless the plan's bar is outside that.

    Raises:
        RewardError: The check timed out, or wrote no such number.
    """
    if check.timed_out:
        raise RewardError("the check timed out")
    if check.reward is None and check.reward_file:
        raise RewardError(f"{check.reward_file} is larger than {MAX_REWARD_BYTES >> 10} KiB")
    if check.reward is None:
        raise RewardError("the check wrote neither reward.txt nor reward.json")
    text = check.reward.removeprefix("\ufeff").strip()
    try:
        reward = _from_json(text, rule.key) if check.reward_file == "reward.json" else float(text)
    except (ValueError, OverflowError, InputError):
        named = rule.key and check.reward_file == "reward.json"
        wanted = f"a number named {rule.key!r}" if named else "one number"
        raise RewardError(f"{check.reward_file} holds {text[:60]!r}, not {wanted}") from None
    if not math.isfinite(reward) or (0 < rule.at_least <= 1 and not 0 <= reward <= 1):
        raise RewardError(f"{check.reward_file} holds {text[:60]!r}, not a number from 0 to 1")
    return reward


def _from_json(text: str, key: str | None) -> float:
    """The number named `key`. Otherwise a bare one, the one named "reward", or the only one."""
    value = parse_json(text, "reward.json")
    if key is not None:
        value = value.get(key) if isinstance(value, dict) else None
    elif isinstance(value, dict):
        [value] = [value["reward"]] if "reward" in value else value.values()
    if type(value) not in (int, float):
        raise ValueError(value)
    return float(value)
