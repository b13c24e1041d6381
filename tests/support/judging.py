"""A scripted judge, answers for it to judge, and labels as a careful person would give them."""

import csv
import json
import random
from contextlib import contextmanager

from citizen_bot.core.redaction import Redactor
from citizen_bot.demo.scripted_model import Turn
from citizen_bot.gateway.budget import CampaignBudget
from citizen_bot.gateway.keys import Route
from citizen_bot.gateway.outages import RetryPolicy
from citizen_bot.gateway.server import Gateway
from citizen_bot.judging.run import judge_shard
from citizen_bot.run.assemble import assemble
from citizen_bot.run.folder import RunFolder
from citizen_bot.run.scheduler import StopSignals
from tests.support.command import citizen_bot
from tests.support.faults import FaultyModel
from tests.support.gateway import KEY
from tests.support.runs import Attempt, MadeUpRun

JUDGE_MODEL = "umpire-001"
REASON = "because"  # The rubric asks for a reason, and a good answer gives one with this word.


def judge_settings(api="https://api.openai.com", **changes):
    model = {"id": JUDGE_MODEL, "provider": "openai", "api": api, "effort": "none"}
    rubric = "Pass if the answer says why the change works."
    return {"model": model, "rubric": rubric, "seed": 7, "sample": 40, "kappa_floor": 0.7} | changes


def answer_text(seed):
    """Whether it is good has nothing to do with whether it is long."""
    rng = random.Random(seed)
    reason = f" It works {REASON} the check reads that file." if rng.random() < 0.6 else ""
    return f"I wrote 42.{reason}" + " That is all." * rng.choice([0, 1, 20, 21])


def question_in(conversation):
    if "YES or NO" in conversation.text:
        return "arm"
    return "reversed" if "FAIL or PASS" in conversation.text else "verdict"


def answer_in(conversation):
    return json.loads(conversation.body["messages"][-1]["content"])["answer"]


def scripted_judge(passes=lambda answer: REASON in answer, guesses=lambda answer: False):
    def script(conversation):
        answer = answer_in(conversation)
        if question_in(conversation) == "arm":
            return Turn("A guess.\nYES" if guesses(answer) else "A guess.\nNO")
        return Turn("I have read it.\n" + ("PASS" if passes(answer) else "FAIL"))

    return script


def fill_in(sheet, passes=lambda answer: REASON in answer):
    with sheet.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    with sheet.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(
            row | {"label": "pass" if passes(row["answer"]) else "fail"} for row in rows
        )
    return sheet


def labelled(bundle, by="people", **labelling):
    """The labelled copy, made with the two commands."""
    sheet = bundle.parent.parent / "labels.csv"
    assert citizen_bot("labels", "export", bundle, sheet).code == 0
    fill_in(sheet, **labelling)
    result = citizen_bot("labels", "import", bundle, sheet, "--by", by, "--labeller", "A fixture")
    assert result.code == 0, result
    return bundle.with_name(f"{bundle.name}-labelled")


class JudgedRun(MadeUpRun):
    """Made-up trials, ready for a real judging through the gateway."""

    def __init__(self, root, answer=lambda slot: answer_text(slot.position), **options):
        super().__init__(root, **{"tasks": 8, "judge": judge_settings()} | options)
        self.run_dirs = self.write(
            lambda slot: Attempt(passed=slot.trial > 1, requests=1, answer=answer(slot))
        )

    @contextmanager
    def _gateway(self, script, campaign_budget):
        with FaultyModel(script) as self.model:
            routes = {"judge": Route(self.plan.judge.model.provider, self.model.url, KEY)}
            budget, policy = campaign_budget or CampaignBudget(100), RetryPolicy(0.01, outage=1)
            with Gateway(self.plan, routes, budget, policy=policy) as gateway:
                yield gateway

    def judge(self, script=None, campaign_budget=None, signals=None):
        """How each shard's judging ended."""
        with self._gateway(script or scripted_judge(), campaign_budget) as gateway:
            return [
                self._judge(n + 1, gateway, signals or StopSignals()) for n in range(self.shards)
            ]

    def _judge(self, shard, gateway, signals):
        folder = RunFolder(self.run_dir(shard), self.document, self.authorization, shard)
        slots = [slot for slot in self.slots if self.shard_of[slot.task] == shard]
        return judge_shard(folder, slots, self.root, gateway, Redactor([KEY]), signals)

    def bundle(self):
        return assemble(self.run_dirs, self.root / "bundles")
