import csv
import math
import random
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import citizen_bot
from benchmarks.populations import FAMILIES
from citizen_bot.core.errors import InputError
from citizen_bot.rules.analyze import analyze, analyze_columns
from citizen_bot.rules.columns import ColumnReader, to_columns
from citizen_bot.rules.model import Analysis
from citizen_bot.rules.trials import contrast_weights
from tests.support.campaigns import drawn, mappings_of, priced


def rows_at(ratio, tasks=30, trials=5):
    attempt = priced(candidate=ratio)
    return [
        {"task": f"t{task}", "arm": arm, "trial": trial, "passed": True} | attempt(task, arm, trial)
        for task in range(tasks)
        for arm in ("bare", "candidate")
        for trial in range(1, trials + 1)
    ]


def notes_of(analysis):
    return {note.kind: note for note in analysis.notes}


def read(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("name", ["axi_github", "axi_browser", "humaneval_agents"])
def test_every_published_figure_is_reproduced(shared_data, name):
    sources = (shared_data / "trials" / "SOURCES.md").read_text()
    section = next(part for part in sources.split("\n## ") if f"{name}.csv:" in part)
    published = re.findall(r"^\| (\S+) \| (\d+)/(\d+) \| (\S+) \| (\S+) \| (.*) \|$", section, re.M)
    arms = citizen_bot.analyze(read(shared_data / "trials" / f"{name}.csv")).arms
    assert {line[0] for line in published} == set(arms)
    for arm, passes, attempts, mean, per_pass, theirs in published:
        ours = arms[arm]
        assert (ours.passes, ours.attempts) == (int(passes), int(attempts))
        figures = {
            "pass_rate": ours.pass_rate.estimate,
            "mean_cost": ours.cost_per_attempt,
            "total_cost": ours.cost_usd,
        }
        pairs = [(figures[key], text) for key, text in map(str.split, theirs.split(", "))]
        for value, text in [*pairs, (ours.cost_per_attempt, mean), (ours.cost_of_pass, per_pass)]:
            assert value == pytest.approx(float(text), abs=0.51 / 10 ** len(text.partition(".")[2]))


@pytest.mark.parametrize(
    ("ratio", "tasks", "verdict"),
    [
        (0.7, 30, "supported"),
        (1.0, 30, "inconclusive"),
        (1.3, 30, "not-supported"),
        (0.7, 27, "inconclusive"),
        (0.7, 1, "inconclusive"),
    ],
)
def test_verdicts(ratio, tasks, verdict):
    analysis = analyze(rows_at(ratio, tasks))
    assert (analysis.verdict, analysis.exploratory) == (verdict, True)
    assert (analysis.saving_percent is not None) == (verdict == "supported")


def test_the_saving_comes_from_the_bound_and_is_rounded_down():
    analysis = analyze(rows_at(0.7))
    assert analysis.saving_percent <= 100 * (1 - analysis.ratio.high) < analysis.saving_percent + 1
    assert analysis.saving_percent < 100 * (1 - analysis.ratio.estimate)


@given(st.integers(0, 10**6), st.floats(0.5, 1.5), st.sampled_from([0, -0.1, -0.3]))
def test_the_simulations_decide_as_the_analysis_does(seed, ratio, difference):
    family = FAMILIES["easy"].with_difference(difference)
    rows = mappings_of(drawn(family, ratio, 40, 5, random.Random(seed)))
    evidence = (
        ColumnReader(to_columns(rows)).trials().fit(contrast_weights("bare", "candidate"), 0.125)
    )
    verdict = analyze(rows).verdict
    assert evidence.supported() == (verdict == "supported")
    assert evidence.ruled_out() == (verdict == "not-supported")


def test_strings_and_row_order_change_nothing():
    rows = mappings_of(drawn(FAMILIES["typical"], 0.8, 20, 5, random.Random(0)))
    words = {
        True: ["1", "TRUE", " yes", "1.0", "Pass"],
        False: ["0", "false", "No ", "0.0", "fail"],
    }
    typed = [
        {**row, "task": f" {row['task']}", "cost_usd": f"${row['cost_usd']}"}
        | {"passed": words[row["passed"]][row["trial"] - 1]}
        for row in rows
    ]
    assert analyze(iter(typed)) == analyze(rows)
    backwards, forwards = analyze(rows[::-1]).bootstrap.ratio, analyze(rows).bootstrap.ratio
    assert (backwards.low, backwards.high) == pytest.approx((forwards.low, forwards.high))


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("passed", "maybe"),
        ("passed", ""),
        ("passed", None),
        ("passed", 0.5),
        ("passed", [1]),
        ("cost_usd", "cheap"),
        ("cost_usd", "1,5"),
        ("cost_usd", -1),
        ("cost_usd", math.inf),
        ("cost_usd", 10**400),
        ("task", ""),
        ("task", "\ud800"),
        ("arm", None),
    ],
)
def test_a_bad_cell_is_named_by_row_and_field(field, value):
    rows = rows_at(1, tasks=2)
    rows[6][field] = value
    with pytest.raises(InputError, match=f"row 7: `{field}`"):
        analyze(rows)


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ([], {}, "no rows"),
        ("rows.csv", {}, "list of mappings"),
        ([("t", "a")], {}, "row 1: a tuple"),
        ([{"task": "t", "arm": "a", "passed": 1}], {}, "row 1: no `cost_usd`"),
        (rows_at(1, 1), {"control": "Bare"}, "Choose from bare, candidate"),
        (rows_at(1, 1), {"control": "bare", "treatment": "bare"}, "both 'bare'"),
        (rows_at(1, 1), {"margin": 12.5}, "between 0 and 1"),
        (rows_at(1, 1), {"split": {"bare": 1}}, "no share for 'candidate'"),
        ([row | {"arm": n} for n, row in enumerate(rows_at(1))], {}, "limit of 256 arms"),
    ],
)
def test_bad_usage_says_what_to_do(rows, options, message):
    with pytest.raises(InputError, match=message):
        analyze(rows, **options)


