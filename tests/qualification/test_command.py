import copy
import json
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from citizen_bot.core.errors import InputError
from citizen_bot.qualification import observations
from citizen_bot.qualification.settings import JEV
from citizen_bot.qualification.wording import report_page
from tests.support.command import citizen_bot
from tests.support.forger import put
from tests.support.observations import WORKLOAD, Campaign, case

JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e308, 1e308) | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3)
    ),
    max_leaves=6,
)


@pytest.fixture
def campaign(tmp_path):
    return Campaign(tmp_path)


def check(folder, workload=WORKLOAD, *options):
    (folder / "workload.json").write_text(json.dumps(workload))
    return citizen_bot(
        "profile", "profile.json", "--workload", "workload.json", *options, cwd=folder
    )


def test_an_eligible_campaign_gets_a_profile_that_selects(campaign, tmp_path):
    ran = citizen_bot(*campaign.arguments(), "--profile", tmp_path / "profile.json")
    assert (ran.code, ran.err) == (0, "")
    assert "Qualified: the selector passes every gate on test_log" in ran.out
    profile = json.loads((tmp_path / "profile.json").read_text())
    assert (profile["report_path"], profile["qualification"]["net_tokens_saved"]) == (
        "report.json",
        11700,
    )
    before = {path: path.read_bytes() for path in tmp_path.glob("*.json")}
    assert check(tmp_path) == (0, "select\n", "")
    other = check(tmp_path, WORKLOAD | {"primary_model": "big-2"})
    assert other[:2] == (
        1,
        "off: qualified_workload_identity_required: primary_model is 'big-2', not 'big-1'.\n",
    )
    answer = json.loads(check(tmp_path, WORKLOAD, "--source-class", "diff", "--json").out)
    assert (answer["mode"], answer["reason"]) == ("off", "unqualified_source_class")
    assert before == {path: path.read_bytes() for path in before}


def test_another_selectors_settings_are_a_file(tmp_path):
    mine = JEV.model_copy(update={"model": "mine-1", "marker": "({start}-{end})"})
    (tmp_path / "selector.json").write_text(mine.model_dump_json())
    words = [*Campaign(tmp_path, selector=mine).arguments(), "--profile", "profile.json"]
    assert citizen_bot(*words, "--selector", "selector.json", cwd=tmp_path).code == 0
    assert (
        check(tmp_path).out
        == check(tmp_path, WORKLOAD, "--selector", "selector.json").out
        == "select\n"
    )
    (tmp_path / "selector.json").write_text(JEV.model_dump_json())
    assert (
        "qualification_identity_mismatch"
        in check(tmp_path, WORKLOAD, "--selector", "selector.json").out
    )


def test_an_ineligible_campaign_gets_a_report_and_the_causes(campaign, tmp_path):
    campaign.first("shadow")["retries"] = None
    campaign.observations[9]["primary_usage"]["input_tokens"] = 1000.5
    campaign.observations[5]["cache_state"] = "warm"
    ran = citizen_bot(*campaign.arguments(), "--profile", tmp_path / "profile.json")
    assert ran.code == 1
    assert "task-0 (shadow): retries is not a count" in ran.out
    assert "task-1 (all): its arms differ in trial, cache state or page" in ran.out
    assert "task-2 (select): a token count is missing" in ran.out
    assert "No profile was written" in ran.out
    assert [(tmp_path / name).exists() for name in ("report.json", "profile.json")] == [True, False]
    assert check(tmp_path).out.startswith("off: qualification_file_unavailable")


def test_the_free_control_is_named_when_it_does_as_well(campaign):
    for entry in campaign.observations:
        if entry["arm"] == "local":
            entry["primary_usage"]["input_tokens"] = 400
    ran = citizen_bot(*campaign.arguments())
    assert ran.code == 0
    assert "the free local control costs no more than select on test_log" in ran.out


@pytest.mark.parametrize("name", ["report.json", "profile.json"])
def test_nothing_is_overwritten(campaign, tmp_path, name):
    (tmp_path / name).write_text("mine")
    ran = citizen_bot(*campaign.arguments(), "--profile", tmp_path / "profile.json")
    assert (ran.code, "already exists" in ran.err) == (2, True)
    assert (tmp_path / name).read_text() == "mine"
    assert not ((tmp_path / "report.json").exists() and (tmp_path / "profile.json").exists())


