import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from citizen_bot.demo.scripted_model import Call, Turn
from citizen_bot.gateway.admission import RefusedError, admit
from citizen_bot.gateway.proxy import EventParser, LineBuffer
from citizen_bot.providers.protocols import chat, messages, responses
from tests.support.gateway import PATHS, one_trial

CACHED = {"cache_control": {"type": "ephemeral"}}


def conversation(trial, last):
    by_id = {message.id: message for message in trial.of("message")}
    chain = []
    while last is not None:
        chain.insert(0, (by_id[last].role, by_id[last].content))
        last = by_id[last].parent
    return chain


def test_a_message_is_stored_once_though_cache_markers_move():
    ahead = {"system": "Be brief.", "tools": [{"name": "bash"}]}
    with one_trial([Turn("One."), Turn("Two.")]) as trial:
        trial.ask([{"type": "text", "text": "Count.", **CACHED}], stream=True, **ahead)
        again = [
            {"role": "user", "content": "Count."},
            {"role": "assistant", "content": [{"text": "One.", "type": "text", **CACHED}]},
            {"role": "user", "content": "Go on."},
        ]
        trial.ask(messages=again, stream=True, **ahead)
    chain = conversation(trial, trial.of("reply")[1].message)
    roles = ["tools", "system", "user", "assistant", "user", "assistant"]
    assert [role for role, _ in chain] == [each.role for each in trial.of("message")] == roles
    assert chain[-1][1] == [{"type": "text", "text": "Two."}]


def test_a_message_with_settings_of_its_own_is_stored_once_too():
    with one_trial(Turn("Hi")) as trial:
        for content in ([{"type": "text", "text": "Hook output.", **CACHED}], "Hook output."):
            settings = {"role": "system", "output_config": {"effort": "low"}}
            trial.ask(messages=[{"content": content, **settings}])
    assert [request.context for request in trial.of("request")] == [1, 1]


@pytest.mark.parametrize("protocol", PATHS)
def test_a_reply_that_is_sent_back_is_not_stored_again(protocol):
    with one_trial(Turn("Looking.", (Call("bash", {"command": "ls"}),)), protocol) as trial:
        reply = json.loads(trial.ask().body)
        said = {
            "messages": lambda: [{"role": "assistant", "content": reply["content"]}],
            "chat": lambda: [reply["choices"][0]["message"] | {"function_call": None}],
            "responses": lambda: [item | {"id": None} for item in reply["output"]],
        }[protocol]()
        history = [{"role": "user", "content": "Hello"}, *said]
        trial.ask(**{"input" if protocol == "responses" else "messages": history})
    assert trial.of("request")[1].context == trial.of("reply")[0].message


def test_conversations_that_part_ways_keep_both_branches():
    def used(value):
        return [{"type": "tool_use", "name": "get", "input": {"id": value}}]

    with one_trial(Turn("Hi")) as trial:
        for value in (1, 2):
            trial.ask(used(value), system="Shared.")
    chains = [conversation(trial, request.context) for request in trial.of("request")]
    assert chains == [[("system", "Shared."), ("user", used(value))] for value in (1, 2)]


lines_of_text = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\r\n"))


@given(st.lists(st.lists(lines_of_text, min_size=1)), st.sampled_from(["\n", "\r\n"]), st.data())
def test_events_are_the_same_however_the_stream_is_cut(sent, end, data):
    stream = "".join(
        f": comment{end}event: e{end}" + "".join(f"data: {line}{end}" for line in event) + end
        for event in sent
    ).encode()
    cuts = sorted(data.draw(st.lists(st.integers(0, len(stream)))))
    lines, events, passed, found = LineBuffer(), EventParser(), b"", []
    for first, last in zip([0, *cuts], [*cuts, len(stream)], strict=True):
        whole = lines.feed(stream[first:last])
        passed += whole
        found += events.feed(whole)
    assert passed == stream
    assert found == ["\n".join(event).encode() for event in sent]


WORDS = st.sampled_from(
    [
        *("type", "role", "content", "source", "tools", "tool", "name", "image_url", "file", "id"),
        *("user", "text", "base64", "namespace", "function", "tool_addition", "reasoning", "data"),
    ]
)
values = st.recursive(
    st.none() | st.integers() | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=4),
    max_leaves=12,
)
FIELDS = ("messages", "input", "tools", "system", "max_tokens", "stream", "reasoning")


@pytest.mark.parametrize("protocol", [messages, chat, responses])
@given(st.dictionaries(st.sampled_from(FIELDS), values), st.booleans())
def test_any_body_is_refused_or_bounded(protocol, fields, front):
    body = json.dumps({"model": "large", "messages": [], "input": [], **fields}).encode()
    try:
        admitted = admit(protocol, body, "[marker]", front)
    except RefusedError as refused:
        assert refused.cause == "not-allowed"
    else:
        assert admitted.prompt_tokens > len(admitted.body)
        assert admitted.output_limit is None or admitted.output_limit > 0
