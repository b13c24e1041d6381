"""Run folders with made-up records, as a campaign leaves them. Real git, and no Docker."""

import gzip
import random
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from citizen_bot import __version__
from citizen_bot.bundle import record as entry
from citizen_bot.bundle.ancestry import collect
from citizen_bot.bundle.audit import Audit, TaskAudit
from citizen_bot.bundle.manifest import ArmManifest, File, Installed, Manifests, TaskImage
from citizen_bot.bundle.record_reader import record_name
from citizen_bot.bundle.run import CampaignStart, Registration, RunAuthorization, Stop
from citizen_bot.core.files import write_model
from citizen_bot.core.git import git
from citizen_bot.core.hashing import file_digest
from citizen_bot.core.prices import Usage
from citizen_bot.plan.document import read_plan
from citizen_bot.plan.schedule import shard_of
from citizen_bot.rules.schedule import schedule, task_manifest
from tests.support.plans import write_experiment

MERGED_AT = datetime(2027, 1, 1, 9, tzinfo=UTC)
STARTED_AT = MERGED_AT + timedelta(hours=2)


@dataclass(frozen=True)
class Attempt:
    """What happens in one made-up trial."""

    passed: bool = True
    input_tokens: int = 10_000  # Of each request.
    output_tokens: int = 1_000
    requests: int = 2
    ending: str = "completed"
    served: str | None = None  # The plan's model, unless given.
    metered: bool = True  # Of the last reply.
    tool: str = "Bash"
    tool_input: str = '{"command":"ls"}'
    prompt: str = "Write 42 to answer.txt."
    tool_results: tuple[str, ...] = ("answer.txt",)  # Used in turn.
    output: str = "Done.\n"
    answer: str = "Done."
    after_exit: tuple = ()  # Entries for downloads and changed files.
    held_back: tuple = ()


def effect(plan, ratio=0.6, pass_rates=(0.8, 0.8), seed=0):
    """Treatments cost `ratio` of the others. At equal pass rates, all arms pass the same trials."""

    def attempt(slot):
        treated = plan.arms[slot.arm].role == "treatment"
        size = random.Random(f"{seed} {slot.task}").uniform(0.6, 1.6)
        noise = random.Random(f"{seed} {slot.position}").uniform(0.9, 1.1)
        scale = size * noise * (ratio if treated else 1)
        luck = random.Random(f"{seed} {slot.task} {slot.trial}").random()
        return Attempt(luck < pass_rates[treated], int(10_000 * scale), int(1_000 * scale))

    return attempt


def check_entry(passed, at=STARTED_AT, scope="filesystem"):
    reward = {"reward_file": "reward.txt", "reward": f"{int(passed)}\n"}
    return entry.Check(at=at, scope=scope, code=0, timed_out=False, output="", **reward)


def conversation(attempt, model, at, name):
    """Messages, requests and replies, as the gateway logs them."""
    yield entry.Message(id=1, parent=None, role="user", content=attempt.prompt)
    for number in range(1, attempt.requests + 1):
        asked, said = 2 * number - 1, 2 * number
        if number > 1:
            result = attempt.tool_results[number % len(attempt.tool_results)]
            yield entry.Message(id=asked, parent=asked - 1, role="user", content=result)
        yield entry.Request(
            at=at,
            number=number,
            endpoint="/v1/messages",
            model=model,
            effort=None,
            max_prompt_tokens=2 * attempt.input_tokens,
            max_output_tokens=2 * attempt.output_tokens,
            context=asked,
        )
        yield entry.Message(id=said, parent=asked, role="assistant", content=attempt.answer)
        yield entry.Reply(
            at=at,
            number=number,
            status=200,
            model=attempt.served or model,
            response_id=f"msg_{name}_{number}",
            usage=Usage(input=attempt.input_tokens, output=attempt.output_tokens),
            metered=attempt.metered or number < attempt.requests,
            message=said,
            tool_calls=(entry.ToolCall(name=attempt.tool, input=attempt.tool_input),),
        )


def write_record(path, entries):
    """Adds the finish."""
    data = b"".join(each.model_dump_json().encode() + b"\n" for each in entries)
    at = max(each.at for each in entries if hasattr(each, "at"))
    finish = entry.Finish(at=at, entries=len(entries), bytes=len(data))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(data + finish.model_dump_json().encode() + b"\n", 6, mtime=0))
    return path


