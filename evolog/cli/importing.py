"""The command that brings results from elsewhere into a run."""

from pathlib import Path
from typing import Annotated

import typer

from evolog.api.summary import printable
from evolog.cli.config import SearchFile, is_toml, log_of
from evolog.errors import UsageError

SOURCE_HELP = "A .csv, .jsonl or .parquet file, or the path or URL of an Optuna storage."


def import_(
    search: Annotated[Path, typer.Argument(help="The search's TOML file, or the run's file.")],
    source: Annotated[str, typer.Argument(help=SOURCE_HELP)],
    value: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="The column of results. Repeat it for each goal."),
    ] = None,
    study: Annotated[str | None, typer.Option(help="The name of an Optuna study.")] = None,
    encoding: Annotated[
        str | None, typer.Option(help="The file's, such as cp1252, if it is not Unicode.")
    ] = None,
    decimal: Annotated[
        str | None, typer.Option(help="The decimal mark, . or , if the numbers don't show it.")
    ] = None,
) -> None:
    """Import finished trials: all of them or none, and each once."""
    from evolog.tables.loading import Reading, bring

    if is_toml(Path(source)):
        raise UsageError(f"The search comes first: evolog import {source} {search}")
    problem = SearchFile(search).import_keywords() if is_toml(search) else {"log": log_of(search)}
    receipt = bring(source, Reading(value, study, encoding, decimal), **problem)
    known = f" It had {receipt.known:,} of the rows already." * bool(receipt.known)
    renamed = {goal: column for goal, column in receipt.columns.items() if goal != column}
    columns = (f" The goal {goal!r} is the column {column!r}." for goal, column in renamed.items())
    count = f"{receipt.added:,} trial{'s' * (receipt.added != 1)}"
    print(printable(f"Imported {count} into {problem['log']}.{known}{''.join(columns)}"))
