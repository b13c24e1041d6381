import pytest

from citizen_bot.claims.release import added_claims, measured_code
from citizen_bot.plan.model import Component
from tests.support.github.repository import git


@pytest.fixture
def commit(tmp_path):
    git(tmp_path, "init", "--quiet", "--template=")

    def of(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).unlink() if text is None else (tmp_path / name).write_text(text)
        git(tmp_path, "add", "--all")
        git(tmp_path, "commit", "--quiet", "-m", "Change")
        return git(tmp_path, "rev-parse", "HEAD")

    return of


def test_only_claims_that_are_new_or_newly_linked_are_added(tmp_path, commit):
    old = "It is faster.\n\n" + "Some words.\n\n" * 20
    base = commit({"moved.md": old, "a.md": "Cheaper [x].\n\n[x]: one\n", "b.md": "Slower.\n"})
    head = commit(
        {
            "moved.md": None,
            "docs/moved.md": old,
            "a.md": "Cheaper [x].\n\n[x]: two\n",
            "b.md": "Slower.\n\nA fix.\n\nSlower.\n",
            "docs/né w.MD": "Quicker.",
            "plans/hypothesis.md": "It is 15% cheaper.",
            "code.py": "# 15% cheaper",
        }
    )
    added = added_claims(tmp_path, base, head)
    found = [(notes.source, made.sentence.line) for notes in added for made in notes.made]
    assert found == [("a.md", 1), ("b.md", 1), ("docs/né w.MD", 1)]


def test_the_code_that_was_measured_is_compared_with_the_release(tmp_path, commit, scenario):
    first = commit({"plugin/a.txt": "1", "docs/b.txt": "1"})
    head = commit({"docs/b.txt": "2", "bundles/c.txt": "2"})
    run = scenario("threshold")[1].run

    def state(**source):
        plan = run.plan.model_copy(
            update={"components": {"notes": Component(kind="plugin", **source)}}
        )
        [code] = measured_code(tmp_path, head, run.model_copy(update={"plan": plan}))
        return code.state, *code.changed_files

    assert state(commit=first, path="plugin") == ("same",)
    assert state(commit=first) == ("changed", "docs/b.txt")
    assert state(path="removed") == ("gone",)
    assert state(package="plugin==1.0") == ("elsewhere",)
    assert state(git="https://example.com/other.git", commit="a" * 40) == ("elsewhere",)
