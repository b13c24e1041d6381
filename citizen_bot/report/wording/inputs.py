"""What a plan pins, where its money went, and how to do it again."""

from collections.abc import Iterator

from citizen_bot.core.prices import TOKEN_CLASSES
from citizen_bot.plan.model import Plan, Reward, TaskSet
from citizen_bot.plan.vendor import ModelSpec
from citizen_bot.report import numbers
from citizen_bot.report.page import Block, Bullets, Table, Text, names, say, section
from citizen_bot.verifier.model import Run

MONEY = "Where the money went"
TOKEN_NAMES = dict(
    zip(
        TOKEN_CLASSES,
        ("Input", "Output", "Cache read", "Cache write", "Long cache write"),
        strict=True,
    )
)


def pinned(plan: Plan, *more: list[Text]) -> Table:
    return Table(["Pinned", "To"], [*_pinned(plan), *more])


def _pinned(plan: Plan) -> Iterator[list[Text]]:
    seeds = plan.seeds
    yield ["Agent", say("`{}` `{}`", plan.agent.name, plan.agent.version)]
    yield ["Model", _model(plan.model)]
    for role, part in (("Judge", plan.judge), ("Selector", plan.selector)):
        if part and part.model:
            yield [f"{role}'s model", _model(part.model)]
    yield ["Image", say("`{}` {}", plan.image.name, _digest(plan.image.digest))]
    yield from _tasks(plan.tasks)
    for name, arm in plan.arms.items():
        yield [
            say("Arm `{}`", name),
            say("{}: {}", arm.role, names(arm.components) or "nothing added"),
        ]
    for name, component in plan.components.items():
        yield [say("Component `{}`", name), say("{} {}", component.kind, _digest(component.digest))]
    yield ["Seeds", f"schedule {seeds.schedule}, bootstrap {seeds.bootstrap}; sampling has none"]
    if prices := plan.prices:
        yield ["Prices", say("read on {} from {}", prices.read_on, names(prices.sources))]


def _tasks(tasks: TaskSet) -> Iterator[list[Text]]:
    yield ["Tasks", say("`{}` {}", tasks.path, _digest(tasks.digest))]
    if tasks.commit:
        repository = say("`{}`", tasks.git) if tasks.git else "this repository"
        yield ["Tasks from", say("{} at `{}`", repository, tasks.commit[:12])]
    if tasks.include:
        yield ["Included", names(tasks.include)]
    by_reason: dict[str, list[str]] = {}
    for exclusion in tasks.exclude:
        by_reason.setdefault(exclusion.reason, []).append(exclusion.task)
    for reason, excluded in by_reason.items():
        yield [say("Excluded: {}", names(excluded)), reason]
    if tasks.reward != Reward():
        yield ["A pass", passing(tasks.reward)]
    if tasks.agent_files:
        handling = {"remove": "removed from every arm", "keep": "kept in every arm"}
        yield ["The tasks' own agent files", handling[tasks.agent_files]]


def passing(reward: Reward) -> Text:
    """Returns what a check must report for its attempt to pass."""
    named = say("the reward `{}`", reward.key) if reward.key else "the reward"
    return say("{} is at least {}", named, numbers.exact(reward.at_least))


def _model(model: ModelSpec) -> Text:
    return say("`{}`, effort `{}`, at `{}`", model.id, model.effort, model.api)


def _digest(digest: str | None) -> Text:
    return say("`{}`", digest[:19]) if digest else "(not pinned)"


def other_addresses(plan: Plan) -> list[str]:
    specs = [plan.model, *(part.model for part in (plan.judge, plan.selector) if part)]
    return [
        f"`{spec.id}` was served from `{spec.api}`, which is not its vendor's own address."
        for spec in specs
        if spec and not spec.is_vendor_api
    ]


def money(run: Run) -> Table:
    places = numbers.usd_places((sum(costs.values()) for costs in run.cost_by_class.values()), 3)
    rows = [
        [
            say("`{}`", arm),
            *(numbers.usd(costs[kind], places) for kind in TOKEN_NAMES),
            numbers.usd(sum(costs.values()), places),
        ]
        for arm, costs in run.cost_by_class.items()
    ]
    return Table(
        ["Arm (intention to treat, as metered)", *TOKEN_NAMES.values(), "Total"], rows, "lrrrrrr"
    )


def reproduction(run: Run) -> list[Block]:
    commands = [
        say("Run the whole schedule again: `{}`", run.commands.rerun),
        say("Derive every figure again, with no model call: `{}`", run.commands.rederive),
    ]
    dates: list[list[Text]] = [] if run.plan.selector else [["Task dates", _ages(run)]]
    return section("Reproducing it", Bullets(commands), pinned(run.plan, *dates))


def _ages(run: Run) -> str:
    """Item 9: the tasks' dates beside the model's training cutoff."""
    dates = sorted({str(task.date) for task in run.task_dates if task.date})
    span = " to ".join(dict.fromkeys(dates[:1] + dates[-1:])) or "none is stated"
    if (cutoff := run.plan.model.training_cutoff) is None:
        return f"{span}; the model's training cutoff is not stated"
    later = sum(bool(task.after_cutoff) for task in run.task_dates)
    return f"{span}; {later} of {len(run.task_dates)} after the training cutoff of {cutoff}"
