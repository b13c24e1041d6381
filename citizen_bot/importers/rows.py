"""Results with one row an attempt: CSV, TSV, JSON Lines or a JSON list."""

from collections.abc import Callable, Sequence

import numpy as np

from citizen_bot.core.errors import InputError
from citizen_bot.importers.amounts import amounts
from citizen_bot.importers.model import ERRORED, OWN_COST, Options, Remark, Results, cost_columns
from citizen_bot.importers.pricing import Tokens, cost_bounds
from citizen_bot.importers.table import Aliases, MissingColumnsError, Table, plain_name
from citizen_bot.plan.schema import did_you_mean
from citizen_bot.stats.arrays import Floats

Reader = Callable[[Sequence[str], Sequence[str], Aliases], Table]

_COSTS = ("cost_usd", "cost_low_usd", "cost_high_usd")
# Each column, and the other names that it goes by.
_BASIC = {
    "task": ("task_id", "task_name"),
    "arm": (),
    "trial": (),
    "passed": ("pass", "success"),
    "error": (),
    "cost_usd": ("total_cost_usd", "cost"),
    "cost_low_usd": (),
    "cost_high_usd": (),
}
_FOR_PRICING = {
    "model": (),
    "input_tokens": (),  # Without cache reads and writes, as Anthropic counts.
    "gross_input_tokens": ("prompt_tokens",),  # With them, as OpenAI and LiteLLM count.
    "output_tokens": ("completion_tokens",),
    "cache_read_tokens": ("cache_read_input_tokens",),
    "cached_tokens": ("cached_input_tokens",),  # OpenAI's name for the reads.
    "cache_write_tokens": ("cache_creation_input_tokens",),
    "cache_write_1h_tokens": ("ephemeral_1h_input_tokens",),  # Those of the writes.
}
_ERROR_WORDS = {"error", "errored", "timeout", "timedout", "crash", "crashed", "cancelled"}


def read_rows(read: Reader, arm: str | None, options: Options) -> Results:
    """With `arm`, every row is of that arm."""
    known = _BASIC | (_FOR_PRICING if options.prices else {})
    further = [name for name in (*options.extra, options.covariate) if name]
    needed = ["task", "passed", "output_tokens" if options.prices else "cost_usd"]
    needed += [*([] if arm else ["arm"]), *(n for n in options.columns if n in known), *further]
    required = list(dict.fromkeys(needed))
    try:
        table = read(required, [name for name in known if name not in required], _aliases(options))
    except MissingColumnsError as error:
        raise InputError(
            f"{error.message} Or name the one to use, as in --column passed=resolved. "
            "For costs from tokens give --prices, and for a file of one arm write ARM=PATH."
        ) from error
    errored = _fail_errored(table, options)
    costs, unpriced = _costs(table, options)
    kept = ["task", "arm", "trial", "passed", *options.extra]
    columns = {name: cells for name, cells in table.columns.items() if name in kept}
    columns |= {"arm": [arm] * len(table.lines)} if arm else {}
    numbers = [options.covariate] if options.covariate else []
    remarks = [
        Remark("errored", ERRORED, [table.place(row) for row in errored]),
        Remark("imported", OWN_COST, [table.place(row) for row in unpriced]),
    ]
    figures = costs | {name: amounts(table, name, signed=True) for name in numbers}
    return Results(columns | figures, Table(table.path, {}, table.lines).place, remarks)


def _aliases(options: Options) -> Aliases:
    ours = _BASIC | _FOR_PRICING
    if unknown := next((name for name in options.columns if name not in ours), None):
        hint = did_you_mean(unknown, ours)
        raise InputError(f"--column: no field is `{unknown}`. {hint}Use one of {', '.join(ours)}.")
    taken = {plain_name(theirs) for theirs in options.columns.values()}
    usual = {
        name: [spelling for spelling in (name, *others) if plain_name(spelling) not in taken]
        for name, others in ours.items()
    }
    # A field whose only name now stands for another field matches no column.
    named = {name: [theirs] for name, theirs in options.columns.items()}
    return {name: spellings or [f"{name} of its own"] for name, spellings in usual.items()} | named


def _fail_errored(table: Table, options: Options) -> list[int]:
    """Marks as failed the rows that hold an error in place of a result, and returns them."""
    passed = table.columns["passed"]
    words = {c for c in set(map(str, passed)) if plain_name(c) in _ERROR_WORDS}
    errored = {row for row, cell in enumerate(passed) if str(cell) in words} if words else set()
    for row, error in enumerate(table.columns.get("error", ())):
        if error and str(error).strip().lower() not in ("", "0", "false", "no", "none", "null"):
            blank = passed[row] is None or not str(passed[row]).strip()
            errored |= {row} if blank or options.fail_errored else set()
    for row in errored:
        passed[row] = False
    return sorted(errored)


def _costs(table: Table, options: Options) -> tuple[dict[str, Floats], list[int]]:
    """The cost columns, and the rows that could not be priced and keep their own cost."""
    own = {name: amounts(table, name) for name in _COSTS if name in table.columns}
    if not options.prices:
        return own, []
    models = table.columns.get("model", [""] * len(table.lines))
    low, high = cost_bounds(options.prices, models, _tokens(table, options), table.place)
    reported = own.get("cost_usd", np.full(len(low), np.nan))
    kept = np.isnan(low) & ~np.isnan(reported)
    bounds = np.where(kept, reported, low), np.where(kept, reported, high)
    return cost_columns(*bounds), np.flatnonzero(kept).tolist()


def _input_includes_cache(table: Table, options: Options) -> bool:
    if "input_tokens" in options.columns:
        return False
    if "gross_input_tokens" in table.columns:
        return True
    if "input_tokens" not in table.columns:
        raise InputError(f"{table.path}: no `input_tokens` or `gross_input_tokens`. Add either.")
    if "cached_tokens" in table.columns:
        raise InputError(
            f"{table.path}: beside cached tokens, `input_tokens` may or may not include them. "
            "If it does, as OpenAI's and Codex's do, add --column gross_input_tokens=input_tokens. "
            "If not, add --column input_tokens=input_tokens."
        )
    return False


def _tokens(table: Table, options: Options) -> Tokens:
    none = np.zeros(len(table.lines))

    def count(name: str) -> Floats:
        return amounts(table, name, whole=True) if name in table.columns else none

    read = count("cache_read_tokens" if "cache_read_tokens" in table.columns else "cached_tokens")
    write, hour = count("cache_write_tokens"), count("cache_write_1h_tokens")
    gross = _input_includes_cache(table, options)
    fresh = count("gross_input_tokens") - read - write if gross else count("input_tokens")
    for wrong, fault in (
        (fresh < 0, "more cached tokens than input. If it excludes them, name it `input_tokens`"),
        (hour > write, "more 1-hour writes than cache writes. Count them in both columns"),
    ):
        if wrong.any():
            raise InputError(f"{table.place(int(wrong.argmax()))}: {fault}.")
    unsplit = np.where(np.isnan(hour), write, 0)
    hour = np.nan_to_num(hour)
    return Tokens(fresh, count("output_tokens"), read, write - hour - unsplit, hour, none, unsplit)
