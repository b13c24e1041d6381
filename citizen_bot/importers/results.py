"""Reading any mix of result files and folders into one set of columns, with a row an attempt."""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate, chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from citizen_bot.core.errors import InputError
from citizen_bot.core.files import MIB, parse_json, read_text
from citizen_bot.importers import harbor, inspect_log
from citizen_bot.importers.model import (
    ERRORED,
    OWN_COST,
    Attempt,
    Options,
    Remark,
    Results,
    Setup,
    as_results,
    cost_columns,
)
from citizen_bot.importers.prices import Tokens, cost_bounds
from citizen_bot.importers.table import (
    MAX_ROWS,
    Aliases,
    MissingColumnsError,
    Table,
    plain_name,
    read_amounts,
    read_json_lines,
    read_table,
    tabulate,
)
from citizen_bot.plan.validation import did_you_mean
from citizen_bot.stats.numeric import Floats

MAX_JSON_BYTES = 128 * MIB
_INSPECT_JSON = re.compile(r"\d{4}-\d\d-\d\dT.*\.json")
_NOT_TEXT = {".xlsx", ".xls", ".ods", ".numbers", ".parquet", ".gz", ".zip"}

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


def read_results(paths: Sequence[str], options: Options) -> Results:
    """Returns the results at `paths`. Raises InputError if they cannot be read.

    Each path is a file or a folder, or ARM=PATH to give all of its attempts that arm.
    """
    groups: dict[str | None, _Found] = {}
    for argument in paths:
        arm, path = _arm_and_path(argument)
        _find(path, groups.setdefault(arm, _Found([], [], [])))
    parts, attempts, remarks = [], [], []
    for arm, found in groups.items():
        parts += [_read_rows(table, arm, options) for table in found.tables]
        runs = [harbor.read_job(job, options.prices is not None) for job in found.jobs]
        runs.append(inspect_log.read_logs(found.logs))
        attempts += _named([attempt for run, _ in runs for attempt in run], arm)
        remarks += [remark for _, of_run in runs for remark in of_run]
    if attempts:
        parts.append(as_results(attempts, options))
    if not any(len(part.columns["task"]) for part in parts):
        raise InputError(f"{', '.join(paths)}: there are no attempts. Give at least one.")
    results = _joined(parts, remarks)
    _refuse_lookalike_arms(results)
    return results


class _Found(NamedTuple):
    tables: list[Reader]
    jobs: list[Path]
    logs: list[Path]


def _refuse_lookalike_arms(results: Results) -> None:
    """A row typed as `Bare` would leave the comparison of `bare` unseen."""
    arms = list(map(str, results.columns["arm"]))
    seen: dict[str, str] = {}
    for arm in dict.fromkeys(arms):
        first = seen.setdefault(unicodedata.normalize("NFKC", arm).casefold().strip(" ."), arm)
        if first.strip() != arm.strip():
            place = results.place(arms.index(arm))
            raise InputError(f"{place}: the arm `{arm}` looks like `{first}`. Spell it one way.")


def _arm_and_path(argument: str) -> tuple[str | None, Path]:
    arm, _, rest = argument.partition("=")
    if arm.strip() and rest and not Path(argument).exists():
        return arm.strip(), Path(rest).expanduser()
    return None, Path(argument)


def _find(path: Path, found: _Found) -> None:
    suffix = path.suffix.lower()
    if not path.exists():
        raise InputError(f"{path}: no such file or folder. Check the path.")
    if path.is_dir():
        _find_in_folder(path, found)
    elif suffix == ".eval":
        found.logs.append(path)
    elif suffix in (".jsonl", ".ndjson"):
        found.tables.append(partial(read_json_lines, path))
    elif suffix == ".json":
        _find_json(path, found)
    elif suffix in _NOT_TEXT:
        raise InputError(f"{path}: this kind of file is not read. Save it as CSV UTF-8.")
    else:
        found.tables.append(partial(read_table, path))


def _find_in_folder(folder: Path, found: _Found) -> None:
    if (folder / "rows.jsonl").is_file():
        return _find(folder / "rows.jsonl", found)
    children = sorted(folder.iterdir())
    jobs = [folder] if harbor.is_job(folder) else list(filter(harbor.is_job, children))
    logs = [c for c in children if c.suffix == ".eval" or _INSPECT_JSON.fullmatch(c.name)]
    if not (jobs or logs):
        raise InputError(
            f"{folder}: not a bundle, a Harbor job or a folder of Inspect logs. "
            "Give one of those, such as bundles/NAME, or name the CSV or JSON Lines files."
        )
    found.jobs.extend(jobs)
    return found.logs.extend(logs)


def _find_json(path: Path, found: _Found) -> None:
    if path.name == "result.json" and harbor.is_job(path.parent):
        return found.jobs.append(path.parent)
    text = read_text(path, MAX_JSON_BYTES).lstrip()
    if text.startswith("["):
        if text.count("{") + text.count("[") > MAX_ROWS:  # Parsed, they would not fit in memory.
            raise InputError(f"{path}: opens over {MAX_ROWS:,} brackets. Save it as JSON Lines.")
        return found.tables.append(partial(tabulate, path, enumerate(parse_json(text, path), 1)))
    if '"eval"' in text[:1000]:
        return found.logs.append(path)
    return found.tables.append(partial(read_json_lines, path))


def _named(attempts: list[Attempt], arm: str | None) -> list[Attempt]:
    if arm is None:
        return attempts
    setups: dict[str, Setup] = {}  # By task, since each suite of an arm may bring its own.
    for attempt in attempts:
        if setups.setdefault(attempt.task, attempt.setup) != attempt.setup:
            raise InputError(
                f"The arm `{arm}` would pool different agents or settings on `{attempt.task}`. "
                f"Leave out `{arm}=` to see them apart."
            )
    return [attempt._replace(setup=Setup(arm, "")) for attempt in attempts]


def _joined(parts: list[Results], remarks: list[Remark]) -> Results:
    starts = [0, *accumulate(len(part.columns["task"]) for part in parts)]
    names = dict.fromkeys(name for part in parts for name in part.columns)
    places = [part.place for part in parts]

    def place(row: int) -> str:
        index = bisect_right(starts, row) - 1
        return places[index](row - starts[index])

    items: dict[tuple[Any, str], list[str]] = {}
    for remark in chain(*(part.remarks for part in parts), remarks):
        items.setdefault((remark.kind, remark.message), []).extend(remark.items)
    merged = [Remark(*key, found) for key, found in items.items() if found]
    return Results({name: _column(parts, name) for name in names}, place, merged)


def _column(parts: list[Results], name: str) -> Floats | list[object]:
    is_numbers = any(isinstance(part.columns.get(name), np.ndarray) for part in parts)
    blank = [np.nan if is_numbers else None]
    pieces: list[Any] = [
        p.columns[name] if name in p.columns else blank * len(p.columns["task"]) for p in parts
    ]
    return np.concatenate(pieces) if is_numbers else list(chain.from_iterable(pieces))


def _read_rows(read: Reader, arm: str | None, options: Options) -> Results:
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
    figures = costs | {name: read_amounts(table, name, signed=True) for name in numbers}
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
    own = {name: read_amounts(table, name) for name in _COSTS if name in table.columns}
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
        return read_amounts(table, name, whole=True) if name in table.columns else none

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
