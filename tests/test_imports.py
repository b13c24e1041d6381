"""import-linter holds the order of packages. These hold what it cannot."""

import subprocess
import sys
from graphlib import CycleError, TopologicalSorter

import grimp
import pytest

HEAVY = {"numpy", "scipy", "docker", "github"}


def test_no_modules_import_each_other_in_a_circle():
    # The graph includes imports inside functions and under TYPE_CHECKING.
    graph = grimp.build_graph("citizen_bot", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert "citizen_bot.verifier.verify" in imports["citizen_bot.cli.commands.results"]
    try:
        TopologicalSorter(imports).prepare()
    except CycleError as error:
        pytest.fail(" imports ".join(reversed(error.args[1])))


@pytest.mark.parametrize(
    ("modules", "allowed"),
    [
        ("cli.app plan_checks.review drafting.pin claims.release qualification.collect", set()),
        ("verifier.verify report.terminal", {"numpy", "scipy"}),
        ("cli.running", {"docker"}),
    ],
)
def test_heavy_libraries_are_imported_only_where_they_are_needed(modules, allowed):
    names = ", ".join(f"citizen_bot.{name}" for name in modules.split())
    program = f"import sys, {names}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert HEAVY.intersection(loaded) == allowed
