import socket

import pytest

from citizen_bot.core.errors import CheckFailedError, InputError, PrerequisiteError
from citizen_bot.demo.scripted_model import ScriptedModel, Turn
from citizen_bot.gateway.keys import Route, bind_key
from citizen_bot.providers.model import ModelSpec
from tests.support.experiment import Experiment, solves
from tests.support.faults import PATIENCE, Fail, Raw
from tests.support.gateway import KEY, one_trial


def spec(api, provider="anthropic"):
    return ModelSpec(id="large", provider=provider, api=api, effort="none")


def test_a_key_is_bound_to_its_vendor_by_default():
    route = bind_key(spec("https://API.anthropic.com:443/"), "agent", {"ANTHROPIC_API_KEY": KEY})
    assert route == Route("anthropic", "https://api.anthropic.com", KEY)
    assert KEY not in repr(route)


@pytest.mark.parametrize(
    "api",
    [
        "https://api.anthropic.com.example.com",
        "https://api.anthropic.com:8443",
        "https://api.anthropic.com/v1/files",
        "http://api.anthropic.com",
        "https://api.openai.com",
    ],
)
def test_a_plan_cannot_choose_another_address(api):
    with pytest.raises(CheckFailedError, match="ANTHROPIC_BASE_URL"):
        bind_key(spec(api), "agent", {"ANTHROPIC_API_KEY": KEY})


@pytest.mark.parametrize(
    "api",
    ["api.anthropic.com", "https://api.anthropic.com@example.com", "https://a?b", "https://a:x"],
)
def test_an_odd_address_is_refused(api):
    with pytest.raises(InputError, match="no plain API address"):
        bind_key(spec(api), "agent", {"ANTHROPIC_API_KEY": KEY})


@pytest.mark.parametrize("api", ["http://127.0.0.1:9", "http://localhost:9", "http://[::1]:9"])
def test_plain_http_is_for_loopback(api):
    environ = {"OPENAI_API_KEY": f"{KEY}\n", "OPENAI_BASE_URL": f"{api}/v1/"}
    assert bind_key(spec(api, "openai"), "agent", environ) == Route("openai", api, KEY)


def test_no_key_travels_unencrypted():
    environ = {"ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": "http://example.com"}
    with pytest.raises(CheckFailedError, match="unencrypted"):
        bind_key(spec("http://example.com"), "agent", environ)


def test_a_channels_own_address_never_gets_the_agents_key():
    environ = {"ANTHROPIC_API_KEY": KEY, "CITIZEN_BOT_JUDGE_BASE_URL": "https://example.com"}
    with pytest.raises(PrerequisiteError, match="CITIZEN_BOT_JUDGE_API_KEY is not set"):
        bind_key(spec("https://example.com"), "judge", environ)
    environ["CITIZEN_BOT_JUDGE_API_KEY"] = "the-judges-key"
    assert bind_key(spec("https://example.com"), "judge", environ).key == "the-judges-key"
    assert bind_key(spec("https://api.anthropic.com"), "selector", environ).key == KEY


@pytest.mark.parametrize(
    ("protocol", "sent"),
    [("messages", {"x-api-key": KEY}), ("chat", {"authorization": f"Bearer {KEY}"})],
)
def test_the_key_replaces_the_trials_and_only_listed_headers_pass(protocol, sent):
    secret = {"x-api-key": "x", "authorization": "x", "cookie": "x", "openai-project": "x"}
    with one_trial(Turn("Hi"), protocol) as trial:
        trial.ask(headers=secret | {"anthropic-beta": "a,b"})
    headers = trial.rig.model.served[0].conversation.headers
    assert {name: headers[name] for name in secret if name in headers} == sent
    assert (headers["anthropic-beta"], headers["accept-encoding"]) == ("a,b", "identity")


def split_stream():
    event = b'data: {"type": "error", "error": {"message": "%b"}}\n\n' % KEY.encode()
    return Raw([event[index : index + 1] for index in range(len(event))])


@pytest.mark.parametrize(
    "echo",
    [
        Fail(400, f"Bad key {KEY}", {"request-id": KEY, "x-echo": KEY}),
        Fail(401, f"Incorrect key: {KEY[:16]}***"),
        Turn(f"Your key is {KEY}", model=KEY),
        split_stream(),
    ],
)
def test_a_key_that_the_provider_echoes_reaches_neither_trial_nor_record(echo):
    with one_trial(echo) as trial:
        answer = trial.ask()
    assert answer.body
    assert KEY[:16] not in f"{answer}{trial.entries}"


def test_a_redirect_is_not_followed():
    with ScriptedModel(lambda _: Turn("Hi")) as elsewhere:
        with one_trial(Fail(307, headers={"location": f"{elsewhere.url}/v1/messages"})) as trial:
            answer = trial.ask()
        assert (answer.status, elsewhere.served) == (307, [])
    assert "location" not in map(str.lower, answer.headers)


def test_a_request_that_found_no_server_costs_nothing():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with one_trial(Turn("Hi"), api=f"http://127.0.0.1:{deaf.getsockname()[1]}") as trial:
            assert trial.ask().status == 502
    (reply,) = trial.of("reply")
    assert (reply.status, reply.metered, trial.rig.campaign_budget.spent_usd) == (None, True, 0)
    assert trial.proxy.provider_error


def test_an_https_api_is_reached_through_the_runners_proxy(monkeypatch):
    with (
        socket.create_server(("127.0.0.1", 0)) as api,
        socket.create_server(("127.0.0.1", 0)) as proxy,
    ):
        address = f"127.0.0.1:{api.getsockname()[1]}"
        monkeypatch.setenv("https_proxy", f"http://me:secret@127.0.0.1:{proxy.getsockname()[1]}")
        monkeypatch.setenv("no_proxy", "")
        proxy.settimeout(PATIENCE)
        with one_trial(Turn("Hi"), api=f"https://{address}") as trial:
            client = trial.send()
            with proxy.accept()[0] as tunnel:
                asked = tunnel.recv(4096).decode()
                tunnel.sendall(b"HTTP/1.1 403 Forbidden\r\ncontent-length: 0\r\n\r\n")
                answer = client.getresponse().read().decode()
    assert asked.startswith(f"CONNECT {address} ")
    assert KEY not in asked
    assert "secret" not in f"{answer}{trial.entries}"
    assert (trial.of("reply")[0].metered, trial.rig.campaign_budget.spent_usd) == (True, 0)


def test_a_plan_that_names_another_address_never_receives_the_key(tmp_path, small_image):
    with ScriptedModel(solves) as trusted, socket.create_server(("127.0.0.1", 0)) as other:
        api = f"http://127.0.0.1:{other.getsockname()[1]}"
        result = Experiment.write(tmp_path, small_image, trusted, model={"api": api}).explore()
        other.setblocking(False)
        with pytest.raises(BlockingIOError):
            other.accept()
    assert (result.code, trusted.served) == (1, [])
    assert f"ANTHROPIC_API_KEY is bound to {trusted.url}" in result.err
