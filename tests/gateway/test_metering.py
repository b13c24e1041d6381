import json
import threading
from http.client import IncompleteRead

import pytest

from citizen_bot.bundle.charge import charge, worst_case
from citizen_bot.core.prices import Usage
from citizen_bot.demo.scripted_model import Call, Turn
from tests.support.faults import PATIENCE, Cut, Fail, Hold, Raw
from tests.support.gateway import PATHS, PRICES, RATES, one_trial

every_protocol = pytest.mark.parametrize("protocol", PATHS)
streamed_or_not = pytest.mark.parametrize("stream", [False, True])
USAGE = Usage(input=100, output=50, cache_read=2000, cache_write=400)
COST = (100 * 3 + 50 * 15 + 2000 * 0.3 + 400 * 3.75) / 1e6


def sse(*events):
    return Raw([b"data: %b\n\n" % json.dumps(event).encode() for event in events])


def only_charge(trial):
    (cost,) = trial.charges()
    assert trial.rig.campaign_budget.spent_usd == cost.high
    return cost


@every_protocol
@streamed_or_not
def test_a_reply_is_recorded_as_it_was_served(protocol, stream):
    calls = (Call("bash", {"command": "ls é"}), Call("read", {"path": "a"}))
    with one_trial(Turn("Looking.", calls, USAGE), protocol) as trial:
        assert trial.ask(stream=stream).status == 200
        (reply,) = trial.of("reply")  # On record by the time the client has all of it.
    assert (reply.usage, reply.metered, reply.error) == (USAGE, True, None)
    assert (reply.model, reply.response_id) == ("large", trial.rig.model.served[0].id)
    assert [Call(call.name, json.loads(call.input)) for call in reply.tool_calls] == list(calls)
    assert "Looking." in str(trial.of("message"))
    assert only_charge(trial)[:2] == pytest.approx((COST, COST))
    assert not trial.proxy.provider_error


@pytest.mark.parametrize(
    ("protocol", "fields"),
    [
        ("messages", {"output_config": {"effort": "high"}}),
        (
            "messages",
            {
                "output_config": {"effort": "low"},
                "messages": [
                    {"role": "system", "content": [], "output_config": {"effort": "high"}}
                ],
            },
        ),
        ("chat", {"reasoning_effort": "high"}),
        ("responses", {"reasoning": {"effort": "high"}}),
    ],
)
def test_effort_is_recorded(protocol, fields):
    with one_trial(Turn("Hi"), protocol) as trial:
        trial.ask(**fields)
    assert trial.of("request")[0].effort == "high"


@every_protocol
def test_fault_1_cache_tokens_are_billed_once(protocol):
    with one_trial(Turn("Hi", usage=Usage(input=3, cache_write=12304, output=550)), protocol) as t:
        t.ask()
    assert round(only_charge(t).low, 4) == 0.0544


def test_fault_2_a_model_with_no_price_is_refused_before_it_is_paid_for():
    with one_trial(Turn("Hi")) as trial:
        answer = trial.ask(model="unlisted")
    assert (answer.status, trial.rig.model.served) == (403, [])
    assert [(entry.type, entry.cause) for entry in trial.entries] == [("refusal", "no-price")]


def test_fault_2_an_explicit_zero_price_is_valid():
    free = {"large": {**dict.fromkeys(RATES, 0), "max_output_tokens": 10}}
    with one_trial(Turn("Hi"), prices=PRICES | {"models": free}) as trial:
        assert trial.ask().status == 200
    assert only_charge(trial)[:2] == (0, 0)


def test_fault_2_a_served_model_with_no_price_has_bounds():
    with one_trial(Turn("Hi", usage=USAGE, model="unlisted")) as trial:
        trial.ask(model="small")
    cost = only_charge(trial)
    assert cost.low == 0 < COST <= cost.high


