import re
from html.parser import HTMLParser

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from citizen_bot.core.findings import Finding
from citizen_bot.core.page import Bullets, Headline, Page, Paragraph, Table, link, prose, say
from citizen_bot.report.escape import one_line, terminal_safe
from citizen_bot.report.markdown import to_markdown
from citizen_bot.report.terminal import show, show_findings

PIECES = [
    *"\\`*_[]()<>!#|~&@$:-+=. \n\r\t1a\x1b\u202e",
    *("<!--", "-->", "</code>", "<b>", "@octocat", "#12", "&amp;", "```", "---", "1.", "::error::"),
    *("http://a.example", "www.a.example", "##[group]", "[a]: b", ":tada:"),
]
hostile = st.lists(st.sampled_from(PIECES), max_size=10).map("".join).filter(str.strip)


class Rendered(HTMLParser):
    """What GitHub would show of the text under a page's heading."""

    def __init__(self, block):
        super().__init__()
        self.source = to_markdown(Page(Headline("good", "Title"), [block])).partition("\n\n")[2]
        self.tags, self.text, self.prose, self._in_code = set(), "", "", False
        self.feed(MarkdownIt().enable(["table", "strikethrough"]).render(self.source))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self._in_code = tag == "code"

    def handle_endtag(self, tag):
        self._in_code = False

    def handle_data(self, data):
        self.text += data
        self.prose += " " if self._in_code else data


@settings(max_examples=300)
@given(hostile)
@example("a\\|b")
@example("  - - -")
@example("1) <!-- citizen-bot:result:x -->")
def test_outside_text_stays_text_in_markdown(text):
    table = {"table", "thead", "tbody", "tr", "th", "td"}
    for value in (text, say("`{}`", text)):
        for block, tags in [
            (Paragraph(value), {"p"}),
            (Bullets([value]), {"ul", "li"}),
            (Table([""], [[value]]), table),
        ]:
            shown = Rendered(block)
            assert shown.text.split() == one_line(text).split()
            assert shown.tags - {"code"} == tags
            assert "<!--" not in shown.source
            assert not re.search(r"@\w|#\d|://|www\.|:tada:", shown.prose)


def test_two_harmless_halves_make_no_mention():
    assert "@" not in Rendered(Paragraph(say("{}{}", "@", "octocat"))).prose


def test_code_in_a_finding_is_kept_as_code():
    assert Rendered(Paragraph(prose("Use `a_b` or <i>"))).source == "Use `a_b` or &lt;i&gt;\n"


@pytest.mark.parametrize("url", ["javascript:alert(1)", "data:text/html,x", None])
def test_only_a_web_address_becomes_a_link(url):
    assert Rendered(Paragraph(link("here", url))).tags == {"p"}


def test_an_address_cannot_end_its_link():
    assert Rendered(Paragraph(link("here", "https://a.example/) <b>x"))).tags == {"p", "a"}


def is_inert(printed):
    commands = [line for line in printed.splitlines() if line.lstrip().startswith("::")]
    return not commands and not re.search(r"##\[|[\x1b\r\u202e]", printed)


@given(hostile)
def test_outside_text_is_no_terminal_or_workflow_command(text):
    assert is_inert(terminal_safe(text))


def test_wrapping_a_cell_starts_no_workflow_command(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "20")
    text = "some words ahead ::error::planted \x1b[2J [red]x ##[group]"
    show(Page(Headline("good", text), [Table(["Found"], [[text]]), Paragraph("::error::first")]))
    show_findings([Finding(rule="x", file="::error::a", message=f"\n{text}", fix=text)])
    printed = capsys.readouterr().out
    assert is_inert(printed)
    assert printed.count("planted") == 4
    assert printed.count("[red]x") == 4
