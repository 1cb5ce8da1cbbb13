"""The commands that turn a run into a table, a chart or a page.

Each imports what it needs when it runs, so that the other commands start fast.
"""

import inspect
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from evolog.api import past
from evolog.api.options import as_path
from evolog.api.summary import printable
from evolog.cli.config import log_of, own_strategies
from evolog.cli.loading import load
from evolog.cli.reading import Log, Upto
from evolog.errors import UsageError
from evolog.extras import require

PORT = 8470
CHART_HELP = (
    "progress, population, posterior, landscape, slices, parallel, importance, pareto, curves, "
    "schedules or timeline."
)


def export(
    log: Log,
    file: Annotated[Path, typer.Argument(help="A .csv, .jsonl or .parquet file.")],
    upto: Upto = None,
) -> None:
    """Write a table with a row for each trial."""
    from evolog import tables

    tables.export(past.replay(log_of(log), upto), file)
    _wrote(file)


def plot(
    log: Log,
    chart: Annotated[str, typer.Argument(help=CHART_HELP)],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="A .png, .svg, .pdf, .html or .gif. [CHART.png]"),
    ] = None,
    param: Annotated[
        list[str] | None, typer.Option(help="A parameter to draw. Repeat it for more.")
    ] = None,
    compare: Annotated[
        list[Path] | None, typer.Option(help="For progress: another run. Repeat it for more.")
    ] = None,
    function: Annotated[
        str | None, typer.Option(help="For an animation: the objective to draw, as file.py:name.")
    ] = None,
    frames: Annotated[int | None, typer.Option(min=1, help="For an animation: at most.")] = None,
    log_scale: Annotated[
        bool | None, typer.Option("--log/--linear", help="The scale for scores.")
    ] = None,
    upto: Upto = None,
) -> None:
    """Draw a chart."""
    from evolog import plots

    draw = plots.named(chart)
    takes = inspect.signature(draw).parameters
    given = {"param": param, "function": function, "frames": frames, "log": log_scale}
    options: dict[str, Any] = {name: x for name, x in given.items() if x is not None}
    if param and ("params" in takes or len(param) > 1):
        options["params"] = options.pop("param")
    elif param:
        options["param"] = param[0]
    for name in [*(options.keys() - takes), *["compare"] * bool(compare and chart != "progress")]:
        flag = {"params": "more than one --param", "log": "--log or --linear"}.get(name)
        raise UsageError(f"The {chart} chart doesn't take {flag or f'--{name}'}. Leave it out.")
    if function:
        options["function"] = load(function, Path.cwd())
    if "strategies" in takes:
        options["strategies"] = own_strategies(log)
    history = past.replay(log_of(log), upto)
    others = {str(other): past.replay(log_of(other)) for other in compare or ()}
    output = output or Path(f"{chart}.png")
    draw({str(log): history, **others} if others else history, **options).save(output)
    _wrote(output)


def report(
    log: Log,
    output: Annotated[Path, typer.Option("--output", "-o", help="The page.")] = Path("report.html"),
    upto: Upto = None,
) -> None:
    """Write the charts and the trials as one self-contained page."""
    require("plots", "vl_convert")
    from evolog.dashboard.report import write

    write(past.replay(log_of(log), upto), output, log_of(log).name, own_strategies(log))
    _wrote(output)


def dashboard(
    run: Annotated[
        Path,
        typer.Argument(help="The run's file, the TOML file of its search, or a folder of runs."),
    ],
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free one.")] = PORT,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    read_only: Annotated[bool, typer.Option("--read-only", help="Allow no steering.")] = False,
) -> None:
    """Serve a page that follows a run and steers it. The token is EVOLOG_TOKEN, or else random."""
    require("plots", "starlette", "uvicorn", "vl_convert")
    from evolog.dashboard import server
    from evolog.service import tokens
    from evolog.service.listening import Address

    def announce(address: str) -> None:
        print(printable(f"The dashboard is at {address} (Ctrl-C stops it)"), flush=True)

    token = tokens.take() or tokens.new()
    app = server.unguarded(as_path(log_of(run)), own_strategies(run), read_only=read_only)
    with suppress(KeyboardInterrupt):
        server.serve(app, Address(host, port), token, announce)


def _wrote(file: Path) -> None:
    print(printable(f"Wrote {file}."))
