import gzip
import json

import pytest

from citizen_bot.demo.scripted_model import Call, Turn
from citizen_bot.gateway import admission, budget, exchange
from tests.support.gateway import one_trial, request_body


def user(*blocks):
    return [{"role": "user", "content": list(blocks)}]


SEARCH = {"type": "web_search"}
REMOTE_IMAGE = {"type": "image", "source": {"type": "url", "url": "https://example.com/a.png"}}
ADDED_SEARCH = {"type": "tool_addition", "tool": {"type": "tool_definition", "definition": SEARCH}}
REFUSED = [
    ("messages", {"tools": [{"type": "web_search_20250305"}]}, "web_search_20250305"),
    ("messages", {"tools": [{"type": "not_invented_yet"}]}, "not_invented_yet"),
    ("messages", {"tools": [{"type": "bash_code_execution_20250825"}]}, "bash_code"),
    ("messages", {"messages": user(ADDED_SEARCH)}, "web_search"),
    ("messages", {"messages": user(REMOTE_IMAGE)}, "url"),
    ("messages", {"messages": user({"type": "tool_result", "content": [REMOTE_IMAGE]})}, "url"),
    ("messages", {"mcp_servers": [{"url": "https://example.com"}]}, "mcp_servers"),
    ("messages", {"container": "c"}, "container"),
    ("messages", {"speed": "fast"}, "speed"),
    ("messages", {"inference_geo": "us"}, "inference_geo"),
    ("messages", {"fallbacks": "default"}, "fallbacks"),
    ("messages", {"thread": {"type": "continue"}}, "thread"),
    ("messages", {"messages": "text"}, "malformed"),
    ("messages", {"model": ["large"]}, "malformed"),
    ("chat", {"n": 2}, "`n`"),
    ("chat", {"service_tier": "priority"}, "service_tier"),
    ("chat", {"web_search_options": {}}, "web_search_options"),
    ("chat", {"model": "gpt-4o-search-preview"}, "searches the web"),
    ("chat", {"modalities": ["text", "audio"]}, "modalities"),
    ("chat", {"messages": user({"image_url": {"url": "https://example.com"}})}, "image address"),
    ("chat", {"messages": user({"type": "file", "file": {"file_id": "f"}})}, "file ID"),
    ("responses", {"tools": [SEARCH]}, "web_search"),
    ("responses", {"tools": [{"type": "namespace", "tools": [SEARCH]}]}, "web_search"),
    ("responses", {"tools": [{"type": "tool_search", "execution": "server"}]}, "tool_search"),
    ("responses", {"tools": [{"type": "shell"}]}, "shell"),
    ("responses", {"input": [{"type": "additional_tools", "tools": [SEARCH]}]}, "web_search"),
    ("responses", {"input": user({"type": "input_file", "file_url": "https://a"})}, "address"),
    ("responses", {"input": [{"id": "msg_1"}]}, "reference"),
    ("responses", {"previous_response_id": "r"}, "previous_response_id"),
    ("responses", {"background": True}, "background"),
    ("responses", {"reasoning": {"mode": "pro"}}, "reasoning.mode"),
]
ALLOWED = [
    ("messages", {"tools": [{"name": "a"}, {"name": "b", "type": "bash_20250124"}]}),
    ("messages", {"speed": "standard", "service_tier": "auto", "mcp_servers": []}),
    ("messages", {"messages": user({"type": "tool_use", "input": {"source": {"type": "url"}}})}),
    ("chat", {"n": 1, "tools": [{"type": "function", "function": {"name": "a"}}]}),
    ("responses", {"input": "Hello", "tools": [{"type": "tool_search", "execution": "client"}]}),
]


def assert_refused(trial, answer, words):
    (refusal,) = trial.entries
    assert (answer.status, refusal.cause, trial.rig.model.served) == (403, "not-allowed", [])
    assert words in refusal.detail
    assert refusal.detail in json.loads(answer.body)["error"]["message"]


@pytest.mark.parametrize(("protocol", "fields", "words"), REFUSED)
def test_what_reaches_the_web_or_cannot_be_priced_is_refused_by_name(protocol, fields, words):
    with one_trial(Turn("Hi"), protocol) as trial:
        assert_refused(trial, trial.ask(**fields), words)