@pytest.mark.parametrize(
    ("served", "cost"), [("small", COST / 3), ("large-20270101", COST), ("large-2027-01-01", COST)]
)
def test_a_request_is_priced_at_the_model_that_served_it(served, cost):
    with one_trial(Turn("Hi", usage=USAGE, model=served)) as trial:
        trial.ask()
    assert only_charge(trial)[:2] == pytest.approx((cost, cost))


@streamed_or_not
def test_fault_3_one_hour_cache_writes_cost_twice_the_input_rate(stream):
    with one_trial(Turn("Hi", usage=Usage(cache_write_1h=7500))) as trial:
        trial.ask(stream=stream)
    assert only_charge(trial).low == pytest.approx(7500 * 2 * 3 / 1e6)


def test_openais_long_lived_cache_writes_are_priced_apart():
    details = {"cache_write_tokens": 30, "cache_write_tokens_details": {"ttl_12h_tokens": 20}}
    usage = {"input_tokens": 100, "input_tokens_details": details, "output_tokens": 5}
    with one_trial(Raw(json.dumps({"usage": usage}).encode()), "responses") as trial:
        trial.ask()
    assert only_charge(trial).tokens == Usage(input=70, output=5, cache_write=10, cache_write_1h=20)


def test_fault_4_stream_counts_are_cumulative():
    def delta(output, stop):
        usage = {"output_tokens": output, "input_tokens": None}
        return {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage}

    start = {"type": "message_start", "message": {"usage": {"input_tokens": 9, "output_tokens": 1}}}
    with one_trial(
        sse(start, delta(20, None), delta(30, "end_turn"), {"type": "message_stop"})
    ) as t:
        t.ask(stream=True)
    assert only_charge(t).tokens == Usage(input=9, output=30)


def test_fault_5_every_request_on_the_wire_is_billed_at_its_own_model():
    with one_trial(Turn("Hi", usage=USAGE)) as trial:
        trial.ask("The main agent")
        trial.ask("A subagent", model="small")
    assert trial.rig.campaign_budget.spent_usd == pytest.approx(COST + COST / 3)


@every_protocol
@streamed_or_not
def test_fault_6_a_reply_is_read_to_its_end_after_the_agent_has_died(protocol, stream):
    release, reached = threading.Event(), threading.Event()
    with one_trial(Hold(Turn("x" * 500_000, usage=USAGE), release, reached), protocol) as trial:
        connection = trial.send(stream=stream)
        assert reached.wait(PATIENCE)
        connection.close()
        threading.Timer(0.05, release.set).start()
    assert only_charge(trial)[:2] == pytest.approx((COST, COST))


def test_a_client_that_stops_reading_cannot_keep_its_trial_open():
    release, reached = threading.Event(), threading.Event()
    with one_trial(Hold(Turn("x" * 4_000_000, usage=USAGE), release, reached)) as trial:
        connection = trial.send(stream=True)
        assert reached.wait(PATIENCE)
        release.set()
        connection.getresponse().read(1000)
    connection.close()
    assert trial.of("reply")[0].metered


@every_protocol
def test_fault_6_a_cut_stream_has_bounds_and_the_client_sees_the_cut(protocol):
    with one_trial(Cut(Turn("Hello", usage=USAGE)), protocol) as t, pytest.raises(IncompleteRead):
        t.ask(stream=True)
    cost = only_charge(t)
    assert cost.low < COST < cost.high
    assert t.proxy.provider_error
    if protocol == "messages":  # Its first event counts the prompt, so only the output is in doubt.
        assert cost[:2] == pytest.approx((COST - 49 * 15e-6, COST + 950 * 15e-6))


def test_a_cut_body_has_bounds():
    with one_trial(Cut(Turn("Hello", usage=USAGE))) as trial:
        assert trial.ask().status == 502
    assert only_charge(trial)[:2] == (0, unanswered(trial))


def unanswered(trial):
    return charge(trial.of("request")[0], None, trial.rig.plan.prices).high