CELLS = st.one_of(st.none(), st.booleans(), st.floats(), st.text("01.e-$", max_size=4))
ROWS = st.fixed_dictionaries(
    {
        "task": st.sampled_from("abc"),
        "arm": st.sampled_from(["bare", "candidate"]),
        "passed": st.booleans(),
        "cost_usd": st.one_of(st.sampled_from([None, 0, 1, 1e-300, 1e14]), st.floats(0, 10)),
    }
)


@given(st.lists(ROWS, min_size=1, max_size=14))
def test_any_small_table_gives_finite_json_with_a_reason_for_each_null(rows):
    analysis = analyze(rows)
    assert Analysis.model_validate_json(analysis.model_dump_json()) == analysis
    for interval in (analysis.ratio, analysis.difference):
        assert interval.reason or interval.low <= interval.estimate <= interval.high


@given(ROWS, st.sampled_from(["task", "passed", "cost_usd", "cost_high_usd", "trial"]), CELLS)
def test_any_cell_is_read_or_refused_by_name(row, field, cell):
    try:
        assert analyze([row | {field: cell}]).arms[row["arm"]].attempts == 1
    except InputError as error:
        assert f"row 1: `{field}`" in error.message


def test_a_blank_cost_in_the_treatment_has_no_upper_bound():
    rows = rows_at(0.5)
    rows[5]["cost_usd"] = ""
    analysis = analyze(rows)
    arm = analysis.arms["candidate"]
    assert (arm.attempts, arm.unknown_costs, arm.pareto) == (150, 1, "unknown")
    assert arm.cost_usd is arm.cost_high_usd is arm.cost_of_pass is None
    assert analysis.ratio.estimate is analysis.ratio.high is None
    assert analysis.verdict == "inconclusive"
    assert notes_of(analysis)["unknown-costs"].items == ("t0 in candidate (row 6)",)
    assert dict(analysis.tasks.rows())["t0"]["candidate"] == (5, 5, None)


def test_a_blank_cost_in_the_control_only_ever_counts_against_the_treatment():
    rows = rows_at(0.5)
    known = analyze(rows)
    rows[0]["cost_usd"] = math.nan
    analysis = analyze(rows)
    assert analysis.verdict == "supported"
    assert analysis.ratio.high > known.ratio.high
    assert analysis.ratio.low is analysis.ratio.estimate is None


