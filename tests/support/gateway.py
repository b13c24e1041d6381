"""A gateway in front of a scripted model, and a client for it, with no container."""

import json
from contextlib import contextmanager
from typing import NamedTuple

from citizen_bot.bundle.charge import charge
from citizen_bot.gateway.budget import CampaignBudget
from citizen_bot.gateway.keys import Route
from citizen_bot.gateway.outages import RetryPolicy
from citizen_bot.gateway.proxy import connection_to
from citizen_bot.gateway.server import Gateway
from citizen_bot.plan.model import Plan
from tests.support.faults import FaultyModel

KEY = "the-runners-own-key-0123456789"
RATES = {"input": 3, "output": 15, "cache_read": 0.3, "cache_write": 3.75, "cache_write_1h": 6}
PRICES = {
    "read_on": "2027-01-01",
    "sources": ["https://example.com/prices"],
    "models": {
        "large": {**RATES, "max_output_tokens": 8000},
        "small": {**{name: rate / 3 for name, rate in RATES.items()}, "max_output_tokens": 8000},
    },
}
NO_RETRIES = RetryPolicy(first=0, trial=0)
QUICK_RETRIES = RetryPolicy(first=0.01, longest=0.05)
PATHS = {"messages": "/v1/messages", "chat": "/v1/chat/completions", "responses": "/v1/responses"}


class Answer(NamedTuple):
    status: int
    body: bytes
    headers: dict


def gateway_plan(trial_usd=100, **changes):
    return Plan.model_validate(
        {
            "format": 1,
            "rule": "pilot",
            "agent": {"name": "command", "version": "1", "command": ["true"]},
            "model": {"id": "large", "provider": "anthropic", "api": "unused", "effort": "none"},
            "image": {"name": "unused"},
            "arms": {"bare": {"role": "control"}},
            "tasks": {"path": "tasks"},
            "trials": 1,
            "seeds": {"schedule": 1, "bootstrap": 1},
            "budget": {"campaign_usd": 100, "trial_usd": trial_usd},
            "prices": PRICES,
            **changes,
        }
    )


def request_body(protocol, text="Hello", **fields):
    messages = [{"role": "user", "content": text}]
    if protocol == "responses":
        return {"model": "large", "input": messages, "max_output_tokens": 1000, **fields}
    return {"model": "large", "messages": messages, "max_tokens": 1000, **fields}


class Trial:
    def __init__(self, rig):
        self.rig = rig
        self.entries = []
        self.proxy = None

    def send(self, text="Hello", *, path=None, raw=None, headers=None, method="POST", **fields):
        """The connection, with the request sent and the response still to be read."""
        protocol = self.rig.protocol
        body = raw or json.dumps(request_body(protocol, text, **fields))
        connection = connection_to(self.proxy, "agent")
        connection.request(method, path or PATHS[protocol], body, headers or {})
        return connection

    def ask(self, *args, **kwargs):
        connection = self.send(*args, **kwargs)
        try:
            response = connection.getresponse()
            return Answer(response.status, response.read(), dict(response.headers))
        finally:
            connection.close()

    def of(self, kind):
        return [entry for entry in self.entries if entry.type == kind]

    def charges(self):
        replies = {reply.number: reply for reply in self.of("reply")}
        prices = self.rig.plan.prices
        return [charge(asked, replies.get(asked.number), prices) for asked in self.of("request")]


class Rig(NamedTuple):
    protocol: str
    plan: Plan
    model: FaultyModel
    gateway: Gateway
    campaign_budget: CampaignBudget

    @contextmanager
    def trial(self, marker=None, append=None):
        trial = Trial(self)
        with self.gateway.trial(append or trial.entries.append, marker) as trial.proxy:
            yield trial


@contextmanager
def rig(
    script,
    protocol="messages",
    *,
    campaign_budget=None,
    api=None,
    root=None,
    policy=NO_RETRIES,
    abandon=None,
    **changes,
):
    plan, campaign_budget = gateway_plan(**changes), campaign_budget or CampaignBudget(100)
    with FaultyModel(script) as model:
        route = Route("anthropic" if protocol == "messages" else "openai", api or model.url, KEY)
        with Gateway(plan, {"agent": route}, campaign_budget, root, abandon, policy) as gateway:
            yield Rig(protocol, plan, model, gateway, campaign_budget)


@contextmanager
def one_trial(script, protocol="messages", *, marker=None, **settings):
    """`script` may also be what it would return, or a list of such answers in turn."""
    if not callable(script):
        answers = script if isinstance(script, list) else [script]

        def script(_):
            return answers.pop(0) if len(answers) > 1 else answers[0]

    with rig(script, protocol, **settings) as built, built.trial(marker) as trial:
        yield trial
