"""The reward that a task's check left behind."""

from citizen_bot.bundle.record import Check
from citizen_bot.core.errors import InputError
from citizen_bot.core.files import parse_json

MAX_REWARD_BYTES = 64 << 10


class RewardError(InputError):
    """The check gave no reward that can be used. That is never the same as a reward of 0."""


def reward_of(check: Check) -> float:
    """From 0 to 1. Only 1 is a pass."""
    if check.timed_out:
        raise RewardError("the check timed out")
    if check.reward is None and check.reward_file:
        raise RewardError(f"{check.reward_file} is larger than {MAX_REWARD_BYTES >> 10} KiB")
    if check.reward is None:
        raise RewardError("the check wrote neither reward.txt nor reward.json")
    text = check.reward.removeprefix("\ufeff").strip()
    try:
        reward = _from_json(text) if check.reward_file == "reward.json" else float(text)
    except (ValueError, OverflowError, InputError):
        raise RewardError(f"{check.reward_file} holds {text[:60]!r}, not one number") from None
    if not 0 <= reward <= 1:
        raise RewardError(f"{check.reward_file} holds {text[:60]!r}, not a number from 0 to 1")
    return reward


def _from_json(text: str) -> float:
    """A number, the one named "reward", or the only one."""
    value = parse_json(text, "reward.json")
    if isinstance(value, dict):
        [value] = [value["reward"]] if "reward" in value else value.values()
    if type(value) not in (int, float):
        raise ValueError(value)
    return float(value)
