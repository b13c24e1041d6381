"""Downloads, misses, held-back changes and the diff of an attempt, from record to report."""

from dataclasses import replace

import pytest

from citizen_bot import verify
from citizen_bot.bundle.record import Changes, Downloaded, FileChange, HeldBack
from citizen_bot.core.hashing import digest
from citizen_bot.report.html import html_report
from citizen_bot.run.assemble import assemble
from tests.support.browser import Browser
from tests.support.forger import Forger
from tests.support.runs import Attempt, MadeUpRun

MARKUP = "<img src=x onerror=alert(1)>"
WHEEL = "https://packages.example.org/pytest-8.4.1-py3-none-any.whl"


def kept(path, text, **fields):
    known = {"change": "added", "digest": digest(text.encode()), "size": len(text)}
    return FileChange(path=path, text=text, **known | fields)


def missed(phase, url="https://example.org/tool.sh"):
    return Downloaded(phase=phase, served=2, missed=1, misses=(url,))


CHANGES = (
    kept(
        "/app/clamp.py",
        "new\n",
        change="modified",
        diff="@@ -1,2 +1,2 @@\n def clamp(x):\n-    old\n+    new\n",
    ),
    kept(f"/app/{MARKUP}", f"{MARKUP}\n\u202e\n"),
    kept("/app/.git/HEAD", "ref: main"),
    kept("/app/.env", "a").model_copy(update={"text": "KEY=[REDACTED]"}),
    FileChange(path="/app/a.bin", change="added", size=1, digest=digest(b"\xff"), base64="/w=="),
    FileChange(path="/app/old.py", change="deleted"),
    Changes(workdir="/app", count=9, complete=False),
)


def attempt(slot):
    if slot.arm == "bare":
        return Attempt(after_exit=(Changes(workdir="/app", count=0, complete=True),))
    held = (HeldBack(path="/app/conftest.py", reason="pytest loads it"),)
    usual = Attempt(after_exit=(missed("agent"), *CHANGES), held_back=held)
    if slot.task == "task-02" and slot.trial <= 2:
        return replace(
            usual, passed=slot.trial == 1, after_exit=(*usual.after_exit, missed("check"))
        )
    return usual


def bundle_of(root, attempt):
    run = MadeUpRun(root, tasks=4, exploratory=True)
    return assemble(run.write(attempt), root / "bundles")


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    forger = Forger(
        bundle_of(tmp_path_factory.mktemp("run"), attempt), tmp_path_factory.mktemp("a")
    )
    with forger.json("audit.json") as audit:
        for name, task in audit["tasks"].items():
            own = [f"https://example.org/{name}/{number}" for number in range(30)]
            for phase, urls in {"check": [WHEEL], "agent": own}.items():
                task[f"{phase}_downloads"] = [
                    {"url": url, "digest": digest(url.encode()), "size": 1234} for url in urls
                ]
        audit["tasks"]["task-02"] |= {"early_exit": "/app/a.py", "agent_files": ["/app/AGENTS.md"]}
    forger.derive_again()
    return forger.path


def test_only_a_failed_check_that_missed_a_download_is_an_error(bundle):
    found = verify(bundle)

    assert found.valid, found.findings
    [failed] = [row for row in found.rows if row.outcome != "completed"]
    assert (failed.outcome, failed.trial, failed.passed) == ("download-missed", 2, False)
    assert found.analysis.arms["candidate"].errors == 1


def test_misses_and_weak_checks_stand_beside_the_verdict(bundle):
    assert verify(bundle).cautions == (
        "Code that exits as soon as it is loaded passes the check in task-02.",
        "Every arm keeps the task's own agent instructions, skills or settings in task-02.",
        "The arms differ in download misses. Attempts with one: 0 of bare, 20 of candidate.",
        "The check missed a download in some attempts: 0 of bare, 2 of candidate.",
    )


def test_misses_that_every_arm_has_alike_are_only_listed(tmp_path):
    path = bundle_of(tmp_path, lambda slot: Attempt(after_exit=(missed("agent"),)))

    assert verify(path).cautions == ()
    assert "| `https://example.org/tool.sh` | agent | 20 | 20 |" in (path / "report.md").read_text()


def test_the_report_lists_a_shared_download_once_and_says_what_it_leaves_out(bundle):
    report = (bundle / "report.md").read_text()

    assert report.count(f"| `{WHEEL}` | `{digest(WHEEL.encode())}` | 1,234 | check | 4 |") == 1
    assert "The other 21 are in `audit.json`." in report
    assert "| `/app/conftest.py` | pytest loads it | 0 | 20 |" in report
    assert "And again, without 1 error" in report


def test_the_page_shows_the_changes_as_a_diff_of_plain_text(bundle, tmp_path):
    page = tmp_path / "report.html"
    page.write_text("".join(html_report(verify(bundle), bundle)), "utf-8")

    with Browser(tmp_path / "profile") as browser:
        browser.open(page)
        shown = browser.until("document.querySelectorAll('.changes')[1]?.textContent")
        added = browser.evaluate("[...document.querySelectorAll('.added')].map(e => e.textContent)")
        assert browser.evaluate("document.images.length") == 0
        assert browser.seen("Runtime.exceptionThrown") == []

    assert added == ["+    new\n", f"+{MARKUP}\n", "+\\u{202e}\n", "+KEY=[REDACTED]\n"]
    for words in ("Changes: 5 paths", "Incomplete", "6 of 9", "1 inside .git", "deleted old.py"):
        assert words in shown
    assert "ref: main" not in shown
    assert page.read_text().count("https://example.org/task-") == 120
