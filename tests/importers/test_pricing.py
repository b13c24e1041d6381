import json

import pytest

from citizen_bot.core.prices import ModelPrice, Usage
from citizen_bot.importers.prices import read_prices
from tests.support.plans import MODEL, PRICE, plan_text

RATES = {name: rate for name, rate in PRICE.items() if name != "max_output_tokens"}


@pytest.fixture
def row(write):
    def file(model="claude-sonnet-4-6", **counts):
        fields = {"task": "a", "arm": "x", "passed": True, "model": model, **counts}
        return write("row.jsonl", json.dumps(fields))

    return file


@pytest.mark.parametrize(
    "counts",
    [
        {"input_tokens": 3, "cache_creation_input_tokens": 12304, "output_tokens": 550},
        {"prompt_tokens": 12307, "cache_creation_input_tokens": 12304, "completion_tokens": 550},
    ],
    ids=["anthropic", "litellm"],
)
def test_fault_1_cache_tokens_are_billed_once(analyze, row, sonnet_prices, counts):
    cost = analyze(row(**counts), "--prices", sonnet_prices)["arms"]["x"]["cost_usd"]
    assert round(cost, 4) == 0.0544
    assert cost == pytest.approx(
        ModelPrice(**PRICE).cost(Usage(input=3, cache_write=12304, output=550))
    )


def test_fault_1_openai_s_names_need_the_convention_stated(analyze, refusal, row, sonnet_prices):
    path = row(input_tokens=9_000_000, cached_tokens=7_000_000, output_tokens=0)
    gross = "--column=gross_input_tokens=input_tokens"
    assert analyze(path, gross, "--prices", sonnet_prices)["arms"]["x"]["cost_usd"] == 8.1
    net = "--column=input_tokens=input_tokens"
    assert analyze(path, net, "--prices", sonnet_prices)["arms"]["x"]["cost_usd"] == 29.1
    assert "may or may not include" in refusal(path, "--prices", sonnet_prices)


def test_fault_2_a_missing_price_is_refused_and_zero_is_a_price(analyze, refusal, row, write):
    counts = {"input_tokens": 2_000_000, "cache_read_tokens": 7_000_000, "output_tokens": 0}
    prices = write("p.csv", "model,input,output,cache_read\nlisted,1,2,\nfree,0,0,0\n")
    assert "`listed-mini` has no price" in refusal(row("listed-mini", **counts), "--prices", prices)
    assert "Add `cache_read`" in refusal(row("listed", **counts), "--prices", prices)
    assert analyze(row("vendor/free", **counts), "--prices", prices)["arms"]["x"]["cost_usd"] == 0


def test_a_total_past_a_tier_is_only_bounded(analyze, row, write):
    prices = write("p.csv", "model,above,input,output\nm,200000,6,30\nm,,3,15\n")
    short = analyze(row("m", input_tokens=200_000, output_tokens=0), "--prices", prices)["arms"][
        "x"
    ]
    long = analyze(row("m", input_tokens=10**6, output_tokens=0), "--prices", prices)["arms"]["x"]
    assert short["cost_usd"] == 0.6
    assert (long["cost_usd"], long["cost_low_usd"], long["cost_high_usd"]) == (None, 3, 6)


@pytest.mark.parametrize("reported", [None, 0.5])
def test_a_row_without_tokens_is_named_and_never_free(analyze, row, sonnet_prices, reported):
    path = row(input_tokens=None, output_tokens=5, cost_usd=reported)
    analysis = analyze(path, "--prices", sonnet_prices)
    assert analysis["arms"]["x"]["cost_usd"] == reported
    assert f"{path}:1" in analysis["notes"][0]["message"]


TABLES = {
    "plan.md": plan_text(),
    "full.json": json.dumps({"read_on": "2027-01-01", "models": {MODEL: PRICE}}, indent="\t"),
    "bare.yaml": f"{MODEL}: {RATES}".replace(": 3,", ": $3,"),
    "sheet.csv": f"Prices\r\nModel;{';'.join(RATES).title()}\r\n{MODEL};$3;15;0,3;3,75;6\r\n",
}


@pytest.mark.parametrize("name", TABLES)
def test_price_tables_in_each_form(write, name):
    [rates] = read_prices(write(name, TABLES[name]))[MODEL]
    assert rates.model_dump(include=set(RATES)) == RATES


@pytest.mark.parametrize(
    ("name", "content", "says"),
    [
        ("p.csv", "model,input,output\nm,1,2\nm,1,3\n", "p.csv:3: `m` is priced twice"),
        ("p.csv", "model,input,output\nm,1,\n", "p.csv:2"),
        ("p.yaml", "m:\n  input: 1\n  ouput: 2\n", "p.yaml:3"),
        ("p.yaml", "", "models"),
        ("p.md", plan_text(prices=None), "no prices"),
    ],
    ids=["twice", "blank", "misspelt", "empty", "unpinned"],
)
def test_a_bad_price_table_is_refused(refusal, row, write, name, content, says):
    assert says in refusal(row(), "--prices", write(name, content))
