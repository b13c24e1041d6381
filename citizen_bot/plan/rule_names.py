"""The decision rules that a plan can name: the list from which `rules.registry` loads them.

The rule `some-rule` is `RULE` in rules/some_rule.py. Only the names are here, because rules import
the plan's models, and so that reading a plan or printing help loads no rule.
"""

from typing import Literal, get_args

RuleName = Literal["cost-of-pass", "pilot", "threshold", "qualification"]
RULE_NAMES: tuple[RuleName, ...] = get_args(RuleName)
DEFAULT_RULE = RULE_NAMES[0]
