import pytest
from hypothesis import given
from hypothesis import strategies as st

from citizen_bot.core import numbers
from citizen_bot.core.page import Chart, Gauge
from citizen_bot.report.charts import text_chart
from citizen_bot.report.wording.verdict import DIFFERENCE, RATIO, format_interval, level
from citizen_bot.rules.model import Interval


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [
        (0.7049, 0.9101, "0.70 to 0.92"),
        (0.07, 0.57, "0.07 to 0.57"),
        (0.8, 0.9996, "0.8000 to 0.9996"),
        (0.8, 1.0, "0.80 to 1.00"),
        (1.0004, 1.2, "1.0004 to 1.2000"),
        (0.5, None, "0.50 to unbounded"),
        (None, None, "none"),
    ],
)
def test_bounds_are_rounded_outwards_with_more_digits_near_the_threshold(low, high, expected):
    assert format_interval(Interval(estimate=0.9, low=low, high=high), RATIO).range == expected


@given(st.floats(-0.01, 0.01).map(lambda offset: round(offset - 0.125, 9)))
def test_a_printed_bound_is_on_the_same_side_of_the_margin_as_the_real_one(low):
    written = format_interval(Interval(estimate=0, low=low, high=0.1), DIFFERENCE, -0.125).low
    printed = float(written.replace("−", "-"))
    assert printed <= low + 1e-9
    assert (printed > -0.125) == (low > -0.125)


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (numbers.usd(0.062812), "$0.06281"),
        (numbers.usd(0.5), "$0.50"),
        (numbers.usd(0), "$0.00"),
        (numbers.usd(-1234.5), "−$1,234.50"),
        (numbers.usd(0.00000312), "$0.00000312"),
        (numbers.usd_between(1, None), "at least $1.00"),
        (numbers.usd_between(1, 2), "$1.00 to $2.00"),
        (numbers.percent(0.9996), "99.96%"),
        (numbers.percent(0.0004), "0.04%"),
        (numbers.fixed(-0.0001, signed=True), "0.00"),
        (numbers.p_value(0.04996, 0.05), "0.04996"),
        (numbers.p_value(1e-12, 0.001), "< 0.00001"),
        (level(0.9999993), "99.9999% interval"),
    ],
)
def test_a_number_is_written_without_hiding_what_matters(written, expected):
    assert written == expected


@pytest.mark.parametrize(("high", "drawn"), [(0.9999, "┤║"), (1.0001, "╫┤")])
def test_the_text_chart_draws_a_close_bound_on_its_own_side(high, drawn):
    gauge = Gauge("Ratio", 0.7, 0.5, high, 1, "below", "", "needs < 1", "good")
    assert drawn in text_chart(Chart([gauge]))
