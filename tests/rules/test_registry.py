import ast
import subprocess
import sys
from pathlib import Path

import pytest

import citizen_bot
from citizen_bot.plan.model import Plan
from citizen_bot.plan.rule_names import RULE_NAMES
from citizen_bot.rules.registry import rule_named

PACKAGE = Path(citizen_bot.__file__).parent


@pytest.mark.parametrize("name", RULE_NAMES)
def test_each_name_gives_its_own_rule_whose_settings_are_keys_of_a_plan(name):
    rule = rule_named(name)
    assert rule.name == name
    assert set(rule.task_settings) <= set(rule.settings) <= set(Plan.model_fields)


def test_every_rule_loads_and_drafts_without_the_heavy_libraries():
    program = (
        "import sys; from citizen_bot.rules.registry import rule_named; "
        f"[rule_named(name).draft() for name in {RULE_NAMES}]; print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "citizen_bot.qualification.rule" in loaded
    assert not {"numpy", "scipy", "docker"}.intersection(loaded)


def compares_rule_name(node):
    sides = [node.left, *node.comparators]
    reads_rule = any(ast.unparse(side).split(".")[-1] == "rule" for side in sides)
    constants = [each.value for each in ast.walk(node) if isinstance(each, ast.Constant)]
    return reads_rule and any(value in RULE_NAMES for value in constants)


def test_no_module_but_a_rules_own_compares_the_rules_name():
    comparing = {
        path.relative_to(PACKAGE).as_posix()
        for path in PACKAGE.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.Compare) and compares_rule_name(node)
    }
    assert comparing == {"qualification/plan_checks.py"}
