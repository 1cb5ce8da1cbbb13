"""The trials that a worker holds: renewing their leases, and passing on their reports.

Renewals come from a thread, so that an objective which blocks the loop keeps its lease. No trial
waits for a server that is away: its reports are kept, and sent in order once that is back.
"""

import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from evolog.api.messaging import wire
from evolog.engine.decide.commands import Report
from evolog.errors import EvologError
from evolog.service.client import Client

RENEWALS = 4
"""How many fit in a lease, so that some may be late or lost."""
LONGEST_SILENCE = 2.0
"""Seconds between renewals at most, since their replies bring the news of a cancel."""
REPORT_SECONDS = 3.0
"""How long a trial waits to learn whether it is pruned."""


class Holding:
    """One trial. Any thread may call its methods."""

    def __init__(self, client: Client, trial: int) -> None:
        self._client, self.trial = client, trial
        self.reports: deque[Report] = deque()
        self._lock = threading.Lock()
        self.is_ended = False
        """Whether the server has said to stop work on it."""
        self.on_end: Callable[[], object] | None = None
        """Called if a renewal brings that news."""

    def send(self, seconds: float, last: Report | None = None) -> None:
        """Send the reports that wait, and then this one. Raises if the server is away."""
        if not self._lock.acquire(timeout=seconds):
            raise ConnectionError("the server is slow to answer")
        try:
            while self.reports:
                self._send(self.reports[0], seconds)
                self.reports.popleft()
            if last:
                self._send(last, seconds)
        finally:
            self._lock.release()

    def _send(self, report: Report, seconds: float) -> None:
        if not self.is_ended:
            reply = self._client.send(wire.encode_command(report), seconds)
            self.is_ended = bool(wire.decode_reply(reply))


class Holdings:
    """Keeps leases of this many seconds alive, from `start` until `close`."""

    def __init__(self, client: Client, lease: float) -> None:
        self._client, self._pause = client, min(lease / RENEWALS, LONGEST_SILENCE)
        self._patience = max(lease / RENEWALS, REPORT_SECONDS)
        self.held: dict[int, Holding] = {}
        self._is_away, self._closed = False, threading.Event()

    def start(self) -> None:
        """Begin to renew."""
        threading.Thread(target=self._renew, name="evolog leases", daemon=True).start()

    def close(self) -> None:
        """Renew no more."""
        self._closed.set()

    def hold(self, trial: int) -> bool:
        """Take on a trial, unless it is here already, as after a lease that ran out."""
        holding = Holding(self._client, trial)
        return self.held.setdefault(trial, holding) is holding

    def report(self, trial: int, step: int, value: float) -> bool:
        """Pass on an intermediate value, and say whether the trial should end."""
        if (holding := self.held.get(trial)) is None:
            return True
        holding.reports.append(Report(trial, step, value))
        if not self._is_away:
            try:
                holding.send(REPORT_SECONDS)
            except (ConnectionError, EvologError):  # a refusal comes up again at the trial's end
                self._is_away = True
        return holding.is_ended

    def _renew(self) -> None:
        while not self._closed.wait(self._pause):
            try:
                for holding in list(self.held.values()):
                    with suppress(EvologError):
                        self._renew_one(holding)
                self._is_away = False
            except ConnectionError:
                self._is_away = True

    def _renew_one(self, holding: Holding) -> None:
        if not holding.is_ended:
            holding.send(self._patience, Report(holding.trial))
            if holding.is_ended and (on_end := holding.on_end):
                with suppress(RuntimeError):  # the loop has just closed
                    on_end()
