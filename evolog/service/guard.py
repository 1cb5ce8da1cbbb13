"""Letting in only those who have the token."""

import hashlib
import hmac

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse, RedirectResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_REFUSAL = {
    "error": "UsageError",
    "message": "The token is missing or wrong. Send the server's as `Authorization: Bearer TOKEN`, "
    "or open the address that it printed.",
}


class TokenGuard:
    """ASGI middleware that wants a bearer header, or for reading `?token=` or its cookie.

    A browser sends a cookie with other sites' requests, and to every port of a host. So the cookie
    is not the token and can't give it away, it allows nothing but reading, and it doesn't count on
    a request that another site made, other than by a link.
    """

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app, self._token = app, token
        self._pass = hmac.new(token.encode(), b"cookie", hashlib.sha256).hexdigest()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        request = HTTPConnection(scope)
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and _is_same(bearer.strip(), self._token):
            return await self._app(scope, receive, send)
        if scope.get("method") in ("GET", "HEAD"):
            if _is_same(request.query_params.get("token", ""), self._token):
                return await self._welcome(request, receive, send)
            if _is_own(request) and _is_same(request.cookies.get(_cookie(scope), ""), self._pass):
                return await self._app(scope, receive, send)
        refusal = JSONResponse(_REFUSAL, 401, {"WWW-Authenticate": "Bearer"})
        return await refusal(scope, receive, send)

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

        if scope["path"] == "/" and "text/html" in request.headers.get("accept", ""):
            query = request.url.remove_query_params("token").query
            app = RedirectResponse(f"./?{query}" if query else "./", 303)
        await app(scope, receive, with_cookie)


def _is_same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode())


def _is_own(request: HTTPConnection) -> bool:
    """Whether a request comes from this server's page, the address bar or a link."""
    site, target = (request.headers.get(f"sec-fetch-{name}") for name in ("site", "dest"))
    return site in (None, "none", "same-origin") or target == "document"


def _cookie(scope: Scope) -> str:
    """A name for each port, also behind a tunnel, so that two runs' pages can be open at once."""
    host = HTTPConnection(scope).headers.get("host", "")
    return f"evolog-{hashlib.sha256(host.encode()).hexdigest()[:8]}"
