"""The commands that put a run on the network, and that work for one."""

import logging
import math
import signal
import sys
import time
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

import typer

from evolog import checks
from evolog.api import options as keywords
from evolog.api.summary import printable
from evolog.cli.config import SearchFile
from evolog.cli.searching import Toml
from evolog.engine.decide.desk import LONGEST_LEASE
from evolog.extras import require

logger = logging.getLogger("evolog")

PORT = 8471
LEASE_SECONDS, SHORTEST_LEASE = 30.0, 0.1
ECHO_SECONDS = 1.0
"""A wrapper such as `timeout` passes a signal on that the whole group has had already."""


def serve(
    search: Toml,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free one.")] = PORT,
    certificate: Annotated[Path | None, typer.Option(help="A PEM file, for TLS.")] = None,
    key: Annotated[Path | None, typer.Option(help="Its key, if in a file of its own.")] = None,
) -> None:
    """Hold a run, and hand out its trials over HTTP. The token is EVOLOG_TOKEN, or else random."""
    require("serve", "starlette", "uvicorn")
    from evolog.api.blocking import block_on
    from evolog.service import listening, server, tokens

    _end_on_signals()
    token, file = tokens.take(), SearchFile(search)
    options = keywords.checked({**file.run_keywords(), **file.search_keywords()})
    has_page = find_spec("vl_convert") is not None

    def page() -> Any:
        from evolog.dashboard.server import unguarded

        own = [type(options["strategy"])] if "strategy" in options else []
        return unguarded(options["log"], own)  # the server has checked the host and the token

    def announce(url: str, with_token: str) -> None:
        source = tokens.VARIABLE if token else tokens.file_of(file.log)
        shown = "The dashboard is at" if has_page else "With the 'plots' extra, its dashboard is at"
        print(printable(f"Serving {file.log} at {url}, with the token in {source}."))
        print(printable(f"{shown} {with_token} (Ctrl-C stops it)"), flush=True)

    address = listening.Address(host, port, certificate, key)
    make_page = page if has_page else None
    with suppress(KeyboardInterrupt):
        block_on(lambda _: server.serve(options, address, token, announce, make_page))


def worker(
    search: Toml,
    url: Annotated[str, typer.Option(help="The server's, with its token in EVOLOG_TOKEN.")],
    concurrency: Annotated[
        str | None, typer.Option(metavar="N", help='A number or "auto", in place of the file\'s.')
    ] = None,
    lease: Annotated[
        float, typer.Option(help="The seconds of silence after which its trials go to others.")
    ] = LEASE_SECONDS,
    adopt: Annotated[
        bool, typer.Option("--adopt", help="Make this objective the run's, as after an edit.")
    ] = False,
) -> None:
    """Evaluate trials for a served run, until its search is over."""
    from evolog.api.blocking import block_on, evaluator_for
    from evolog.evaluators.local import Launch, OnThread
    from evolog.service import tokens
    from evolog.service.client import Client
    from evolog.service.worker.setup import Setup
    from evolog.service.worker.work import work

    _end_on_signals()
    client, file = Client(url, tokens.take()), SearchFile(search)
    if "token=" in url:
        logger.warning("Others can see a token in a command line. Use %s.", tokens.VARIABLE)
    checks.number("--lease", lease, SHORTEST_LEASE, LONGEST_LEASE)
    given = {**file.search_keywords(), **file.problem_keywords()}
    if concurrency is not None:
        given["concurrency"] = int(concurrency) if concurrency.isdecimal() else concurrency
    options = keywords.checked({name: x for name, x in given.items() if name in Setup._fields})

    def main(on_caller: Launch) -> Any:
        if "evaluator" in options:
            options["evaluator"] = evaluator_for(objective, options["evaluator"], on_caller)
        setup = Setup(objective, **options, in_place=OnThread(on_caller), lease=lease, adopts=adopt)
        return work(client, setup)

    try:
        keywords.check_objective(objective := file.objective(), options["space"])
        told = block_on(main)
    except KeyboardInterrupt:
        print("Interrupted. The unfinished trials go to other workers.", file=sys.stderr)
        raise typer.Exit(130) from None
    counts = ", ".join(f"{count:,} {status}" for status, count in told.most_common())
    print(f"The search is over. This worker's trials: {counts or 'none'}.")


def _end_on_signals() -> None:
    """Take SIGTERM for Ctrl-C, and don't let the echo of either cut the leaving short."""
    last = -math.inf

    def interrupt(*_: object) -> None:
        nonlocal last
        if time.monotonic() > last + ECHO_SECONDS:
            last = time.monotonic()
            raise KeyboardInterrupt

    signal.signal(signal.SIGTERM, interrupt)
    if signal.getsignal(signal.SIGINT) is not signal.SIG_IGN:
        signal.signal(signal.SIGINT, interrupt)
