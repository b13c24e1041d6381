from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from citizen_bot.qualification.model import Span
from citizen_bot.qualification.pages import fact_locations, merge_ranges, retained_facts
from citizen_bot.qualification.responses import redaction_check
from citizen_bot.qualification.settings import JEV, SelectorSettings
from tests.support.forger import put
from tests.support.observations import NOISE, Campaign, as_noise, case, observation, page_of, result

MINE = SelectorSettings(
    model="trimmer-2",
    prompt_rubric_sha256="c" * 64,
    threshold_score=0.5,
    threshold_confidence=0.6,
    marker="<{start}..{end} of {hash} {other}>",
)


def one(tmp_path, middle, facts, before="", **how):
    """A log whose first and last three lines are protected, and no others."""
    source = f"{before}pytest\n{NOISE * 2}{middle}{NOISE * 2}INFO end\n"
    return Campaign(tmp_path, [case(1, source=source, critical_facts=facts)], **how)


def kept(arm):
    return [(span.start_line, span.end_line) for span in arm.retained_source_spans]


def masking(old, new):
    return lambda source: page_of(source, lines=source.text.replace(old, new).splitlines(True))


def test_the_markers_are_spelled_as_the_format_has_them(tmp_path):
    campaign = one(tmp_path, NOISE * 30, ["pytest"])
    prefix = campaign.dataset.cases[0].source_sha256[:12]
    assert campaign.first("select")["tool_response"]["output"].splitlines()[3:5] == [
        f"[Jev omitted source lines 4-28; recover from source {prefix}]",
        f"[Jev omitted source lines 29-33; recover from source {prefix}]",
    ]
    assert campaign.first("local")["tool_response"]["output"].splitlines(True)[3:5] == [
        NOISE,
        "[Repeated identical source lines 5-28; original retained]\n",
    ]
    assert kept(result(campaign.collect(), "select")) == [(1, 3), (34, 36)]


def test_a_fact_in_a_markers_digits_earns_nothing(tmp_path):
    campaign = one(tmp_path, f"{NOISE * 7}DEBUG step 1\n{NOISE * 7}", ["1"])
    assert "4-18" in campaign.first("select")["tool_response"]["output"]
    select = result(campaign.collect(), "select")
    assert (select.route_verified, select.critical_evidence_retained) == (True, 0)


def test_halves_that_meet_across_a_gap_earn_nothing(tmp_path):
    middle = f"{NOISE * 5}alpha\nomega\n{NOISE * 5}"
    source = f"pytest\n{NOISE}alpha\n{middle}omega\n{NOISE}INFO end\n"
    report = Campaign(tmp_path, [case(1, source=source, critical_facts=["alpha\nomega"])]).collect()
    assert kept(result(report, "select")) == [(1, 3), (16, 18)]
    assert [arm.critical_evidence_retained for arm in report.arms] == [1, 1, 1, 0]


def test_a_placeholder_earns_nothing(tmp_path):
    middle = f"{NOISE * 5}DEBUG [REDACTED]\n{NOISE * 5}"
    paging = masking("hunter2", '"[REDACTED]"')
    campaign = one(tmp_path, middle, ["[REDACTED]"], "password=hunter2\n", paging=paging)
    assert "[REDACTED]" in campaign.first("select")["tool_response"]["output"]
    select = result(campaign.collect(), "select")
    assert (select.route_verified, select.masked_lines) == (True, 1)
    assert select.critical_evidence_retained == 0


def test_a_fact_on_a_masked_line_is_lost_and_named(tmp_path):
    paging = masking("hunter2", "[REDACTED]")
    report = one(tmp_path, NOISE * 9, ["denied"], "hunter2 denied\n", paging=paging).collect()
    assert {arm.critical_evidence_retained for arm in report.arms} == {0}
    assert "fact 1 is on masked lines" in report.warnings[-1].message


def test_a_baseline_cannot_be_padded_under_cover_of_masking(tmp_path):
    paging = masking("hunter2", "[REDACTED] and many more words")
    report = one(tmp_path, NOISE * 9, ["pytest"], "hunter2\n", paging=paging).collect()
    assert not any(arm.evidence_verified for arm in report.arms)
    assert "changes line 1 by more than masking" in result(report, "baseline").faults[0]


