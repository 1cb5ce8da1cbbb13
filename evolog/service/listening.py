"""A socket, its address and its HTTP server, for `evolog serve` and `evolog dashboard` alike."""

import ipaddress
import socket
import ssl
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlencode

import uvicorn
from starlette.types import ASGIApp

from evolog.errors import UsageError

CLOSING_SECONDS = 3
"""How long the requests under way get to end."""


class Address(NamedTuple):
    """Where to listen, and with a certificate, over TLS. Its file may hold the key too."""

    host: str = "127.0.0.1"
    port: int = 0
    certificate: Path | None = None
    key: Path | None = None


def listen(address: Address) -> socket.socket:
    """A socket that takes connections from now on."""
    _check_certificate(address)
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


def server(app: ASGIApp, address: Address) -> uvicorn.Server:
    """What answers on the socket."""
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


def is_loopback(listener: socket.socket) -> bool:
    """Whether only this machine can reach it."""
    return ipaddress.ip_address(listener.getsockname()[0]).is_loopback


def names(address: Address, listener: socket.socket) -> list[str]:
    """The names that it is known to go by, as a request's `Host` would give them."""
    return ["localhost", "127.0.0.1", "[::1]", _in_url(address.host), _name(address, listener)]


def url(address: Address, listener: socket.socket, token: str | None = None) -> str:
    """Where to reach it. With the token, that is the address to open in a browser."""
    scheme, port = "https" if address.certificate else "http", listener.getsockname()[1]
    page = f"/?{urlencode({'token': token})}" if token else ""
    return f"{scheme}://{_name(address, listener)}:{port}{page}"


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


def _name(address: Address, listener: socket.socket) -> str:
    is_everywhere = ipaddress.ip_address(listener.getsockname()[0]).is_unspecified
    return _in_url(socket.gethostname() if is_everywhere else address.host)


def _in_url(host: str) -> str:
    return f"[{host}]" if ":" in host else host.lower()
