"""Holding a run and serving it, until interrupted."""

import asyncio
import ipaddress
import logging
import socket
import ssl
from collections.abc import Callable
from contextlib import AsyncExitStack
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlencode

import uvicorn
from starlette.types import ASGIApp

from evolog.api.options import Checked
from evolog.api.progress import showing_progress
from evolog.api.session import Session, opened
from evolog.engine.decide.commands import Offer
from evolog.engine.state import steering
from evolog.engine.state.events import Stopped
from evolog.engine.storage import folders
from evolog.errors import UsageError
from evolog.service import tokens
from evolog.service.application import application
from evolog.threads import on_thread

logger = logging.getLogger("evolog")

LOOK_SECONDS = 0.25
CLOSING_SECONDS = 3
"""How long the requests under way get to end."""


class Address(NamedTuple):
    """Where to listen, and with a certificate, over TLS. Its file may hold the key too."""

    host: str = "127.0.0.1"
    port: int = 0
    certificate: Path | None = None
    key: Path | None = None


async def serve(
    options: Checked,
    address: Address,
    token: str | None,
    announce: Callable[[str, str], None],
    page: Callable[[], ASGIApp] | None = None,
) -> None:
    """Serve until cancelled. `announce` gets the URL, and the page's, once those take requests."""
    _check_certificate(address)
    async with AsyncExitStack() as stack:
        listener = stack.enter_context(_listen(address))
        session = await stack.enter_async_context(opened(options, is_alone=True))
        root = await _offer(session, options)
        token = token or tokens.kept(options["log"])
        app = application(session, root, token, _hosts(address, listener), page)
        server = _server(app, address)
        serving = asyncio.create_task(server.serve([listener]))
        try:
            url = _url(address, listener)
            announce(url, f"{url}/?{urlencode({'token': token})}")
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


def _server(app: ASGIApp, address: Address) -> uvicorn.Server:
    config = uvicorn.Config(
        app,
        http="h11",  # httptools bounds no header, and drops the body if a client offers HTTP/2
        ws="none",
        lifespan="off",
        log_level="error",
        access_log=False,  # an address may hold the token
        server_header=False,
        date_header=False,
        ssl_certfile=address.certificate and str(address.certificate),
        ssl_keyfile=address.key and str(address.key),
        timeout_graceful_shutdown=CLOSING_SECONDS,
    )
    return uvicorn.Server(config)


def _check_certificate(address: Address) -> None:
    if address.key and not address.certificate:
        raise UsageError("--key goes with --certificate. Give both for TLS.")
    try:
        if address.certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(address.certificate, address.key, password="")
    except OSError as error:
        raise UsageError(
            f"The certificate {address.certificate} or its key can't be used: {error.strerror}. "
            "Give PEM files that belong together, and a key with no password."
        ) from None


def _listen(address: Address) -> socket.socket:
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    try:
        if not address.host.strip():  # as from a variable that isn't set, and would mean all
            raise OSError(0, "the host is empty")
        listener = socket.create_server((address.host, address.port), family=family)
    except (OSError, TypeError, ValueError) as error:
        raise UsageError(
            f"Can't listen on {address.host!r}, port {address.port}: "
            f"{getattr(error, 'strerror', error)}. Give an address of this machine as --host, and "
            "a free --port, or 0 for any."
        ) from None
    # Connections inherit this. Without it, each reply's body waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _hosts(address: Address, listener: socket.socket) -> list[str]:
    """The names to answer to. Beyond loopback there is no knowing what others call this machine."""
    if ipaddress.ip_address(listener.getsockname()[0]).is_loopback:
        return ["localhost", "127.0.0.1", "[::1]", _in_url(address.host)]
    if not address.certificate:
        logger.warning("With no --certificate, the token crosses the network unencrypted.")
    return ["*"]


def _url(address: Address, listener: socket.socket) -> str:
    bound, port = listener.getsockname()[:2]
    host = socket.gethostname() if ipaddress.ip_address(bound).is_unspecified else address.host
    return f"{'https' if address.certificate else 'http'}://{_in_url(host)}:{port}"


def _in_url(host: str) -> str:
    return f"[{host}]" if ":" in host else host.lower()
