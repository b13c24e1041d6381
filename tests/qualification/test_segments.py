import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from citizen_bot.qualification.pages import SourceText
from citizen_bot.qualification.rendering import local_control
from citizen_bot.qualification.segments import CUTTERS, record_starts, segments
from citizen_bot.qualification.settings import JEV
from tests.support.observations import NOISE, page_of


def page(text):
    return page_of(SourceText(text, "0" * 64))


def starts(text, source_class):
    return record_starts(text.splitlines(keepends=True), source_class)


def protects(record):
    text = f"{NOISE * 10}INFO {record}\n{NOISE * 10}"
    spans = segments(page(text), "application_log")
    return next(span.protected for span in spans if span.end_line >= 11)


def test_the_spans_of_the_published_example(shared_data):
    example = page((shared_data / "qualification-example" / "case-1.log").read_text())
    spans = segments(example, "test_log")
    assert [span[:2] for span in spans if span.protected] == [(1, 3), (135, 139), (201, 204)]
    assert [span[:2] for span in spans if not span.protected] == [
        *[(4, 28), (29, 53), (54, 78), (79, 103), (104, 128), (129, 134)],
        *[(140, 164), (165, 189), (190, 200)],
    ]
    assert len(local_control(example, spans, JEV.local_marker).text.encode()) == 1214


@pytest.mark.parametrize(
    ("source_class", "text", "recognised"),
    [
        ("test_log", "Traceback (most recent call last):", True),
        ("test_log", "raise AssertionError", True),
        ("test_log", "ran PyTest today", True),
        ("test_log", "mypytest", False),
        ("test_log", "12 passed", True),
        ("test_log", "3 checks\nskipped", True),
        ("test_log", "v3 passed", False),
        ("test_log", "3 passedx", False),
        ("test_log", "a.py:3 b.rs:4 thing FAILED", True),
        ("test_log", "a.py:3 x\nFAILED", False),
        ("test_log", "not ok 4", True),
        ("test_log", "it is ok 4", False),
        ("build_log", "  [ 42%] Linking app", True),
        ("build_log", "now linking", False),
        ("build_log", "run with Ninja", True),
        ("application_log", "2026-01-02T03:04 up", True),
        ("application_log", "[warn] low", True),
        ("application_log", "information", False),
        ("jsonl", '{"a": 1}\n\n[2]', True),
        ("jsonl", '{"a": 1}\n2', False),
        ("jsonl", '{"a": ', False),
        ("diff", "anything", True),
    ],
)
def test_which_pages_are_recognised(source_class, text, recognised):
    assert bool(starts(text, source_class)) is recognised


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("pytest\n  more\n\nnext\n", [0, 3]),
        ("pytest\nValueError: x\ndetail\nINFO on\nlast\n", [0, 1, 3, 4]),
        ("pytest\npanic: x\ndetail\n", [0, 1]),
        ('pytest\n{"a":\n1}\n[INFO] on\nlast\n', [0, 1, 3, 4]),
        ("pytest\n@@ -1 +1 @@\nINFO in a patch\n", [0, 1]),
        ("pytest\nDIFF --git a b\nlast\n", [0, 1, 2]),
    ],
)
def test_a_records_first_line_decides_its_extent(text, expected):
    assert starts(text, "test_log") == expected


def test_a_preamble_is_a_record_of_its_own():
    assert starts("banner\nmore\nINFO a\n  b\nINFO c\n", "application_log") == [0, 2, 4]


def test_an_unprotected_span_is_capped_in_bytes_and_a_large_record_is_protected():
    wide = "INFO " + "é" * 497 + "\n"
    spans = segments(page(NOISE * 3 + wide * 5 + NOISE * 3), "application_log")
    assert [span[:2] for span in spans] == [(1, 3), (4, 5), (6, 7), (8, 8), (9, 11)]
    assert (protects("x" * 2042), protects("x" * 2043)) == (False, True)


def test_brackets_protect_a_record_except_in_json_lines():
    assert len(segments(page("pytest\n" + f"{NOISE * 9}{{}}\n{NOISE * 9}"), "test_log")) == 5
    assert len(segments(page("{}\n" * 20), "jsonl")) == 3


# The rules as they are stated, with no care for speed.
LITERAL = re.compile(
    r"error|fail|exception|traceback|warning|assert|exit|caused by|during handling of"
    r"|\b(?:warn|fatal|critical|passed|skipped|xfailed|xpassed|tests?|checks?|must|required"
    r"|expected|actual)\b|^[-+@]|\bat\s+.*(?:\(|:\d)|\bfile\s+.+:\d"
    r"""|\bfile\s+["'][^"'\n]+["'],\s*line\s+\d|\b\d+:\s+\S""",
    re.IGNORECASE | re.MULTILINE,
)
WORDS = ["at", "File", " ", " ", "\n", "(", ":", "1", "x", "_", "-", '"a", line 2', "Test", "s"]


@settings(max_examples=500)
@given(st.lists(st.sampled_from(WORDS), max_size=9).map("".join))
def test_protection_agrees_with_the_literal_rules(record):
    assert protects(record) is bool(LITERAL.search(f"INFO {record}\n"))


@pytest.mark.parametrize(
    "record",
    [
        "a Terror",
        "it exits",
        "MUST go",
        "Caused by x",
        "at a.b(c)",
        "File a.py:3",
        "  3: main",
        "faıl",
    ],
)
def test_what_protects_a_record(record):
    assert protects(record)


@pytest.mark.parametrize("record", ["mustard", "latest", "that (x)", "profile a:3", "v3: main"])
def test_what_does_not(record):
    assert not protects(record)


@given(st.sampled_from(sorted(CUTTERS)), st.text("INFO pytest{}:-\r\n\x0c\u2028İ1", max_size=80))
def test_spans_cover_any_recognised_page_once(source_class, text):
    whole = page("INFO pytest ninja\n" + text)
    lines = [n for span in segments(whole, source_class) for n in range(span[0], span[1] + 1)]
    assert lines == ([] if source_class == "jsonl" else list(range(1, whole.end + 1)))
