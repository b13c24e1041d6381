"""A plan's front matter: every value that a machine acts on.

Digests may be absent in a draft. `plan pin` fills them in and `plan check` requires them.
"""

from typing import Annotated, Literal

from pydantic import Field

from citizen_bot.core.model import Commit, Count, Digest, Model, Name, Share, Text
from citizen_bot.core.prices import PriceTable
from citizen_bot.judging.model import Judge
from citizen_bot.plan.agent_names import AgentName
from citizen_bot.plan.rule_names import RuleName
from citizen_bot.providers.model import ModelSpec
from citizen_bot.qualification.model import Selector

Role = Literal["control", "baseline", "treatment"]
Kind = Literal["instructions", "skills", "hooks", "settings", "mcp", "plugin", "files"]
# These reach git and pip as arguments, so none can start with a dash or name a file on the host.
GitUrl = Annotated[str, Field(pattern=r"^(https?://|ssh://|git@)[A-Za-z0-9]\S*$")]
Requirement = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]*==[0-9][A-Za-z0-9.+!]*$")]
PythonVersion = Annotated[str, Field(pattern=r"^3\.[0-9]{1,2}$")]

# The standard's power statement.
MARGIN = 0.125
EXPECTED_RATIO = 0.85
REQUIRED_POWER = 0.8
MIN_TRIALS = 5
MIN_TASKS = 8  # The smallest set on which the rule's error rate is measured.

Metric = Literal["cost-of-pass", "tokens", "time"]  # The last two are per attempt.
Spread = Annotated[float, Field(ge=0, le=10)]  # A standard deviation.


class Source(Model):
    """Where pinned files come from: a path, a git commit or a package."""

    path: str | None = None  # In this repository; with `commit` or `package`, inside that.
    only: tuple[Text, ...] = Field(default=(), max_length=100)  # The parts of `path` to keep.
    git: GitUrl | None = None  # The repository that holds `commit`; by default this one.
    commit: Commit | None = None
    package: Requirement | None = None  # From PyPI, as a wheel for Linux.
    python: PythonVersion = "3.11"  # These two choose among a package's wheels.
    arch: Literal["x86_64", "aarch64"] = "x86_64"
    with_dependencies: bool = False  # `plan pin` then lists them all.
    dependencies: tuple[Requirement, ...] = Field(default=(), max_length=500)
    digest: Digest | None = None


class Component(Source):
    kind: Kind
    target: str | None = None  # For `files`: the absolute path in the container.


class Agent(Model):
    name: AgentName
    version: Text
    source: Source | None = None  # Mounted read-only. None if the image already holds the agent.
    command: tuple[str, ...] = ()  # For `command`.
    env: dict[str, str] = Field(default_factory=dict)  # Literal values, the same in every arm.


class Image(Model):
    name: Text
    digest: Digest | None = None  # A registry's digest, or the ID of an image built locally.


class Arm(Model):
    role: Role
    components: tuple[Name, ...] = Field(default=(), max_length=100)
    levels: dict[Name, bool] = Field(default_factory=dict)  # Of each factor, in a factorial design.


class Exclusion(Model):
    task: Text
    reason: Text


class Reward(Model):
    """Which of a check's rewards decides a pass, and how much of it is needed."""

    key: Text | None = Field(default=None, description="The name to read in reward.json.")
    at_least: float = Field(default=1, description="The lowest reward that is a pass.")


class TaskSet(Model):
    path: Text = Field(
        default=".",
        description="A folder of tasks, in this repository or in `commit`. "
        "For a qualification, its dataset.json.",
    )
    git: GitUrl | None = Field(
        default=None, description="The repository that holds `commit`; by default this one."
    )
    commit: Commit | None = Field(default=None, description="The commit that holds the tasks.")
    include: tuple[Text, ...] = Field(
        default=(), max_length=5000, description="Names or globs of the tasks; by default all."
    )
    digest: Digest | None = None
    exclude: tuple[Exclusion, ...] = ()
    reward: Reward = Reward()
    agent_files: Literal["remove", "keep"] | None = Field(
        default=None,
        description="What to do, in every arm, with agent instructions, skills or settings "
        "inside a task's image or workspace.",
    )


class Seeds(Model):
    schedule: Count
    bootstrap: Count


class Budget(Model):
    campaign_usd: float = Field(gt=0)
    trial_usd: float = Field(gt=0)


