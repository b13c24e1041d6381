import pytest

from citizen_bot.plan.document import read_plan
from citizen_bot.plan_checks.review import review_plan
from citizen_bot.qualification.settings import settings_of
from tests.support.command import citizen_bot
from tests.support.observations import NOISE, case
from tests.support.plans import write_experiment
from tests.support.qualification import ARMS, SCORING, SMALL, front_matter, write_plan


def findings(plan):
    return [(each.rule, each.severity) for each in review_plan(plan, plan.parents[1]).findings]


@pytest.mark.parametrize("model", [SMALL, None])
def test_the_plan_check_shows_the_gates(tmp_path, model):
    plan = write_plan(tmp_path, selector={"model": model})
    assert findings(plan) == []
    ran = citizen_bot("plan", "check", plan)
    words = " ".join(ran.out.split())
    assert ran.code == 0
    assert "at least 30 held-out groups of each class" in words
    assert "× 4 arms" in words and "stay on the runner" in words


def component(**fields):
    return {"components": {"selector": {"kind": "files", "target": "/opt/selector", **fields}}}


@pytest.mark.parametrize(
    ("changes", "rule"),
    [
        ({"arms": dict(reversed(ARMS.items()))}, "selector-arms"),
        ({"arms": ARMS | {"shadow": {"role": "treatment"}}}, "selector-arms"),
        ({"arms": ARMS | {"local": SCORING | {"role": "baseline"}}}, "selector-arms"),
        (
            {"components": {"selector": {"kind": "instructions", "path": "notes.md"}}},
            "selector-arms",
        ),
        ({"trials": 5}, "selector-design"),
        ({"isolate_cache": False}, "selector-design"),
        ({"stop_condition": True}, "selector-design"),
        ({"guardrails": {"max_cap_rate": 0.1}}, "selector-design"),
        (
            {
                "tasks": {
                    "path": "dataset/dataset.json",
                    "exclude": [{"task": "task-1", "reason": "x"}],
                }
            },
            "selector-design",
        ),
        (component(path="dataset"), "answers-reachable"),
        (component(path="./dataset/dataset.json"), "answers-reachable"),
        ({"agent": {"source": {"path": "dataset"}}}, "answers-reachable"),
    ],
)
def test_a_plan_that_does_not_fit_the_rule(tmp_path, changes, rule):
    assert (rule, "error") in findings(write_plan(tmp_path, [case(1)], **changes))


def test_a_goal_must_fit_the_agents_argument(tmp_path):
    assert ("goal-size", "error") in findings(write_plan(tmp_path, [case(1, goal="é" * 4001)]))


def test_a_selector_needs_the_rule(tmp_path):
    assert ("selector-rule", "error") in findings(
        write_experiment(tmp_path, selector={"command": ["x"]})
    )


@pytest.mark.parametrize(
    ("old", "new", "changed"),
    [('"expected_answer": 1', '"expected_answer": 2', 2), ('"version"', '"note": 1, "version"', 1)],
)
def test_the_plan_pins_the_dataset_and_its_labels(tmp_path, old, new, changed):
    plan, dataset = write_plan(tmp_path), tmp_path / "dataset" / "dataset.json"
    dataset.write_text(dataset.read_text().replace(old, new, 1))
    assert findings(plan).count(("selector-pinned", "error")) == changed
    assert citizen_bot("run", plan, "--exploratory", "--dry-run").code == 1


def test_a_faulty_dataset_fails_the_check_with_its_reason(tmp_path):
    plan = write_plan(tmp_path)
    (tmp_path / "dataset" / "logs" / "task-3.log").write_text("changed\n")
    ran = citizen_bot("plan", "check", plan)
    assert (ran.code, "logs/task-3.log' has the hash" in ran.out + ran.err) == (1, True)


def test_the_rubric_follows_the_selectors_files(tmp_path):
    plan = write_plan(tmp_path, [case(1)])
    before = settings_of(read_plan(plan).plan)
    (tmp_path / "selector.sh").write_text("tac\n")
    assert citizen_bot("plan", "pin", plan).code == 0
    assert settings_of(read_plan(plan).plan).prompt_rubric_sha256 != before.prompt_rubric_sha256


@pytest.fixture
def private(tmp_path, monkeypatch):
    """A plan whose dataset is not in its repository, and the variable that finds it."""
    root, env = tmp_path / "work", {"CITIZEN_BOT_DATASETS": str(tmp_path / "kept")}
    changes = {
        "tasks": {"path": "outline.json"},
        "selector": {"private_dataset": "logs/dataset.json"},
    }
    settings = front_matter(root, [case(1)], **changes)
    (tmp_path / "kept").mkdir()
    (root / "dataset").rename(tmp_path / "kept" / "logs")
    with monkeypatch.context() as patch:
        patch.setenv(*next(iter(env.items())))
        return write_experiment(root, **settings), env


def test_a_private_dataset_is_checked_by_its_outline_and_run_from_the_runner(private, github):
    plan, env = private
    outline = plan.parents[1] / "outline.json"
    assert not any(text in outline.read_text() for text in ("ERROR", "exit status", "Find the"))
    pull = github.open_pull(plan.parents[1])
    assert github.check(pull).code == 0
    [comment] = github.comments(pull)
    assert "the dataset is private" in comment.body and "1 of the 30" in comment.body
    assert citizen_bot("run", plan, "--exploratory", "--dry-run", env=env).code == 0
    unset = citizen_bot(
        "run", plan, "--exploratory", env={"ANTHROPIC_API_KEY": "x", "OPENAI_API_KEY": "x"}
    )
    assert (unset.code, "CITIZEN_BOT_DATASETS is not set" in unset.err) == (2, True)
    outline.write_text(outline.read_text().replace("held_out", "development"))
    assert citizen_bot("plan", "check", plan).code == 1


def test_pinning_replaces_only_an_outline(private):
    plan, env = private
    (plan.parents[1] / "outline.json").write_text('{"cases": []}')
    ran = citizen_bot("plan", "pin", plan, env=env)
    assert "is not an outline" in ran.out + ran.err
    assert (plan.parents[1] / "outline.json").read_text() == '{"cases": []}'


def test_a_run_warns_before_it_spends(tmp_path):
    long = case(1, source=NOISE * 1000 + "the end\n", critical_facts=["cached", "the end"])
    ran = citizen_bot("run", write_plan(tmp_path, [long]), "--exploratory", "--dry-run")
    assert "can never be retained: fact 2 is outside the page" in ran.err
    assert "it has 1 of the 30 held-out groups" in ran.err
    arms = [line.split()[-1] for line in ran.out.splitlines()[1:5]]
    assert arms == ["baseline", "local", "shadow", "select"]