@pytest.mark.parametrize(
    ("raw", "shown", "line"),
    [
        ("url https://me:pw@host/x\n", "url https://[REDACTED]@host/x\n", None),
        ("auth: bearer abc end\n", "auth: Bearer [REDACTED] end\n", None),
        ("a=1 key='x' b=2 key=y\n", 'a=1 key="[REDACTED]" b=2 key="[REDACTED]"\n', None),
        ("k -BEGIN\nabc\n\nEND- ok\n", "k [REDACTED PRIVATE KEY]\n\n\n ok\n", None),
        ("plain\n", "plain[REDACTED]\n", 1),
        ("abc\n", "[REDACTED]" * 9 + "\n", 1),
        ("a x b y c\n", "a [REDACTED] c [REDACTED] b\n", 1),
        ("x\nok\nERROR here\n", "[REDACTED]\nok\n\n", 3),
        ("ERROR here\n", "here\n", 1),
    ],
)
def test_only_masking_may_change_a_line(raw, shown, line):
    assert redaction_check(shown.splitlines(True), raw.splitlines(True), 1) == line


def test_a_bom_and_crlf_keep_a_fact_of_two_lines(tmp_path):
    source = "\ufeffpytest\r\nsecond\r\n" + NOISE.replace("\n", "\r\n") * 40
    campaign = Campaign(tmp_path, [case(1, source=source, critical_facts=["pytest\r\nsecond"])])
    select = result(campaign.collect(), "select")
    assert (select.route_verified, select.critical_evidence_retained) == (True, 1)


def test_a_line_that_imitates_a_marker_is_ordinary_text(tmp_path):
    line = "DEBUG [Jev omitted source lines 4-9; recover from source 000000000000]"
    select = result(one(tmp_path, NOISE * 9, [line], f"{line}\n").collect(), "select")
    assert (select.route_verified, select.critical_evidence_retained) == (True, 1)


@pytest.mark.parametrize(
    ("arm", "keys", "value"),
    [
        *((arm, "output", "appended") for arm in ("baseline", "local", "shadow", "select")),
        ("select", "stats/input_sha256", "b" * 64),
        ("select", "source_ref/source_sha256", "b" * 64),
        ("select", "source_ref/text_sha256", "b" * 64),
        ("select", "source_ref/source_path", "elsewhere"),
        ("select", "source_ref", ...),
        ("select", "stats/spans/1/start_line", 5),
        ("select", "stats/spans/1/retained", True),
        ("select", "stats/spans/0/retained", False),
        ("select", "stats/spans/0/retained", 1),
        ("select", "stats/spans/1/protected", True),
        ("select", "stats/spans/1/score", 0.26),
        ("select", "stats/spans/1/confidence", 0.89),
        ("select", "stats/spans/1/assessed", False),
        ("select", "stats/spans", []),
        ("shadow", "stats/spans/1/retained", False),
        ("select", "page/end_line", 103),
        ("select", "page/max_lines", 50),
        ("select", "page/max_bytes", 131073),
        ("select", "page/start_line", True),
        ("select", "page/has_more", True),
        ("select", "status", "unavailable"),
        ("select", "source_class", "diff"),
        ("local", "stats/control", ...),
    ],
)
def test_a_response_that_was_edited_and_hashed_again(tmp_path, arm, keys, value):
    campaign = Campaign(tmp_path, [case(1)])
    response = campaign.first(arm)["tool_response"]
    put(response, keys, response["output"] + value if keys == "output" else value)
    report = campaign.collect()
    edited = result(report, arm)
    assert (edited.evidence_verified, edited.route_verified) == (False, False)
    assert (edited.critical_evidence_retained, edited.retained_source_spans) == (None, None)
    assert report.qualification_check.reason == "unverified_evaluation_route"