class Guardrails(Model):
    """Ceilings, per arm. A run past one is published with its figures and no verdict."""

    max_fallback_rate: Share = 0.05
    max_error_rate: Share = 0.10
    max_cap_rate: Share | None = None
    max_time_ratio: float | None = Field(default=None, gt=0)  # Mean agent time over the control's.


class Limits(Model):
    """For each container. One that is not set here is the task's own, or else a default."""

    timeout_sec: float | None = Field(default=None, gt=0)
    cpus: float | None = Field(default=None, gt=0)
    memory_mb: int | None = Field(default=None, ge=16)
    disk_mb: int | None = Field(default=None, ge=1)
    processes: int = Field(default=1024, ge=8)
    output_mb: int = Field(default=32, ge=1, le=64)


class Assumptions(Model):
    """How tasks and trials vary. A pilot estimates every one of these."""

    pass_rate: Share = 0.7  # Of both arms.
    cost_usd: float | None = Field(default=None, gt=0)  # Mean cost of a control attempt.
    task_cost_sd: Spread = 0.6  # Of log cost, between tasks.
    effect_cost_sd: Spread = 0.15  # Of the treatment's effect on log cost, between tasks.
    trial_cost_sd: Spread = 0.3  # Of log cost, between trials of a task.
    task_pass_sd: Spread = 1.5  # Of the log odds of passing, between tasks.
    effect_pass_sd: Spread = 0.5  # Of the treatment's effect on those log odds, between tasks.


class Power(Assumptions):
    """What the sample size assumes."""

    ratio: float = Field(default=EXPECTED_RATIO, gt=0, lt=1)
    reason: Text | None = None  # Why the plan departs from the standard's power statement.


class Threshold(Model):
    """A registered rate or count, with its bound."""

    arm: Name
    metric: Literal["pass-rate", "passes", "error-rate", "errors", "firing-rate", "firings"]
    mechanism: Name | None = None  # Whose firings are counted.
    at_least: float | None = Field(default=None, ge=0)
    at_most: float | None = Field(default=None, ge=0)

    @property
    def is_rate(self) -> bool:
        return self.metric.endswith("-rate")


class Comparison(Model):
    """A further confirmatory test: of two arms, or of a factor's main effect."""

    name: Name
    treatment: Name | None = None
    control: Name | None = None
    factor: Name | None = None
    tasks: Literal["all", "long"] = "all"
    metric: Metric = "cost-of-pass"


class Sequential(Model):
    # Tasks finished at each look; the last is all.
    looks: tuple[int, ...] = Field(min_length=2, max_length=25)
    spending: Literal["delayed", "quadratic", "obrien-fleming", "pocock"] = "delayed"
    futility: float = Field(default=0.08, ge=0, le=0.5)  # Stop below this chance of support.
    harm: bool = True  # Stop once the intervals rule the hypothesis out.


class Mechanism(Model):
    """How to tell from a transcript that a mechanism fired."""

    where: Literal["tool-name", "tool-input", "prompt", "output"]
    contains: Text


class Plan(Model):
    format: Literal[1]
    rule: RuleName
    margin: float = Field(default=MARGIN, gt=0, lt=1)
    stop_condition: bool = False  # No saving is claimed unless the long tasks show one too.
    agent: Agent
    model: ModelSpec
    image: Image  # For tasks with no image of their own.
    components: dict[Name, Component] = Field(default_factory=dict, max_length=100)
    arms: dict[Name, Arm] = Field(min_length=1, max_length=32)
    no_baseline: Text | None = None  # Why there is no baseline arm.
    tasks: TaskSet
    trials: int = Field(ge=1, le=1000)
    seeds: Seeds
    concurrency: int = Field(default=2, ge=1, le=256)
    budget: Budget
    guardrails: Guardrails = Guardrails()
    limits: Limits = Limits()
    isolate_cache: bool = True  # Put a per-trial marker ahead of the treatment's text.
    prices: PriceTable | None = None
    power: Power | None = None
    threshold: Threshold | None = None
    factors: tuple[Name, ...] = ()
    comparisons: tuple[Comparison, ...] = ()
    sequential: Sequential | None = None
    mechanisms: dict[Name, Mechanism] = Field(default_factory=dict)
    judge: Judge | None = None
    selector: Selector | None = None
    not_claimed: tuple[Text, ...] = ()  # The author's additions to "What we do not claim".

    def arms_with(self, role: Role) -> list[str]:
        return [name for name, arm in self.arms.items() if arm.role == role]
