"""A qualification plan, and a run of it with made-up records. No Docker."""

from datetime import timedelta

from citizen_bot.bundle import record as entry
from citizen_bot.bundle.audit import Audit
from citizen_bot.core.prices import Usage
from citizen_bot.demo.qualification import write_dataset
from citizen_bot.qualification.dataset import dataset_of
from citizen_bot.qualification.model import Material, Observed
from citizen_bot.qualification.pages import first_page
from citizen_bot.qualification.rendering import render, sealed_answer
from citizen_bot.qualification.seals import without_text
from citizen_bot.qualification.settings import settings_of
from citizen_bot.run.assemble import assemble
from tests.support.observations import as_noise, case
from tests.support.plans import DIGEST, write_experiment
from tests.support.runs import Attempt, MadeUpRun

SMALL = {"id": "small-001", "provider": "openai", "api": "https://api.openai.com", "effort": "none"}
SCORING = {"role": "treatment", "components": ["selector"]}
ARMS = {"baseline": {"role": "control"}, "local": {"role": "baseline"}}
ARMS |= {"shadow": SCORING, "select": SCORING}


def front_matter(root, cases=None, selector=None, **changes):
    """Writes the dataset and the selector's file."""
    write_dataset(root / "dataset", cases or list(map(case, range(30))))
    (root / "selector.sh").write_text("cat\n")
    component = {"kind": "files", "path": "selector.sh", "target": "/home/agent/selector"}
    return {
        "rule": "qualification",
        "selector": {"command": ["sh", "/home/agent/selector"], "model": SMALL} | (selector or {}),
        "components": {"selector": component},
        "arms": ARMS,
        "tasks": {"path": "dataset/dataset.json", "digest": DIGEST},
        "trials": 1,
        "power": None,
        "no_baseline": None,
        **changes,
    }


def write_plan(root, cases=None, **changes):
    return write_experiment(root, **front_matter(root, cases, **changes))


def saving(slot):
    tokens = 500 if slot.arm == "select" else 1000
    return Attempt(input_tokens=tokens, output_tokens=10, requests=1, answer="1")


class MadeUpQualification(MadeUpRun):
    def __init__(self, root, cases=None, **changes):
        super().__init__(root, **front_matter(root, cases, **changes))
        self.dataset = dataset_of(self.plan, self.root)

    def bundle(self, attempt=saving, attempts=None):
        return assemble(self.write(attempt, attempts), self.root / "bundles")

    def entries(self, slot, attempt):
        labelled = next(each for each in self.dataset.cases if each.task_id == slot.task)
        page = first_page(self.dataset.read(labelled), 1000, 65536)
        scores, is_open = slot.arm in ("shadow", "select"), self.plan.selector.publish_sources
        spans = as_noise(page, labelled.source_class) if scores else []
        shown = render(slot.arm, page, labelled.source_class, spans, settings_of(self.plan))
        observed = Observed(
            spans=spans,
            shown=shown.shown(page),
            answer=sealed_answer(attempt.answer, page.source),
            selection_ms=1000 * scores,
            preprocessing_ms=1000 * scores + 1,
            recovery_calls=0,
            trace=DIGEST,
            material=Material(case=labelled, source=page.source.text) if is_open else None,
        )
        entries = super().entries(slot, attempt)
        at = next(at for at, each in enumerate(entries) if isinstance(each, entry.Exit))
        ended = entries[at].model_copy(update={"seconds": attempt.input_tokens / 100})
        entries[at : at + 1] = [
            *(self._scoring(ended.at, attempt) if scores else ()),
            ended,
            observed,
        ]
        return entries if is_open else [without_text(each, page.source) for each in entries]

    def _scoring(self, at, attempt):
        both = {"number": attempt.requests + 1, "model": SMALL["id"]}
        limits = {"max_prompt_tokens": 200, "max_output_tokens": 20, "effort": None, "context": 1}
        asked = at - timedelta(seconds=1)
        yield entry.Request(
            at=asked, channel="selector", endpoint="/v1/responses", **both, **limits
        )
        usage = Usage(input=100, output=10)
        yield entry.Reply(at=at, status=200, response_id=None, usage=usage, metered=True, **both)

    def _audit(self, shard):
        return Audit(tasks={}, builds=super()._audit(shard).builds)
