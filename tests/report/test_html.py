import re

import pytest

from citizen_bot.bundle import record as entry
from citizen_bot.report.html import html_report
from citizen_bot.run.assemble import assemble
from citizen_bot.verifier.verify import verify
from tests.support.browser import Browser
from tests.support.command import citizen_bot
from tests.support.runs import Attempt, MadeUpRun
from tests.support.scenarios import HOSTILE, SCENARIOS

ARMS = "document.querySelector('#arms').textContent"


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with Browser(tmp_path_factory.mktemp("profile")) as running:
        yield running


@pytest.fixture
def opened(browser, tmp_path):
    def open_report(bundle, verification, limit=1 << 30, **view):
        page = tmp_path / "report.html"
        page.write_text("".join(html_report(verification, bundle, limit)), "utf-8")
        browser.open(page, **view)
        return browser.until(ARMS)

    yield open_report
    assert browser.seen("Runtime.exceptionThrown") == []
    assert browser.seen("Log.entryAdded") == []
    fetched = {request["request"]["url"] for request in browser.seen("Network.requestWillBeSent")}
    assert fetched == {(tmp_path / "report.html").as_uri()}


def choose(browser, name, value):
    field = f"document.getElementById('{name}')"
    browser.evaluate(f"{field}.value = '{value}'; {field}.dispatchEvent(new Event('change'))")


@pytest.mark.parametrize("name", SCENARIOS)
def test_every_state_has_a_report_with_every_part(scenario, name):
    path, verification = scenario(name)
    page = "".join(html_report(verification, path))
    parts = ["result", "caveats", "tasks", "money", "items", "transcripts"]
    assert re.findall(r'<section id="(\w+)"', page) == parts
    assert page.count('type="application/gzip"') == len(verification.rows)
    assert not re.search(r'="-?(nan|inf|None)', page)


def test_the_command_prints_the_page(scenario):
    path, verification = scenario("pilot")
    assert citizen_bot("report", path, "--format", "html").out == "".join(
        html_report(verification, path)
    )


def test_the_page_draws_each_interval_on_the_side_that_its_outcome_says(browser, opened, scenario):
    opened(*scenario("mechanisms"))
    inside = browser.evaluate("""[...document.querySelectorAll('.gauge')].map((gauge) => {
        const zone = gauge.querySelector('.wanted').getBBox();
        const bar = gauge.querySelector('.interval').getBBox();
        return bar.x >= zone.x && bar.x + bar.width <= zone.x + zone.width;
    })""")
    assert inside == [condition.met for condition in scenario("mechanisms")[1].analysis.conditions]
    assert inside == [True, False]


def test_html_in_a_transcript_or_a_plan_stays_text(browser, opened, scenario):
    assert f"</script><script>alert(1)</script>{HOSTILE}" in opened(*scenario("hostile"))
    assert HOSTILE in browser.evaluate("document.querySelector('#caveats').textContent")
    assert browser.evaluate("document.querySelectorAll('img, a:not(nav a)').length") == 0
    assert browser.seen("Page.javascriptDialogOpening") == []


def test_it_fits_a_phone_and_follows_the_colour_scheme(browser, opened, scenario):
    colours = set()
    for scheme in ("light", "dark"):
        opened(*scenario("factorial"), width=360, scheme=scheme)
        assert browser.evaluate("document.documentElement.scrollWidth") <= 360
        colours.add(browser.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert colours == {"rgb(252, 252, 250)", "rgb(21, 23, 26)"}


class WireRun(MadeUpRun):
    """Its transcripts end with tool calls as each of the three protocols writes them."""

    def entries(self, slot, attempt):
        call = {"name": "shell", "arguments": '{"cmd":"pwd"}'}
        parts = [
            ("assistant", [{"type": "tool_use", "name": "Edit", "input": {"path": "a.py"}}]),
            ("user", [{"type": "tool_result", "content": [{"type": "text", "text": "edited"}]}]),
            ("assistant", {"content": "Looking.", "tool_calls": [{"function": call}]}),
            ("function_call_output", {"type": "function_call_output", "output": "/app"}),
            ("novel", {"unheard": "of"}),
        ]
        added = [
            entry.Message(id=number, parent=number - 1, role=role, content=content)
            for number, (role, content) in enumerate(parts, 5)
        ]
        for number, repeat in enumerate([(9, 4, 2), (10, 10, 1)], 10):
            repeats = entry.Repeat(**dict(zip(("of", "start", "count"), repeat, strict=True)))
            again = {"role": "repeat", "content": None, "repeats": repeats}
            added.append(entry.Message(id=number, parent=number - 1, **again))
        made = super().entries(slot, attempt)
        return [*made[:-2], *added, *made[-2:]]


@pytest.fixture(scope="module")
def wire(tmp_path_factory):
    def attempt(slot):
        passed = slot[1:] not in [("task-02", "bare", 3), ("task-03", "candidate", 1)]
        return Attempt(passed, answer=f"I am {slot.task} {slot.arm} {slot.trial}.")

    run = WireRun(tmp_path_factory.mktemp("wire"), tasks=3, exploratory=True)
    path = assemble(run.write(attempt), run.root / "bundles")
    return path, verify(path)


def test_transcripts_stand_arm_beside_arm_and_can_be_chosen(browser, opened, wire):
    shown = opened(*wire)
    assert re.match(r"barefailed.*I am task-02 bare 3.*candidatepassed.*candidate 3", shown, re.S)
    for words in (
        "▸ Edit\npath: a.py",
        "tool resultedited",
        "Looking.\n\n▸ shell",
        "/app",
        "unheard",
        "2 earlier messages, sent againFrom assistant: ▸ Edit\npath: a.py\n\nTo tool result: e",
        "tool result (sent again)edited",
    ):
        assert words in shown
    tops = "[...document.querySelectorAll('#arms article')].map((arm) => arm.offsetTop)"
    assert len(set(browser.evaluate(tops))) == 1

    browser.evaluate("document.getElementById('next').click()")
    browser.until(f"{ARMS}.includes('I am task-03 candidate 1')")
    browser.evaluate("document.querySelector('#task-table td').click()")
    browser.until(f"{ARMS}.includes('I am task-01 bare 1')")
    choose(browser, "trial", 5)
    browser.until(f"{ARMS}.includes('I am task-01 bare 5')")


def test_past_the_size_limit_the_rest_opens_from_the_folder(browser, opened, wire, scenario):
    path, verification = wire
    one = (path / "trials/000001.jsonl.gz").stat().st_size
    assert "I am task-02 bare 3" in opened(path, verification, limit=5 * one)
    assert "holds 4 of the 30 transcripts" in browser.evaluate("document.body.innerText")
    choose(browser, "task", "task-01")
    browser.until(f"{ARMS}.includes('It is not in this file')")
    browser.choose_folder("#folder", scenario("hostile")[0])
    browser.until(f"{ARMS}.includes('That folder holds another run')")
    browser.choose_folder("#folder", path)
    browser.until(f"{ARMS}.includes('I am task-01 bare 1')")
