import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from citizen_bot.demo.scripted_model import Call, Turn
from citizen_bot.gateway.admission import RefusedError, admit
from citizen_bot.gateway.exchange import EventParser, LineBuffer
from citizen_bot.gateway.transcript import Transcript
from citizen_bot.providers.protocols import chat, messages, responses
from citizen_bot.providers.protocols.wire import Part
from tests.support.gateway import PATHS, one_trial

CACHED = {"cache_control": {"type": "ephemeral"}}


def conversation(trial, last):
    return conversations(trial.of("message"))[last]


def conversations(messages):
    """What was sent, up to each message."""
    ending_at = {None: []}
    for message in messages:
        own = [(message.role, message.content)]
        if repeat := message.repeats:
            own = ending_at[repeat.of][repeat.start : repeat.start + repeat.count]
        ending_at[message.id] = ending_at[message.parent] + own
    return ending_at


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


def long_text(name):
    return f"{name}: " + "words " * 200


EDITS = {
    "none": lambda turn, history: [Part("system", "Be brief."), *history],
    "the system prompt": lambda turn, history: [Part("system", f"Turn {turn}."), *history],
    "a sliding window": lambda turn, history: [history[0], *history[1:][-20:]],
    "old results cleared": lambda turn, history: [
        Part("user", f"Cleared {n}") if n % 2 == 0 and n < len(history) - 8 else part
        for n, part in enumerate(history)
    ],
}


@pytest.mark.parametrize("edit", EDITS.values(), ids=EDITS)
@pytest.mark.parametrize("subagent_turns", [0, 20])
def test_a_record_grows_with_new_text_only(edit, subagent_turns):
    stored, history, sent = [], [], {}
    transcript = Transcript(stored.append)
    for turn in range(60):
        history.append(Part("user", long_text(f"result {turn}")))
        context = transcript.add(parts := edit(turn, history))
        sent[context] = parts
        history.append(Part("assistant", long_text(f"answer {turn}")))
        transcript.add(history[-1:], context)
        for length in range(subagent_turns if turn == 30 else 0):
            transcript.add([Part("user", f"aside {n}") for n in range(length + 1)])
    assert sum("words" in str(message.content) for message in stored) == 120
    assert len(stored) <= 5 * 60 + subagent_turns
    found = conversations(stored)
    assert {context: found[context] for context in sent} == sent


some_parts = st.lists(
    st.sampled_from([Part("user", text) for text in ("a", "b", *map(long_text, "cde"))])
)


@given(st.lists(st.tuples(some_parts, some_parts), max_size=25))
def test_every_request_and_reply_can_be_read_back(exchanges):
    stored = []
    transcript = Transcript(stored.append)
    for asked, said in exchanges:
        context = transcript.add(asked)
        last = transcript.add(said, context)
        found = conversations(stored)
        assert (found[context], found[last]) == (asked, asked + said)
        assert not (asked and said and stored[last - 1].repeats)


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
