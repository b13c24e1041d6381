"""Valid bundles, assembled from made-up records."""

from citizen_bot.run.assemble import assemble
from tests.support.runs import MadeUpRun, effect


def build_bundle(
    root, *, ratio=0.6, pass_rates=(0.8, 0.8), attempt=None, attempts=None, stop=None, **options
):
    """Makes `root` a git repository with a plan, its run and its bundle, and returns the bundle.

    By default: 30 tasks, 5 trials, arms `bare` and `candidate`, and the verdict "supported".
    `ratio` is the treatment's share of the control's cost; `pass_rates` are control and treatment.
    `attempt(slot)` gives a `runs.Attempt` in their place. `attempts` ends the run after that many,
    for the reason `stop`. `options` are `shards`, `exploratory`, and those of `write_experiment`.
    """
    run = MadeUpRun(root, **{"tasks": 30} | options)
    run_dirs = run.write(attempt or effect(run.plan, ratio, pass_rates), attempts, stop)
    return assemble(run_dirs, run.root / "bundles")
