"""The arguments and options that several commands take."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from citizen_bot.core.errors import InputError

if TYPE_CHECKING:
    from citizen_bot.importers.model import Results

PlanPath = Annotated[Path, typer.Argument(metavar="PLAN", help="A plan's Markdown file.")]
BundlePath = Annotated[Path, typer.Argument(metavar="BUNDLE", help="A bundle's folder.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]

Control = Annotated[str | None, typer.Option(metavar="ARM", help="The arm to compare against.")]
Treatment = Annotated[str | None, typer.Option(metavar="ARM", help="The arm under test.")]
Columns = Annotated[
    list[str] | None,
    typer.Option(
        "--column",
        metavar="FIELD=NAME",
        help="The column that holds a field, as in passed=resolved. May be repeated.",
    ),
]
Prices = Annotated[
    Path | None,
    typer.Option(
        help="Derive costs from tokens, with a plan's prices or a YAML, JSON or CSV table."
    ),
]
Score = Annotated[
    str | None, typer.Option(metavar="NAME", help="The Harbor reward or Inspect scorer to use.")
]


def start_log(context: typer.Context, wanted: bool) -> None:
    """If `wanted`, logs to standard error until `context.obj`, an ExitStack, closes."""
    if wanted and not context.meta.get("verbose"):  # It may be given twice.
        from citizen_bot.run.log import log_to_stderr

        context.meta["verbose"] = True
        context.obj.enter_context(log_to_stderr(os.environ))


def parse_pairs(option: str, arguments: list[str] | None) -> dict[str, str]:
    """Returns a repeated KEY=VALUE option as a mapping. Raises InputError if a part is blank."""
    found = {}
    for argument in arguments or ():
        key, _, value = (part.strip() for part in argument.partition("="))
        if not (key and value):
            raise InputError(f"{option} {argument}: write two parts with = between them.")
        found[key] = value
    return found


def load_results(
    paths: list[str], columns: list[str] | None, prices: Path | None, **options: Any
) -> "Results":
    """Returns the results made elsewhere that the options name. Raises InputError if unreadable."""
    from citizen_bot.importers.model import Options
    from citizen_bot.importers.prices import read_prices
    from citizen_bot.importers.results import read_results

    table = read_prices(prices) if prices else None
    return read_results(paths, Options(parse_pairs("--column", columns), prices=table, **options))
