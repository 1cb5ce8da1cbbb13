"""Letting in only those who have the token."""

import hashlib
import hmac

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

STEERING_PATH, STEERING_HEADER = "/steer", "Evolog-Key"

_REFUSAL = {
    "error": "UsageError",
    "message": "The token is missing or wrong. Send the server's as `Authorization: Bearer TOKEN`, "
    "or open the address that it printed.",
}
_LOG_IN = """<!DOCTYPE html>
<html lang="en">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>evolog</title>
<form style="max-width: 30em; margin: 15vh auto; padding: 1em; font: 16px/1.5 sans-serif">
<h1>This page needs its token</h1>
<p>Open the address that <code>evolog</code> printed when it started, or paste its token here.</p>
<input name="token" aria-label="Token" autocomplete="off" required autofocus> <button>Open</button>
</form>
"""


class TokenGuard:
    """ASGI middleware that wants a bearer header, or for reading `?token=` or its cookie.

    A browser sends a cookie with other sites' requests, and to every port of a host. So the cookie
    is not the token and can't give it away, it allows nothing but reading, and it doesn't count on
    a request that another site made, other than by a link.

    To steer, the page adds a key. It gets that only in exchange for the token, and keeps it where
    no other site or port can look. Neither the key nor the cookie leads to the other.
    """

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app, self._token = app, token
        self._pass, self._key = (
            hmac.new(token.encode(), use, hashlib.sha256).hexdigest() for use in (b"cookie", b"key")
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        request = HTTPConnection(scope)
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and _is_same(bearer.strip(), self._token):
            return await self._app(scope, receive, send)
        is_reading = scope.get("method") in ("GET", "HEAD")
        if is_reading and _is_same(request.query_params.get("token", ""), self._token):
            return await self._welcome(request, receive, send)
        has_pass = _is_same(request.cookies.get(_cookie(scope), ""), self._pass)
        if has_pass and _is_own(request) and (is_reading or self._is_steering(request)):
            return await self._app(scope, receive, send)
        challenge = {"WWW-Authenticate": "Bearer"}
        if is_reading and _is_opening(request):
            return await HTMLResponse(_LOG_IN, 401, challenge)(scope, receive, send)
        return await JSONResponse(_REFUSAL, 401, challenge)(scope, receive, send)

    def _is_steering(self, request: HTTPConnection) -> bool:
        has_key = _is_same(request.headers.get(STEERING_HEADER, ""), self._key)
        return has_key and request.scope["path"] == STEERING_PATH

    async def _welcome(self, request: HTTPConnection, receive: Receive, send: Send) -> None:
        """Set the cookie, and take the token out of a browser's address bar and history."""
        scope, app = request.scope, self._app
        secure = "; Secure" * (scope["scheme"] == "https")
        cookie = f"{_cookie(scope)}={self._pass}; Path=/; HttpOnly; SameSite=Lax{secure}"

        async def with_cookie(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).append("Set-Cookie", cookie)
                MutableHeaders(scope=message).append("Referrer-Policy", "no-referrer")
            await send(message)

        if _is_opening(request):
            url = request.url.remove_query_params("token").include_query_params(key=self._key)
            app = RedirectResponse(f"./?{url.query}", 303)
        await app(scope, receive, with_cookie)


def _is_same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode())


def _is_opening(request: HTTPConnection) -> bool:
    """Whether a browser asks for the page itself."""
    return request.scope["path"] == "/" and "text/html" in request.headers.get("accept", "")


def _is_own(request: HTTPConnection) -> bool:
    """Whether a request comes from this server's page, the address bar or a link."""
    site, target = (request.headers.get(f"sec-fetch-{name}") for name in ("site", "dest"))
    return site in (None, "none", "same-origin") or target == "document"


def _cookie(scope: Scope) -> str:
    """A name for each port, also behind a tunnel, so that two runs' pages can be open at once."""
    host = HTTPConnection(scope).headers.get("host", "")
    return f"evolog-{hashlib.sha256(host.encode()).hexdigest()[:8]}"
