"""What every adapter and provider must do. A new one is tested as soon as it is listed."""

import ast
import json

import pytest

from citizen_bot.agents.registry import adapter_for
from citizen_bot.demo.scripted_model import ScriptedModel, Turn
from citizen_bot.drafting.draft import draft_plan
from citizen_bot.gateway.budget import CampaignBudget
from citizen_bot.gateway.keys import Route
from citizen_bot.gateway.proxy import connection_to
from citizen_bot.gateway.server import Gateway
from citizen_bot.github import scaffold
from citizen_bot.github.scaffold import workflows
from citizen_bot.plan.agent_names import AGENT_NAMES
from citizen_bot.plan.document import parse_draft, parse_plan
from citizen_bot.providers.provider import TextPrompt
from citizen_bot.providers.registry import PROVIDERS
from tests.support.gateway import KEY, gateway_plan
from tests.support.places import ROOT


@pytest.mark.parametrize("name", AGENT_NAMES)
def test_an_agents_draft_passes_its_own_checks(name):
    adapter, plan = adapter_for(name), parse_plan(draft_plan(agent=name).encode(), "p.md").plan
    assert adapter.name == plan.agent.name == name
    assert list(adapter.plan_faults(plan.agent)) == []
    assert PROVIDERS[plan.model.provider] in adapter.providers()
    assert plan.components["candidate"].kind in adapter.kinds


@pytest.mark.parametrize(("key", "names"), [("name", AGENT_NAMES), ("provider", list(PROVIDERS))])
def test_a_mistyped_name_is_answered_from_the_registry(key, names):
    for name in names:
        text = draft_plan().replace(f"  {key}: {names[0]}", f"  {key}: {name}x")
        [finding] = parse_draft(text.encode(), "p.md").findings
        assert finding.fix == f"Did you mean `{name}`?"


@pytest.mark.parametrize("provider", PROVIDERS.values(), ids=PROVIDERS)
def test_a_providers_own_request_is_forwarded_with_its_key_and_metered(provider):
    path, headers, body = provider.one_off_request(TextPrompt("large", "low", "Be brief.", "Hi", 9))
    entries = []
    with ScriptedModel(lambda _: Turn("Hello.")) as model:
        routes = {"judge": Route(provider.name, model.url, KEY)}
        with (
            Gateway(gateway_plan(), routes, CampaignBudget(1)) as gateway,
            gateway.trial(entries.append, None) as proxy,
        ):
            connection = connection_to(proxy, "judge")
            connection.request("POST", path, json.dumps(body), headers)
            assert connection.getresponse().status == 200
            connection.close()
    [served] = model.served
    sent = served.conversation.headers.items()
    assert {name: value for name, value in sent if KEY in value} == provider.auth_headers(KEY)
    request, reply = (entry for entry in entries if entry.type in ("request", "reply"))
    assert (request.effort, request.max_output_tokens) == ("low", 9)
    assert (reply.metered, reply.usage) == (True, served.usage)


@pytest.mark.parametrize("provider", PROVIDERS.values(), ids=PROVIDERS)
def test_a_provider_is_complete(provider):
    assert "model" not in provider.probe.body
    assert {provider.probe.path, *provider.free_endpoints} <= provider.endpoints.keys()
    passed = {name for other in PROVIDERS.values() for name in other.client_headers}
    assert passed.isdisjoint(name.lower() for name in provider.auth_headers(KEY))
    campaign = workflows("./")[".github/workflows/citizen-bot-campaign.yml"]
    assert f"secrets.{provider.key_variable} " in campaign


def test_the_workflow_passes_a_new_providers_key(monkeypatch):
    path = ".github/workflows/citizen-bot-campaign.yml"
    before = workflows("./")[path]
    monkeypatch.setattr(scaffold, "_KEYS", [*scaffold._KEYS, "NEW_KEY"])
    judge = "          CITIZEN_BOT_JUDGE_API_KEY:"
    new = "          NEW_KEY: ${{ secrets.NEW_KEY }}\n"
    assert workflows("./")[path] == before.replace(judge, new + judge) != before


def test_no_other_module_names_an_agent_or_a_provider():
    names = {*AGENT_NAMES, *PROVIDERS} - {"command"}  # That one is also an ordinary word.
    package = ROOT / "citizen_bot"
    naming = {
        file.relative_to(package).as_posix()
        for file in package.rglob("*.py")
        if file.relative_to(package).parts[0] not in ("agents", "providers")
        for node in ast.walk(ast.parse(file.read_bytes()))
        if isinstance(node, ast.Constant) and node.value in names
    }
    assert naming == {"plan/agent_names.py"}
