"""The decision rule for each name in `plan.rule_names`, imported when it is first asked for."""

from functools import cache
from importlib import import_module

from citizen_bot.rules.base import DecisionRule

_IN_OWN_PACKAGE = {"qualification": "citizen_bot.qualification.rule"}


@cache
def rule_named(name: str) -> DecisionRule:
    """Returns the rule. `name` must be one of `RULE_NAMES`, as that of a valid plan is."""
    module = _IN_OWN_PACKAGE.get(name, f"citizen_bot.rules.{name.replace('-', '_')}")
    rule: DecisionRule = import_module(module).RULE
    return rule