@pytest.mark.parametrize(("protocol", "fields"), ALLOWED)
def test_client_side_tools_and_standard_settings_pass_unchanged(protocol, fields):
    with one_trial(Turn("Hi"), protocol) as trial:
        assert trial.ask(**fields).status == 200
    assert trial.rig.model.served[0].conversation.body == request_body(protocol, **fields)


@pytest.mark.parametrize(
    ("method", "path"),
    [
        ("GET", "/v1/messages"),
        ("POST", "/v1/messages/batches"),
        ("POST", "/v1/messages/../files"),
        ("POST", "/v1/responses"),  # The other provider's.
    ],
)
def test_only_model_endpoints_are_open(method, path):
    with one_trial(Turn("Hi")) as trial:
        assert_refused(trial, trial.ask(method=method, path=path), "no model endpoint")


@pytest.mark.parametrize("raw", [b"{", b"[]", b"\xff", b"[" * 100_000, b'{"model": NaN}'])
def test_a_malformed_body_is_refused_and_the_trial_goes_on(raw):
    with one_trial(Turn("Hi")) as trial:
        assert_refused(trial, trial.ask(raw=raw), "malformed")
        assert trial.ask().status == 200


def test_a_repeated_field_reaches_the_provider_as_it_was_checked():
    raw = b'{"speed": "fast", "speed": "standard", "model": "large", "messages": []}'
    with one_trial(Turn("Hi")) as trial:
        trial.ask(raw=raw)
    sent = trial.rig.model.served[0].conversation
    assert int(sent.headers["content-length"]) == len(json.dumps(sent.body, separators=(",", ":")))
    assert sent.body["speed"] == "standard"


def test_a_body_that_expands_past_the_limit_is_refused():
    raw = gzip.compress(b" " * (admission.MAX_REQUEST_BYTES + 1), 1)
    with one_trial(Turn("Hi")) as trial:
        assert_refused(trial, trial.ask(raw=raw, headers={"content-encoding": "gzip"}), "32 MiB")


def test_a_body_of_countless_tiny_messages_is_refused_unparsed():
    with one_trial(Turn("Hi")) as trial:
        assert_refused(trial, trial.ask(messages=[{}] * 500_000), "500,000 brackets")


def test_free_requests_cannot_fill_the_record(monkeypatch):
    monkeypatch.setattr(budget, "MAX_REQUESTS", 3)
    with one_trial(Turn("Hi")) as trial:
        statuses = [trial.ask().status for _ in range(110)]
    assert statuses == [200] * 3 + [403] * 107
    assert len(trial.of("refusal")) == 100


def test_a_body_that_grows_past_the_limit_when_written_again_is_refused(monkeypatch):
    monkeypatch.setattr(admission, "MAX_REQUEST_BYTES", 1 << 20)
    raw = json.dumps(request_body("messages", numbers="?")).replace('"?"', f"[{'1e15,' * 10**5}1]")
    with one_trial(Turn("Hi")) as trial:
        assert_refused(trial, trial.ask(raw=raw), "1 MiB")


@pytest.mark.parametrize(
    "turn", [Turn("x" * 600_000), Turn(calls=(Call("t", {"a": "x" * 300_000}),))]
)
def test_replies_past_what_a_record_holds_keep_their_cost_and_end_the_trial(monkeypatch, turn):
    monkeypatch.setattr(budget, "MAX_TRIAL_REPLY_BYTES", 1 << 20)
    with one_trial(turn) as trial:
        assert [trial.ask().status for _ in range(3)] == [200, 200, 403]
    kept, dropped = trial.of("reply")
    assert kept.message and (dropped.message, dropped.tool_calls) == (None, ())
    assert dropped.metered and dropped.usage == kept.usage
    assert "limit of 1 MiB" in trial.proxy.provider_error


def test_a_reply_that_is_too_large_to_read_names_the_limit_and_has_cost_bounds(monkeypatch):
    monkeypatch.setattr(exchange, "MAX_REPLY_BYTES", 1 << 20)
    with one_trial(Turn("x" * (2 << 20))) as trial:
        assert trial.ask().status == 502
    [cost] = trial.charges()
    assert cost.low < cost.high
    assert "larger than 1 MiB" in trial.proxy.provider_error