def test_fault_12_repeats_are_real_requests_with_their_own_ids():
    with one_trial(Turn("Hi")) as trial:
        for _ in range(5):
            trial.ask()
    served = [each.id for each in trial.rig.model.served]
    assert [reply.response_id for reply in trial.of("reply")] == served
    assert len(set(served)) == 5


@pytest.mark.parametrize("status", [400, 408, 429, 500, 502, 503, 504, 529])
def test_a_rejected_request_costs_nothing(status):
    with one_trial([Fail(status, headers={"retry-after": "0"}), Turn("Hi")]) as trial:
        answer = trial.ask()
        assert (answer.status, only_charge(trial)[:2]) == (status, (0, 0))
        assert answer.headers["retry-after"] == "0"
        assert trial.proxy.provider_error
        trial.ask()
        assert not trial.proxy.provider_error


def test_an_error_inside_a_stream_has_bounds():
    start = {"type": "message_start", "message": {"usage": {"input_tokens": 9, "output_tokens": 1}}}
    block = {"type": "content_block_start", "index": 0, "content_block": {"type": "text"}}
    with one_trial(
        sse(start, block, {"type": "error", "error": {"message": "Overloaded"}})
    ) as trial:
        assert b"Overloaded" in trial.ask(stream=True).body
    assert trial.of("reply")[0].error == "Overloaded"
    assert only_charge(trial)[:2] == pytest.approx((42e-6, 15027e-6))


@every_protocol
@pytest.mark.parametrize("body", [b"{}", b"[]", b"<html>", b'{"usage": {"input_tokens": -1}}'])
def test_a_reply_without_usage_is_never_free(protocol, body):
    with one_trial(Raw(body), protocol) as trial:
        assert trial.ask().body == body
    assert only_charge(trial)[:2] == (0, unanswered(trial))


def test_a_chat_streams_running_count_is_not_final():
    usage = {"prompt_tokens": 9, "completion_tokens": 1}
    with one_trial(sse({"choices": [{"delta": {"content": "a"}}], "usage": usage}), "chat") as t:
        t.ask(stream=True)
    assert only_charge(t).low < only_charge(t).high


def test_long_context_rates_and_compactions_apply_to_each_pass():
    tier = {name: 2 * rate for name, rate in RATES.items()} | {"above": 1000}
    prices = PRICES | {"models": {"large": PRICES["models"]["large"] | {"tiers": [tier]}}}
    last = {"input_tokens": 900, "output_tokens": 10}
    iterations = [
        {"type": "compaction", "input_tokens": 2000, "output_tokens": 100},
        {"type": "message", **last},
    ]
    reply = json.dumps({"usage": last | {"iterations": iterations}}).encode()
    with one_trial(Raw(reply), prices=prices) as trial:
        trial.ask(context_management={"edits": [{"type": "compact_20260112"}]})
    cost = only_charge(trial)
    assert cost.low == cost.high == pytest.approx((900 * 3 + 10 * 15 + 2000 * 6 + 100 * 30) / 1e6)
    assert cost.tokens == Usage(input=2900, output=110)
    assert cost.high <= worst_case(trial.of("request")[0], trial.rig.plan.prices.models["large"])
    assert trial.of("request")[0].passes == 2


def test_counting_tokens_is_free_and_leaves_no_entry():
    with one_trial(Turn("Hi")) as trial:
        answer = trial.ask("x" * 400, path="/v1/messages/count_tokens?beta=true")
    assert json.loads(answer.body) == {"input_tokens": 101}
    assert (trial.entries, trial.rig.campaign_budget.spent_usd) == ([], 0)


@every_protocol
def test_a_stream_is_passed_on_before_it_ends(protocol):
    release = threading.Event()
    with one_trial(Hold(Turn("Hi"), release, after=2), protocol) as trial:
        connection = trial.send(stream=True)
        response = connection.getresponse()
        assert b"data: " in response.read1()
        release.set()
        assert response.read()
        connection.close()
