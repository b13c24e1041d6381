import numpy as np
import pytest

from citizen_bot.core.errors import InputError
from citizen_bot.rules.analyze import analyze, analyze_columns
from citizen_bot.rules.field import FieldOptions

EVERY_CHECK = FieldOptions(period="week", covariate="before", triggered="used")


def sessions(seed=0, users=400):
    """Three sessions a user. Where it triggers, the treatment saves $2, then $1, then nothing."""
    rng, user = np.random.default_rng(seed), np.repeat(np.arange(users), 3)
    treated, week = user % 2 == 1, np.arange(len(user)) % 3
    before, used = rng.uniform(4, 8, users)[user], rng.random(len(user)) < 0.5
    return {
        "task": user.tolist(),
        "arm": np.where(treated, "candidate", "bare").tolist(),
        "passed": (rng.random(len(user)) < 0.8).tolist(),
        "cost_usd": (before + rng.normal(0, 0.3, len(user)) - treated * used * (2 - week)).tolist(),
        "week": [f"week {9 + n}" for n in week],
        "before": before.tolist(),
        "used": used.tolist(),
    }


def test_each_check_recovers_its_effect_and_covers_it():
    runs = [analyze_columns(sessions(seed), field=EVERY_CHECK) for seed in range(120)]
    figures = {
        "ratio": (lambda run: run.ratio, 5.5 / 6),
        "difference": (lambda run: run.difference, 0),
        "raw": (lambda run: run.field.effects.cost_usd, -0.5),
        "cuped": (lambda run: run.field.cuped.adjusted.cost_usd, -0.5),
        "triggered": (lambda run: run.field.dilution.triggered.cost_usd, -1),
        "first week": (lambda run: run.field.periods[0].effects.cost_usd, -1),
        "last week": (lambda run: run.field.periods[2].effects.cost_usd, 0),
    }
    for name, (pick, truth) in figures.items():
        found = list(map(pick, runs))
        assert np.mean([each.estimate for each in found]) == pytest.approx(truth, abs=0.03), name
        assert np.mean([each.low < truth < each.high for each in found]) >= 0.9, name


def test_the_checks_name_what_they_used():
    analysis = analyze_columns(sessions(), field=EVERY_CHECK)
    field = analysis.field
    assert analysis.exploratory
    assert analysis.sample_ratio.observed == {"bare": 200, "candidate": 200}
    assert [each.period for each in field.periods] == ["week 9", "week 10", "week 11"]
    assert field.cuped.covariate == "before"
    assert field.cuped.cost_variance_removed > 0.6
    assert field.dilution.unaffected_share == pytest.approx(0.5, abs=0.05)
    assert field.dilution.reason is None


def test_a_split_that_the_units_do_not_fit_stops_the_analysis():
    split = {"bare": 0.7, "candidate": 0.3}
    analysis = analyze_columns(sessions(), split=split, field=FieldOptions())
    assert analysis.sample_ratio.mismatch
    assert analysis.verdict is None


def test_a_trigger_logged_in_the_treatment_alone_gives_the_complier_effect():
    columns = sessions(users=4000)
    columns["used"] = np.array(columns["used"]) & (np.array(columns["arm"]) == "candidate")
    dilution = analyze_columns(columns, field=EVERY_CHECK).field.dilution
    assert dilution.unaffected_share == pytest.approx(0.5, abs=0.03)
    assert dilution.triggered.cost_usd.estimand == "complier"
    assert -1.3 < dilution.triggered.cost_usd.low < -1 < dilution.triggered.cost_usd.high < -0.7


def test_arms_that_trigger_at_different_rates_are_flagged():
    columns = sessions()
    columns["used"] = np.array(columns["used"]) | (np.array(columns["arm"]) == "candidate")
    assert "different rates" in analyze_columns(columns, field=EVERY_CHECK).field.dilution.reason


def test_a_blank_covariate_keeps_its_row_and_a_blank_cost_is_not_zero():
    columns = sessions()
    columns["before"][0] = ""
    assert analyze_columns(columns, field=EVERY_CHECK).field.cuped.adjusted.cost_usd.high < 0
    columns["cost_usd"][3] = ""
    analysis = analyze_columns(columns, field=EVERY_CHECK)
    assert analysis.ratio.high is analysis.field.effects.cost_usd.estimate is None
    assert analysis.verdict == "inconclusive"


@pytest.mark.parametrize("users", [2, 4, 10])
def test_a_few_identical_units_show_nothing(users):
    rows = [
        {"task": n, "arm": ("bare", "new")[n % 2], "passed": 1, "cost_usd": 1 - n % 2 / 2}
        for n in range(users)
    ]
    analysis = analyze(rows, field=FieldOptions())
    assert analysis.verdict == "inconclusive"
    assert analysis.field.effects.cost_usd.high is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (FieldOptions(period="day"), "no `day` column"),
        (FieldOptions(period="cost_usd"), "limit of 400"),
        (FieldOptions(covariate="week"), "row 1: `week`"),
        (FieldOptions(triggered="before"), "row 1: `before`"),
    ],
)
def test_a_wrong_column_is_named(options, message):
    with pytest.raises(InputError, match=message):
        analyze_columns(sessions(), field=options)
