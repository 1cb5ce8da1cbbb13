"""Reaching a served run. It needs only the standard library, so a worker needs no extra."""

import os
import ssl
from collections.abc import Sequence
from contextlib import suppress
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from typing import TypeVar
from urllib.parse import parse_qs, urlsplit

import msgspec

from evolog.api.messaging import marks, wire
from evolog.api.messaging.transport import Transport
from evolog.engine.state.events import Event
from evolog.engine.storage import codec
from evolog.errors import EvologError, NothingToAsk, UsageError
from evolog.service import bodies, tokens

T = TypeVar("T")

CONNECT_SECONDS, REPLY_SECONDS = 5.0, 60.0
_PASSING = (429, 502, 503, 504)
"""What a server that is shutting down answers, or a proxy in front of one that is away."""
_NOT_TLS = ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE")


class _Row(bodies.Event):
    body: msgspec.Raw


class Client(Transport):
    """Requests over connections that are kept open. It follows no redirect, and uses no proxy.

    Every request must be safe to repeat. The token is the given one, the URL's or `EVOLOG_TOKEN`.
    """

    def __init__(self, url: str, token: str | None = None) -> None:
        try:
            parts = urlsplit(url.strip())
            self._host, self._port = parts.hostname or "", parts.port
            if parts.scheme not in ("http", "https") or not self._host.encode("idna"):
                raise ValueError
            HTTPConnection(self._host).putrequest("GET", parts.path)  # which checks both
        except (ValueError, HTTPException):
            raise UsageError(
                f"{url.partition('?')[0]!r} is not a server's URL, such as http://127.0.0.1:8471."
            ) from None
        self._prefix = parts.path.rstrip("/")
        self.url = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{self._prefix}"
        token = token or parse_qs(parts.query).get("token", [os.environ.get(tokens.VARIABLE)])[0]
        if not token:
            raise UsageError(
                f"{self.url} needs its token. Set {tokens.VARIABLE} to what follows `?token=` in "
                "the address that `evolog serve` printed."
            )
        self._headers = {
            "Authorization": f"Bearer {tokens.checked(token)}",
            "Content-Type": "application/json",
        }
        self._tls = ssl.create_default_context() if parts.scheme == "https" else None
        self._idle: list[HTTPConnection] = []

    def send(self, request: bytes, seconds: float = REPLY_SECONDS) -> bytes:
        return self._fetch("/command", request, seconds)

    def events(self, after: int) -> Sequence[Event]:
        rows = self.call(f"/events?after={after}", None, list[_Row])
        return [codec.decode((x.seq, x.time, x.kind, x.version, bytes(x.body))) for x in rows]

    def close(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop().close()

    def call(self, path: str, body: bodies.Request | None, gives: type[T]) -> T:
        """A route's reply. With no body, it is a GET."""
        request = None if body is None else marks.dumps(msgspec.to_builtins(body))
        return msgspec.json.decode(self._fetch(path, request, REPLY_SECONDS), type=gives)

    def _fetch(self, path: str, request: bytes | None, seconds: float) -> bytes:
        if request and len(request) > bodies.MAX_BYTES:
            raise UsageError(f"The request is over the limit of {bodies.MAX_BYTES:,} bytes.")
        try:
            response, reply = self._exchange(self._prefix + path, request, seconds)
        except ssl.SSLCertVerificationError as error:
            raise UsageError(
                f"The certificate of {self.url} is refused: {error.verify_message}. To trust one "
                "of your own, set SSL_CERT_FILE to its file."
            ) from None
        except (OSError, HTTPException) as error:
            if isinstance(error, ssl.SSLError) and error.reason in _NOT_TLS:
                raise UsageError(f"{self.url} doesn't speak TLS. Try http://.") from None
            raise ConnectionError(f"{self.url} can't be reached ({error})") from None
        run = response.getheader(bodies.RUN_HEADER)
        if run and response.status in (200, 204):
            self._headers.setdefault(bodies.RUN_HEADER, run)
            if response.status == 200:
                return reply
        raise self._error(response, reply)

    def _error(self, response: HTTPResponse, reply: bytes) -> Exception:
        said = f"{self.url} answers {response.status} {response.reason}"
        if response.status in _PASSING:
            return ConnectionError(said)
        if response.status == 401:
            return UsageError(
                f"{self.url} refuses the token. Give it, as {tokens.VARIABLE}, what follows "
                "`?token=` in the address that `evolog serve` printed."
            )
        if not response.getheader(bodies.RUN_HEADER):
            text = reply[:80].decode(errors="replace")
            return UsageError(f"{said} ({text!r}). Give the URL that `evolog serve` printed.")
        if response.status == 204:
            return NothingToAsk("There is no trial just now.")
        try:
            wire.decode_reply(reply)
        except EvologError as error:
            return error
        except ValueError:
            pass
        return EvologError(f"{said}. Check the URL's path, and that both sides are one release.")

    def _exchange(
        self, path: str, request: bytes | None, seconds: float
    ) -> tuple[HTTPResponse, bytes]:
        try:
            connection, is_used = self._idle.pop(), True
        except IndexError:
            connection, is_used = self._connect(min(seconds, CONNECT_SECONDS)), False
        try:
            connection.sock.settimeout(seconds)
            method = "GET" if request is None else "POST"
            connection.request(method, path, request, dict(self._headers))
            response = connection.getresponse()
            reply = response.read()
        except BaseException as error:
            connection.close()
            if is_used and isinstance(error, ConnectionError | ssl.SSLError):  # closed while idle
                return self._exchange(path, request, seconds)
            raise
        if connection.sock:
            self._idle.append(connection)
        return response, reply

    def _connect(self, seconds: float) -> HTTPConnection:
        connection = (
            HTTPSConnection(self._host, self._port or 443, timeout=seconds, context=self._tls)
            if self._tls
            else HTTPConnection(self._host, self._port or 80, timeout=seconds)
        )
        connection.connect()
        return connection
