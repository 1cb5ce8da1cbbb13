"""Holding a run and serving it, until interrupted."""

import asyncio
import logging
import socket
from collections.abc import Callable
from contextlib import AsyncExitStack
from pathlib import Path

from starlette.types import ASGIApp

from evolog.api.options import Checked
from evolog.api.progress import showing_progress
from evolog.api.session import Session, opened
from evolog.engine.decide.commands import Offer
from evolog.engine.state import steering
from evolog.engine.state.events import Stopped
from evolog.engine.storage import folders
from evolog.service import listening, tokens
from evolog.service.application import application
from evolog.service.listening import Address
from evolog.threads import on_thread

logger = logging.getLogger("evolog")

LOOK_SECONDS = 0.25


async def serve(
    options: Checked,
    address: Address,
    token: str | None,
    announce: Callable[[str, str], None],
    page: Callable[[], ASGIApp] | None = None,
) -> None:
    """Serve until cancelled. `announce` gets the URL, and the page's, once those take requests."""
    async with AsyncExitStack() as stack:
        listener = stack.enter_context(listening.listen(address))
        session = await stack.enter_async_context(opened(options, is_alone=True))
        root = await _offer(session, options)
        token = token or tokens.kept(options["log"])
        app = application(session, root, token, _hosts(address, listener), page)
        server = listening.server(app, address)
        serving = asyncio.create_task(server.serve([listener]))
        try:
            announce(listening.url(address, listener), listening.url(address, listener, token))
            if options.get("progress"):
                state, committer = session.history.run_state, session.dispatcher.committer
                await stack.enter_async_context(showing_progress(state, committer, True))
            await _watch(session, serving)
        finally:
            server.should_exit = True
            await serving


async def _offer(session: Session, options: Checked) -> Path:
    """Begin the served search, and return the folder for its trials."""
    planned = session.planned(options | {"concurrency": None})  # each worker has its own
    root = await on_thread(folders.settle, session.history.run_state, planned.folders)
    plan = await session.plan(options)
    terms = Offer(plan=plan, planned=planned, pruner=options.get("pruner"))
    await session.dispatcher.send(terms)
    return root


async def _watch(session: Session, serving: asyncio.Task[None]) -> None:
    """Say when the search ends, and raise if the log fails."""
    state = session.history.run_state
    budget = steering.budget(state)
    said = None if budget is not None and state.finished() >= budget else state.latest(Stopped)
    while not (await asyncio.wait([serving], timeout=LOOK_SECONDS))[0]:
        session.dispatcher.committer.check()
        if (stopped := state.latest(Stopped)) and stopped != said:
            said = stopped
            logger.warning(
                "The search has ended (%s). The server stays up, so that it can be taken further "
                "with `evolog adjust` or `evolog resume`.",
                stopped.reason,
            )


def _hosts(address: Address, listener: socket.socket) -> list[str]:
    """The names to answer to. Beyond loopback there is no knowing what others call this machine."""
    if listening.is_loopback(listener):
        return listening.names(address, listener)
    if not address.certificate:
        logger.warning("With no --certificate, the token crosses the network unencrypted.")
    return ["*"]
