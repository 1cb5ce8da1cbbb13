"""The live page's server. It only reads the run, and only when a page asks."""

import gc
import os
import socket
import threading
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import msgspec
import uvicorn
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Route

from evolog import plots
from evolog.api.options import as_path
from evolog.api.past import Follower
from evolog.dashboard import content
from evolog.engine.outcome import Status
from evolog.engine.strategy import Strategy
from evolog.errors import EvologError, UsageError
from evolog.plots.axes import axis_names
from evolog.plots.scene import Digest, Scene

LOOPBACK_NAMES = ("localhost", "127.0.0.1", "[::1]")
TRACE_SECONDS = 0.1
"""How long one poll may spend on rebuilding the strategy, which other requests wait for."""
ROWS_PER_PAGE = 25
FRAMES = {"population": 24, "posterior": 1}
"""Few enough to keep up with the slider, which is itself the posterior's animation."""
HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Query(msgspec.Struct):
    """What a request may ask for."""

    seq: int | None = None
    name: str = "progress"
    across: str | None = None
    up: str | None = None
    sort: str = "trial"
    descending: bool = True
    status: Status | None = None
    page: int = 0


class Views:
    """The answers to the page's requests. Call them from one thread at a time."""

    def __init__(self, log: str | os.PathLike[str], strategies: Iterable[type[Strategy]]) -> None:
        self._follower = Follower(log)
        history = self._follower.poll()
        self._last, self._digest = history.seq, Digest(history.run_state, strategies)
        self._scene: Scene | None = None

    def poll(self, _: Query) -> dict[str, Any]:
        """Catch up with the run, and bring the strategy's trace a little further."""
        history = self._follower.poll()
        self._last, self._scene = history.seq, None
        traced = self._digest.trace.extend(self._last, TRACE_SECONDS)
        return {"last": self._last, "traced": traced, "condition": history.state}

    def overview(self, query: Query) -> dict[str, Any]:
        """The head of the page."""
        return content.overview(self._at(query.seq))

    def chart(self, query: Query) -> dict[str, Any]:
        """One chart's specification."""
        scene, options = self._at(query.seq), dict[str, Any]()
        if query.name in FRAMES:
            options["frames"] = FRAMES[query.name]
        if query.name == "landscape" and {query.across, query.up} <= axis_names(scene.space).keys():
            options["params"] = [query.across, query.up]
        return plots.named(query.name)(scene, **options).to_dict()

    def trials(self, query: Query) -> dict[str, Any]:
        """One page of the table."""
        scene = self._at(query.seq)
        table = content.Table(scene)
        ids = [id for id, status in enumerate(scene.statuses) if query.status in (None, status)]
        ranked, blank = table.order(query.sort, ids)
        ids = (ranked[::-1] if query.descending else ranked) + blank
        first = max(min(query.page, (len(ids) - 1) // ROWS_PER_PAGE), 0) * ROWS_PER_PAGE
        rows = [table.row(id) for id in ids[first : first + ROWS_PER_PAGE]]
        return {"columns": table.columns, "rows": rows, "first": first, "total": len(ids)}

    def _at(self, seq: int | None) -> Scene:
        seq = self._last if seq is None else min(max(seq, 1), self._last)
        if self._scene is None or self._scene.seq != seq:
            self._scene = Scene(self._digest, seq, patient=False)
        return self._scene


def application(
    log: str | os.PathLike[str], host: str = "127.0.0.1", strategies: Iterable[type[Strategy]] = ()
) -> Starlette:
    """The dashboard as an ASGI application. It answers to `host` and to loopback's names only."""
    views, lock = Views(log, strategies), threading.Lock()
    page = content.page(as_path(log).name, {})

    def answer(view: Callable[[Query], Any], request: Request) -> Response:
        try:
            query = msgspec.convert(dict(request.query_params), Query, strict=False)
            with lock:
                body = msgspec.json.encode(view(query))
        except (EvologError, msgspec.ValidationError) as error:
            return PlainTextResponse(str(error), 400, HEADERS)
        return Response(body, headers=HEADERS, media_type="application/json")

    routes = [Route("/", lambda _: HTMLResponse(page, headers=HEADERS))]
    for view in (views.poll, views.overview, views.chart, views.trials):
        routes.append(Route(f"/{view.__name__}", partial(answer, view)))
    # Without this, any web page could read the run by pointing its own name at this machine.
    names = [*LOOPBACK_NAMES, _in_url(host)]
    guard = Middleware(TrustedHostMiddleware, allowed_hosts=names, www_redirect=False)
    return Starlette(routes=routes, middleware=[guard])


def serve(
    log: str | os.PathLike[str],
    host: str,
    port: int,
    announce: Callable[[str], None],
    strategies: Iterable[type[Strategy]] = (),
) -> None:
    """Serve until interrupted. `announce` gets the page's address once that takes requests."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise UsageError(
            f"Can't listen on {host}, port {port}: {error.strerror}. Give another --port, or 0 "
            "for any free one."
        ) from None
    with listener:
        config = uvicorn.Config(application(log, host, strategies), log_level="warning")
        gc.freeze()  # the run's events live as long as the server, so don't pause to scan them
        announce(f"http://{_in_url(host)}:{listener.getsockname()[1]}/")
        uvicorn.Server(config).run([listener])


def _in_url(host: str) -> str:
    return f"[{host}]" if ":" in host else host.lower()
