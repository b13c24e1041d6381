import json

import pytest

from citizen_bot.core.errors import InputError
from citizen_bot.demo.qualification import write_dataset
from citizen_bot.qualification.dataset import load_dataset
from tests.support.forger import put
from tests.support.observations import case


@pytest.fixture
def path(tmp_path):
    return write_dataset(tmp_path / "dataset", [case(1, split="development"), case(2), case(3)])


def edit(path, keys, value):
    manifest = json.loads(path.read_text())
    put(manifest, keys, value)
    path.write_text(json.dumps(manifest))


def refused(path):
    with pytest.raises(InputError) as caught:
        load_dataset(path)
    assert all(finding.file == str(path) for finding in caught.value.findings)
    return [finding.rule for finding in caught.value.findings]


@pytest.mark.parametrize(
    ("keys", "value", "reason"),
    [
        ("version", True, "invalid_dataset"),
        ("label_method", "jev", "invalid_dataset"),
        ("cases", [], "invalid_dataset"),
        ("cases/1", None, "dataset_identity_required"),
        ("cases/1/goal", "", "dataset_identity_required"),
        ("cases/1/group_id", 7, "dataset_identity_required"),
        ("cases/1/task_id", "task-1", "duplicate_task_or_invalid_split"),
        ("cases/1/split", "held-out", "duplicate_task_or_invalid_split"),
        ("cases/1/group_id", "group-1", "source_group_leaks_across_splits"),
        ("cases/1/source", "/logs/task-2.log", "relative_source_path_required"),
        ("cases/1/source", "../task-2.log", "outside_approved_workspace"),
        ("cases/1/source", "logs", "evidence_file_limit"),
        ("cases/1/source", "logs\\task-2.log", "evidence_file_limit"),
        *(
            ("cases/1/source", name, "credential_or_private_file_denied")
            for name in (".env", "a/.env.local", ".git/config", "Credentials.json", "a.pem")
        ),
        ("cases/1/source_sha256", "0" * 64, "source_hash_mismatch"),
        ("cases/1/critical_facts", [], "independent_critical_facts_required"),
        ("cases/1/critical_facts", [" "], "independent_critical_facts_required"),
        ("cases/1/critical_facts", "ERROR", "independent_critical_facts_required"),
        ("cases/1/critical_facts", ["ERROR", "ERROR"], "critical_facts_must_match_source"),
        ("cases/1/critical_facts", ["not there"], "critical_facts_must_match_source"),
        ("cases/1/expected_answer", ..., "independent_task_answer_required"),
    ],
)
def test_a_faulty_manifest(path, keys, value, reason):
    edit(path, keys, value)
    assert refused(path) == [reason]


def test_every_faulty_case_is_named_and_no_label_is_quoted(path):
    edit(path, "cases/0/critical_facts", ["a private passage"])
    edit(path, "cases/2/split", "test")
    with pytest.raises(InputError, match=r"(?s)case 1 \('task-1'\).*case 3 \('task-3'\)") as caught:
        load_dataset(path)
    assert "private passage" not in str(caught.value)


def test_one_source_under_several_groups(tmp_path):
    path = write_dataset(tmp_path, [case(1), case(1, task_id="again", group_id="other")])
    assert refused(path) == ["source_group_mismatch"]


def test_a_source_whose_line_ends_were_changed(path):
    source = path.parent / "logs" / "task-2.log"
    source.write_bytes(source.read_bytes().replace(b"\n", b"\r\n"))
    assert refused(path) == ["source_hash_mismatch"]


@pytest.mark.parametrize(
    ("text", "reason"),
    [("a\0", "binary_evaluation_source"), ("a" * (2**21 + 1), "evidence_file_limit")],
    ids=["binary", "large"],
)
def test_a_source_that_is_no_small_text(tmp_path, text, reason):
    assert refused(write_dataset(tmp_path, [case(1, source=text, critical_facts=["a"])])) == [
        reason
    ]


def test_a_link_that_leaves_the_folder(path, tmp_path):
    source = path.parent / "logs" / "task-2.log"
    source.symlink_to(source.rename(tmp_path / "outside.log"))
    assert refused(path) == ["outside_approved_workspace"]


def test_the_digests_ignore_how_the_file_was_saved(path):
    before = load_dataset(path)
    text = json.dumps(json.loads(path.read_text()), indent=4, sort_keys=True)
    path.write_text("\ufeff" + text, newline="\r\n")
    assert load_dataset(path) == before


def test_an_extra_key_changes_the_datasets_digest_and_not_the_labels(path):
    before = load_dataset(path)
    edit(path, "cases/0/note", "mine")
    after = load_dataset(path)
    assert (after.sha256 != before.sha256, after.labels_sha256) == (True, before.labels_sha256)


def test_a_hash_in_capitals_is_the_same_hash(path):
    before = load_dataset(path)
    edit(path, "cases/0/source_sha256", before.cases[0].source_sha256.upper())
    assert load_dataset(path).cases == before.cases
