"""Reaching a run on this machine: through its holder's channel, or else by writing to its file."""

import os
import re
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from evolog.api.messaging import channel
from evolog.api.messaging.transport import Transport
from evolog.api.remote.reading import Reading
from evolog.engine.state.events import Event
from evolog.engine.storage import hosts, presence
from evolog.engine.storage.locks import Held
from evolog.errors import LogError

if TYPE_CHECKING:
    from evolog.api.remote.visitor import Visitor


class Local(Transport):
    """The way to a log's run, whoever holds it at the time."""

    def __init__(self, path: Path) -> None:
        if not path.is_file():
            what = "a folder" if path.is_dir() else "not there"
            is_address = re.fullmatch(r"[\w.-]+:\d+", path.name)
            hint = f" For a served run, write http://{path.name}." if is_address else ""
            raise LogError(f"There is no run at {path}: it is {what}.{hint}")
        self._path = path.resolve()
        self.reading = Reading(self._path)
        self._visitor: Visitor | None = None
        self._lock, self._is_closed = threading.Lock(), False

    def send(self, request: bytes) -> bytes:
        self._check()
        if presence.is_alive(self._path) and presence.notice(self._path):
            return channel.call(self._path, request)
        return self._visit(request) or channel.call(self._path, request)

    def send_if_unheld(self, request: bytes) -> bytes | None:
        """Carry out a request here, where its reply can't be lost. None if there is a holder."""
        self._check()
        return None if presence.is_alive(self._path) else self._visit(request)

    def events(self, after: int) -> Sequence[Event]:
        history = self.reading.history()
        return history.run_state.events(after, history.seq)

    def close(self) -> None:
        with self._lock:
            visitor, self._visitor, self._is_closed = self._visitor, None, True
        if visitor:
            visitor.close()

    def _check(self) -> None:
        if self._path.exists() and not os.access(self._path, os.W_OK):
            raise LogError(f"{self._path} can't be written by this user, and so can't be steered.")

    def _visit(self, request: bytes) -> bytes | None:
        from evolog.api.remote.visitor import (
            Visitor,  # the whole engine, which a live run has itself
        )

        with self._lock:
            if self._is_closed:
                raise ConnectionError("the connection is closed")
            visitor = self._visitor = self._visitor or Visitor(self._path, self.reading)
        try:
            return visitor.send(request)
        except Held as held:
            if host := hosts.other_host(self._path):
                raise LogError(
                    f"{self._path} is being written on {host}. Steer it on that host, or run it "
                    "with `evolog serve` and connect to its URL."
                ) from None
            if not presence.is_alive(self._path) and self._path.stat().st_nlink > 1:
                raise held from None
            return None
