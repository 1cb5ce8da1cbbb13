"""The live page's server. It reads a run only when a page asks, and writes only to steer."""

import logging
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
from starlette.concurrency import run_in_threadpool
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Route, Router
from starlette.types import ASGIApp

from evolog.api.summary import printable
from evolog.dashboard import pages, steering, views
from evolog.dashboard.shelf import Shelf
from evolog.dashboard.watching import Watched
from evolog.engine.strategy import Strategy
from evolog.errors import EvologError
from evolog.service import listening
from evolog.service.guard import STEERING_PATH, TokenGuard

logger = logging.getLogger("evolog")

MAX_BYTES = 4_000_000
HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def unguarded(
    source: Path, strategies: Iterable[type[Strategy]] = (), *, read_only: bool = False
) -> ASGIApp:
    """The pages of a log, or of a folder of logs. It lets anyone in: put it behind the guards."""
    only = None if source.is_dir() else Watched(source, strategies)
    shelf = Shelf(source)

    def run(request: Request) -> Watched:
        return only or shelf.run(request.query_params.get("run", ""))

    def page(request: Request) -> Response:
        if not (name := source.name if only else request.query_params.get("run")):
            return HTMLResponse(pages.folder(source.resolve().name))
        return HTMLResponse(pages.live(name, steers=not read_only, is_listed=not only))

    def view(answer: Callable[[Watched, views.Query], Any], request: Request) -> Any:
        query = msgspec.convert(dict(request.query_params), views.Query, strict=False)
        return answer(run(request), query)

    def steer(body: bytes, request: Request) -> Any:
        if read_only:
            return PlainTextResponse("This dashboard was started with --read-only.", 403)
        return steering.carry_out(run(request), msgspec.json.decode(body, type=steering.Orders))

    async def steered(request: Request) -> Response:
        return await run_in_threadpool(_respond, partial(steer, await request.body()), request)

    gets: dict[str, Callable[[Request], Any]] = {"": page}
    gets |= {answer.__name__: partial(view, answer) for answer in views.VIEWS}
    if not only:
        gets["runs"] = lambda _: shelf.listing()
        gets["comparison"] = lambda request: shelf.comparison(request.query_params.getlist("of"))
    routes = [Route(f"/{path}", partial(_respond, answer)) for path, answer in gets.items()]
    routes.append(Route(STEERING_PATH, steered, methods=["POST"]))
    return Router(routes, redirect_slashes=False, max_body_size=MAX_BYTES)


def guarded(app: ASGIApp, token: str, hosts: list[str]) -> ASGIApp:
    """Without the check of the host, any site could point its own name at this machine."""
    return TrustedHostMiddleware(TokenGuard(app, token), hosts, www_redirect=False)


def serve(
    app: ASGIApp, address: listening.Address, token: str, announce: Callable[[str], None]
) -> None:
    """Serve until interrupted. `announce` gets the page's address once that takes requests."""
    with listening.listen(address) as listener:
        if not listening.is_loopback(listener):
            logger.warning("The token crosses the network unencrypted. An ssh tunnel is safer.")
        server = listening.server(guarded(app, token, listening.names(address, listener)), address)
        announce(listening.url(address, listener, token))
        server.run([listener])


def _respond(answer: Callable[[Request], Any], request: Request) -> Response:
    try:
        result = answer(request)
        if not isinstance(result, Response):
            result = Response(msgspec.json.encode(result), media_type="application/json")
    except (EvologError, msgspec.DecodeError) as error:
        result = PlainTextResponse(printable(str(error)), 400)
    response: Response = result
    for name, value in HEADERS.items():
        response.headers.setdefault(name, value)
    return response