def test_unknown_costs_do_not_rule_a_treatment_out_either():
    rows = [
        row | {"cost_usd": None, "cost_low_usd": 0.1, "cost_high_usd": 9}
        if row["arm"] == "candidate"
        else row
        for row in rows_at(1)
    ]
    analysis = analyze(rows)
    assert analysis.ratio.low < 1 < analysis.ratio.high
    assert analysis.verdict == "inconclusive"


def test_unpaired_tasks_and_duplicates_are_named_and_kept_in_the_totals():
    rows = rows_at(0.7)
    extra = [rows[0], rows[0] | {"task": "alone", "cost_usd": 1000}]
    analysis = analyze(rows + extra)
    notes = notes_of(analysis)
    assert notes["unpaired-tasks"].items == ("alone",)
    assert notes["duplicates"].items == ("t0 in bare (row 301)",)
    assert notes["unbalanced-trials"].items == ("t0",)
    assert (analysis.arms["bare"].attempts, analysis.paired_tasks) == (152, 30)
    assert analysis.ratio.estimate == pytest.approx(0.7, abs=0.02)


def test_more_trials_of_cheap_tasks_do_not_make_an_arm_look_cheap():
    def kept(row):
        dear = int(row["task"][1:]) % 3 == 2
        return row["trial"] <= (10 if dear == (row["arm"] == "bare") else 4) - (not dear) * 2

    analysis = analyze(list(filter(kept, rows_at(1, trials=10))))
    assert analysis.arms["candidate"].cost_of_pass < 0.8 * analysis.arms["bare"].cost_of_pass
    assert analysis.ratio.estimate == pytest.approx(1, abs=0.03)


def test_a_sample_ratio_mismatch_withholds_the_verdict_until_the_split_explains_it():
    rows = [row for row in rows_at(0.5, trials=10) if row["arm"] == "bare" or row["trial"] <= 5]
    analysis = analyze(rows)
    assert analysis.verdict is analysis.saving_percent is None
    assert [note.kind for note in analysis.withheld] == ["sample-ratio"]
    assert analysis.ratio.high < 1
    assert analyze(rows, split={"bare": 2, "candidate": 1}).verdict == "supported"


def test_one_arm_is_described_and_not_compared():
    analysis = analyze([row for row in rows_at(1) if row["arm"] == "bare"])
    assert analysis.verdict is analysis.ratio.estimate is None
    assert "one arm" in analysis.ratio.reason
    assert analysis.arms["bare"].passes == 150


def test_an_arm_that_passes_nothing_gives_a_pass_rate_result_only():
    analysis = analyze([row | {"passed": row["arm"] == "bare"} for row in rows_at(0.1)])
    assert analysis.ratio.estimate is analysis.arms["candidate"].cost_of_pass is None
    assert "pass-rate result only" in analysis.ratio.reason
    assert (analysis.difference.estimate, analysis.verdict) == (-1, "not-supported")


def test_an_array_of_costs_is_read_as_a_list_is():
    columns = dict(to_columns(rows_at(0.7)))
    columns["cost_usd"][0] = math.nan
    costs = np.array(columns["cost_usd"])
    assert analyze_columns(columns | {"cost_usd": costs}) == analyze_columns(columns)
    costs[2] = -1
    with pytest.raises(InputError, match="row 3: `cost_usd`"):
        analyze_columns(columns | {"cost_usd": costs})


def test_dominated_arms_are_named():
    arms = {"good": (1, 2), "cheap": (0, 1), "dear": (1, 3), "twin": (1, 2)}
    columns = {
        "task": ["t"] * 4,
        "arm": list(arms),
        "passed": [passed for passed, _ in arms.values()],
        "cost_usd": [cost for _, cost in arms.values()],
    }
    found = analyze_columns(columns).arms
    assert [arm.pareto for arm in found.values()] == [
        "frontier",
        "frontier",
        "dominated",
        "frontier",
    ]
    assert found["dear"].dominated_by == ("good", "twin")
