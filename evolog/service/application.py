"""A served run as an ASGI application: requests to calls of the routes, and errors to statuses."""

import asyncio
import logging
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
from starlette.datastructures import Headers
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route, Router
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from evolog import errors
from evolog.api.messaging import marks, wire
from evolog.api.session import Session
from evolog.service import bodies, openapi
from evolog.service.guard import TokenGuard
from evolog.service.routes import OPERATIONS, Operation, Routes
from evolog.threads import on_thread

logger = logging.getLogger("evolog")

_STATUSES = {errors.UnknownTrial: 404, errors.ConflictingResult: 409}
_json = partial(Response, media_type="application/json")


def application(
    session: Session,
    folders: Path,
    token: str,
    hosts: list[str],
    page: Callable[[], ASGIApp] | None = None,
) -> ASGIApp:
    """It answers to these names of its host. `page` makes what serves all other paths."""
    served = Routes(session, folders)

    async def answer(operation: Operation, request: Request) -> Response:
        body = await request.body()
        try:
            result = await operation.handler(served, **_arguments(operation, request, body))
            return _json(msgspec.json.encode(result))
        except Exception as error:
            status = _status(error) if session.dispatcher.committer.is_open else 503
            return Response(None, 204) if status == 204 else _json(wire.encode_error(error), status)

    async def command(request: Request) -> Response:
        return _json(await session.respond(await request.body()))

    routes = [
        *(Route(x.path, partial(answer, x), methods=[x.method]) for x in OPERATIONS),
        Route("/command", command, methods=["POST"]),
        Route("/openapi.json", lambda _: JSONResponse(openapi.description())),
    ]
    rest = _Lazy(page) if page else _NO_PAGE
    router = Router(routes, redirect_slashes=False, default=rest, max_body_size=bodies.MAX_BYTES)
    guarded = TokenGuard(_OfRun(router, folders.name), token)
    return TrustedHostMiddleware(guarded, hosts, www_redirect=False)


_NO_PAGE = PlainTextResponse(
    "There is no such route: see /openapi.json. The dashboard needs evolog's 'plots' extra.", 404
)


def _arguments(operation: Operation, request: Request, body: bytes) -> dict[str, Any]:
    texts = request.path_params if operation.method == "POST" else request.query_params
    try:
        given = {
            name: msgspec.convert(texts[name], kind, strict=False)
            for name, kind in operation.takes.items()
            if name in texts and name != "body"
        }
        if "body" in operation.takes:
            data = marks.loads(body.strip() or b"{}")
            given["body"] = msgspec.convert(data, operation.takes["body"])
    except (ValueError, msgspec.ValidationError) as error:
        raise errors.UsageError(
            f"The request is not what {operation.path} takes: {error}. Send JSON as /openapi.json "
            "describes it."
        ) from None
    return given


def _status(error: Exception) -> int:
    if not isinstance(error, errors.EvologError):  # as from a strategy of the user's
        logger.error("%s", "".join(traceback.format_exception(error)).rstrip())
        return 500
    if isinstance(error, errors.NothingToAsk):
        return 410 if error.is_over else 204
    return next((x for kind, x in _STATUSES.items() if isinstance(error, kind)), 422)


class _OfRun:
    """Keeps a client that has outlived its run from giving results to the next at that address."""

    def __init__(self, app: ASGIApp, run: str) -> None:
        self._app, self._run = app, run
        self._header = bodies.RUN_HEADER.lower().encode(), run.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def named(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], self._header]
            await send(message)

        app = self._app
        if Headers(scope=scope).get(bodies.RUN_HEADER, self._run) != self._run:
            error = errors.UsageError("Another run is served at this address now. Start anew.")
            app = _json(wire.encode_error(error), 412)
        with suppress(ClientDisconnect):
            await app(scope, receive, named)


class _Lazy:
    """An application that is made at its first request, so that a run nobody looks at is lean."""

    def __init__(self, make: Callable[[], ASGIApp]) -> None:
        self._make, self._lock = make, asyncio.Lock()
        self._app: ASGIApp | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with self._lock:
            self._app = self._app or await on_thread(self._make)
        await self._app(scope, receive, send)