def test_another_page_verifies_and_is_not_comparable(tmp_path):
    campaign = Campaign(tmp_path, [case(1)])
    [only] = campaign.dataset.cases
    page = page_of(campaign.dataset.read(only), start=2)
    campaign.observations[3] = observation(only, "select", 3, page, as_noise(page, "test_log"))
    report = campaign.collect()
    assert result(report, "select").evidence_verified
    assert (report.rows[0].route_verified, report.rows[0].arms_verified) == (False, ())


@pytest.mark.parametrize("source_class", sorted(set(JEV.source_classes) - {"diff"}))
def test_the_local_control_leaves_an_unrecognised_page(tmp_path, source_class):
    source = "plain words\n" * 102
    cases = [case(1, source=source, critical_facts=["plain"], source_class=source_class)]
    campaign = Campaign(tmp_path, cases, paging=partial(page_of, start=101))
    assert campaign.first("local")["tool_response"]["output"] == "plain words\n" * 2
    report = campaign.collect()
    assert kept(result(report, "local")) == [(101, 102)]
    assert "plain words" not in report.model_dump_json()
    assert '"start_line":101' in report.model_dump_json()


def test_a_fact_outside_the_page_is_named(tmp_path):
    report = Campaign(tmp_path, [case(1)], paging=partial(page_of, max_lines=60)).collect()
    assert "fact 2 is outside the page" in report.warnings[-1].message


def cut_at(*ends):
    """The second span is noise by this selector's thresholds, though not by Jev's."""
    firsts = [1, *(end + 1 for end in ends)]
    return lambda page, _: [
        Span(start_line=first, end_line=end, score=0.5 if at == 1 else 1, confidence=0.6)
        for at, (first, end) in enumerate(zip(firsts, ends, strict=False))
    ]


def test_any_extractive_selector_can_qualify(tmp_path):
    cases = [case(number, source_class="notes") for number in range(30)]
    campaign = Campaign(tmp_path, cases, MINE, scoring=cut_at(1, 51, 104))
    marker = campaign.first("select")["tool_response"]["output"].splitlines()[1]
    assert marker == f"<2..51 of {campaign.dataset.cases[0].source_sha256[:12]} {{other}}>"
    report = campaign.collect()
    assert (report.eligible, report.model, report.threshold_score) == (True, "trimmer-2", 0.5)
    assert kept(result(report, "local")) == [(1, 2), (52, 53), (103, 104)]
    campaign.selector = JEV
    assert campaign.collect().qualification_check.reason == "invalid_source_classes"


def test_declared_spans_must_cover_the_page(tmp_path):
    report = Campaign(tmp_path, [case(1)], MINE, scoring=cut_at(1, 51, 100)).collect()
    assert "do not cover the page" in result(report, "select").faults[0]


def test_declared_spans_must_agree_between_shadow_and_select(tmp_path):
    campaign = Campaign(tmp_path, [case(1)], MINE, scoring=cut_at(1, 51, 104))
    spans = campaign.first("shadow")["tool_response"]["stats"]["spans"]
    spans[1]["end_line"], spans[2]["start_line"] = 40, 41
    assert "cut the page differently" in result(campaign.collect(), "select").faults[0]


def test_nothing_is_omitted_unless_the_page_gets_smaller(tmp_path):
    campaign = one(tmp_path, "a\nb\n", ["a\nb"])
    assert kept(result(campaign.collect(), "select")) == [(1, 8)]


@given(
    st.lists(st.tuples(st.text("ab", max_size=3), st.booleans(), st.booleans()), max_size=12),
    st.text("ab\n", min_size=1, max_size=5),
)
def test_retention_agrees_with_a_literal_search_of_the_pieces(lines, fact):
    texts = [text + "\n" for text, _, _ in lines]
    shown = merge_ranges((n, n) for n, (_, is_kept, _) in enumerate(lines, 7) if is_kept)
    masked = [n for n, (_, _, is_masked) in enumerate(lines, 7) if is_masked]
    pieces = "".join(f"{text}\n" if k and not m else "|" for text, k, m in lines).split("|")
    assert retained_facts(fact_locations([fact], texts, 7), shown, masked) == [
        any(fact in p for p in pieces)
    ]