class MadeUpRun:
    """Writes an experiment under `root` and, unless it is exploratory, commits it."""

    def __init__(self, root, *, shards=1, exploratory=False, record_format=2, **front_matter):
        self.record_format = record_format
        self.root, self.shards, self.exploratory = Path(root), shards, exploratory
        self.document = read_plan(write_experiment(root, **front_matter))
        self.plan = self.document.plan
        self.tasks = task_manifest(self.document, self.root)
        self.task_digests = {task.name: task.digest for task in self.tasks.tasks}
        self.scopes = {task.name: task.check_scope for task in self.tasks.tasks}
        self.slots = schedule(self.plan, self.tasks.names)
        self.shard_of = shard_of(self.plan, self.tasks.names, shards)
        self.manifests = self._manifests()
        self.arm_digests = {name: arm.digest for name, arm in self.manifests.arms.items()}
        self.authorization = self._ticket()
        self.folder = self.root / ".citizen-bot" / "runs" / self.document.name

    def run_dir(self, shard):
        return self.folder / f"shard-{shard}-of-{self.shards}"

    def write(self, attempt, attempts=None, stop=None):
        """`attempt(slot)` gives an Attempt. With `attempts`, the run ends after that many."""
        for slot in self.slots[:attempts]:
            path = self.run_dir(self.shard_of[slot.task]) / record_name(slot.position)
            write_record(path, self.entries(slot, attempt(slot)))
        reason = stop or ("complete" if attempts is None else "interrupted")
        for shard in range(1, self.shards + 1):
            folder = self.run_dir(shard)
            write_model(folder / "run.json", self.authorization)
            write_model(folder / "tasks.json", self.tasks)
            write_model(folder / "manifests.json", self.manifests)
            write_model(folder / "audit.json", self._audit(shard))
            write_model(folder / "stop.json", Stop(shard=shard, at=STARTED_AT, reason=reason))
            (folder / "plan.md").write_bytes(self.document.raw)
        return [self.run_dir(shard) for shard in range(1, self.shards + 1)]

    def entries(self, slot, attempt):
        at = STARTED_AT + timedelta(minutes=slot.position)
        end = at + timedelta(seconds=30)
        where = {"exploratory": self.exploratory, "start": 1, "shard": self.shard_of[slot.task]}
        check = check_entry(attempt.passed, end, self.scopes[slot.task]).model_copy(
            update={"held_back": attempt.held_back}
        )
        report = entry.AgentReport(answer=attempt.answer)
        return [
            entry.Start(
                at=at,
                **slot._asdict(),
                **where,
                plan=self.document.digest,
                format=self.record_format,
            ),
            entry.Launch(
                at=at,
                image=self.plan.image.digest,
                manifest=self.arm_digests[slot.arm],
                task_digest=self.task_digests[slot.task],
                agent_version=self.plan.agent.version,
                command=self.plan.agent.command,
                variables=("HOME",),
            ),
            entry.Running(at=at),
            *conversation(attempt, self.plan.model.id, at, slot.position),
            entry.Output(stream="stdout", text=attempt.output),
            entry.Exit(at=end, ending=attempt.ending, code=0, seconds=30, report=report),
            *attempt.after_exit,
            *([check] if attempt.ending == "completed" else []),
        ]

    def _manifests(self):
        """Each component must be one file."""
        components = self.plan.components
        sources = {
            name: File(path="", kind="file", content=file_digest(self.root / component.path))
            for name, component in components.items()
        }
        arms = {
            name: ArmManifest(
                agent=None,
                components={c: components[c].digest for c in arm.components},
                files=[
                    Installed(**dict(sources[c]) | {"path": f"/home/agent/{c}"}, components=[c])
                    for c in arm.components
                ],
                command=self.plan.agent.command,
                variables=("HOME",),
            )
            for name, arm in self.plan.arms.items()
        }
        image = TaskImage(origin="plan", digest=self.plan.image.digest, workdir="/app")
        return Manifests(
            agent=(),
            sources={name: [file] for name, file in sources.items()},
            arms=arms,
            images=dict.fromkeys(self.tasks.names, image),
        )

    def _audit(self, shard):
        checks = {"reference": check_entry(True), "untouched": check_entry(False)}
        tasks = {
            name: TaskAudit(digest=self.task_digests[name], image=self.plan.image.digest, **checks)
            for name in self.tasks.names
            if self.shard_of[name] == shard
        }
        return Audit(tasks=tasks, builds={arm: (d, d) for arm, d in self.arm_digests.items()})

    def _ticket(self):
        registration = None if self.exploratory else self._register()
        start = CampaignStart(
            number=1,
            kind="exploratory" if self.exploratory else "first",
            at=STARTED_AT,
            plan=self.document.digest,
            commit=registration and git(self.root, "rev-parse", "HEAD"),
            budgets_usd=[self.document.campaign_usd / self.shards] * self.shards,
        )
        return RunAuthorization(
            tool_version=__version__,
            plan_path=self.document.path,
            exploratory=self.exploratory,
            registration=registration,
            starts=[start],
        )

    def _commit(self, message):
        who = {"NAME": "Example", "EMAIL": "example@example.com", "DATE": "2027-01-01T08:00:00Z"}
        env = {f"GIT_{role}_{k}": v for role in ("AUTHOR", "COMMITTER") for k, v in who.items()}
        env["GIT_CONFIG_GLOBAL"] = "/dev/null"
        git(self.root, "commit", "-q", "--allow-empty", "-m", message, env=env)
        return git(self.root, "rev-parse", "HEAD")

    def _register(self):
        git(self.root, "init", "-q", "-b", "main")
        git(self.root, "add", "--", ".", ":!.citizen-bot", ":!bundles")
        plan_commit, run_commit = self._commit("Add the plan"), self._commit("Go on")
        url = "https://github.com/example/project/pull/1"
        base = {"ref": "main", "repo": {"full_name": "example/project"}}
        return Registration(
            repository="example/project",
            base_branch="main",
            pull_request=1,
            url=url,
            merged_at=MERGED_AT,
            plan_commit=plan_commit,
            answer={"number": 1, "html_url": url, "merged_at": MERGED_AT.isoformat(), "base": base},
            objects=collect(self.root, [run_commit], plan_commit, self.document.path),
        )