@pytest.mark.parametrize(
    ("more", "message"),
    [
        (["--profile", "elsewhere/profile.json"], "in or below the folder"),
        (["--profile", "report.json"], "a path each"),
        (["--offline"], "Give --dataset with"),
        (["--bundle", "."], "Give --dataset with"),
    ],
)
def test_bad_usage_writes_nothing(campaign, tmp_path, more, message):
    ran = citizen_bot(*campaign.arguments(), *more, cwd=tmp_path)
    assert (ran.code, message in ran.err) == (2, True)
    assert not (tmp_path / "report.json").exists()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("observations", b"", "not a JSON array"),
        ("observations", b'{"task_id": "task-1"}', "not a JSON array"),
        ("observations", b"[]", "task 'task-1' lacks baseline, local, shadow, select"),
        ("observations", b"[1]", "entry 1 is not an object"),
        ("observations", b'[{"task_id": "task-1", "arm"', "entry 1 is not valid JSON"),
        ("observations", b'[{"task_id": "task-1", "arm": "local"} {}]', "no comma"),
        ("observations", b'[{"task_id": "task-1", "arm": "local"},]', "entry 2 is not an object"),
        ("observations", b"[] []", "text follows"),
        ("observations", b'[{"retries": NaN}]', "non-finite"),
        ("observations", b'[{"arm": 1, "arm": 2}]', "duplicate key"),
        ("observations", b'[{"primary_usage": 5}]', "primary_usage is neither an object nor null"),
        ("observations", b'[{"a":' + b"[" * 100_000, "nested too deeply"),
        ("observations", b'[{"a": "' + b"x" * (17 << 20) + b'"}]', "at most 16 MiB"),
        ("observations", "[]".encode("utf-16"), "not UTF-8"),
        ("provenance", b"[]", "not a JSON object"),
        ("provenance", b'{"a":' + b"[" * 300 + b"]" * 300 + b"}", "nested more than 32"),
        ("prices", b"{,}", "not valid JSON"),
    ],
    ids=lambda value: str(value[:30]),
)
def test_a_malformed_file_gives_a_message(tmp_path, name, content, message):
    arguments = Campaign(tmp_path, [case(1)]).arguments()
    (tmp_path / f"{name}.json").write_bytes(content)
    ran = citizen_bot(*arguments)
    assert ran.code == 2
    assert f"{name}.json" in ran.err
    assert message in ran.err


def places_in(value, keys=()):
    inner = (
        value.items()
        if isinstance(value, dict)
        else enumerate(value)
        if isinstance(value, list)
        else ()
    )
    return [path for key, item in inner for path in [(*keys, key), *places_in(item, (*keys, key))]]


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return Campaign(tmp_path_factory.mktemp("small"), [case(1)])


@settings(max_examples=200)
@given(data=st.data(), value=JSON | st.just(...))
def test_any_value_anywhere_gives_a_report_or_a_message(small, data, value):
    campaign = copy.copy(small)
    campaign.observations = copy.deepcopy(small.observations)
    keys = data.draw(st.sampled_from(places_in(small.observations)))
    put(campaign.observations, "/".join(map(str, keys)), value)
    try:
        report = campaign.collect(rehash=False)
    except InputError as error:
        assert error.findings
    else:
        assert json.loads(report.model_dump_json())["qualification_check"]["eligible"] is False
        assert report_page(report, [], False).blocks


@given(
    st.lists(st.dictionaries(st.text(max_size=4), JSON, max_size=3), max_size=4), st.integers(1, 9)
)
def test_the_stream_reads_what_the_json_library_reads(tmp_path_factory, entries, chunk):
    path = tmp_path_factory.getbasetemp() / "stream.json"
    text = json.dumps(entries, indent=chunk % 3 or None, ensure_ascii=False)
    path.write_text("\ufeff" + text + "\n", "utf-8", newline="\r\n")
    with mock.patch.object(observations, "_CHUNK", chunk):
        assert list(observations.read_observations(path)) == entries
