"""A worker's requests. Each is repeated until the server, which may be restarting, answers it."""

import asyncio
import logging
import secrets
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path, PurePath
from typing import Any, TypeVar

from evolog.api.messaging import wire
from evolog.engine.decide.commands import Credentials, Report, Tell
from evolog.engine.decide.desk import LONGEST_LEASE
from evolog.engine.outcome import Outcome
from evolog.errors import (
    ConflictingResult,
    EvaluatorError,
    EvologError,
    MalformedResult,
    UnknownTrial,
    UsageError,
)
from evolog.service import bodies
from evolog.service.client import REPLY_SECONDS, Client
from evolog.service.worker.holdings import Holdings
from evolog.service.worker.patience import Patience
from evolog.threads import on_thread

T = TypeVar("T")
logger = logging.getLogger("evolog")

FIRST_CONTACT_SECONDS = 30.0
"""A server that has never answered may be starting, but the URL may also be wrong."""
LONGEST_PAUSE = 1.0
PARTING_SECONDS = 2.0
"""How long a worker that is leaving waits for each reply."""
UNSENT = ".unsent"


class Link:
    """One worker's dealings with the server. It waits `outage` seconds for one that is away."""

    root: Path
    """The folder for the trials' folders, and for results that are yet to be acknowledged."""

    def __init__(self, client: Client, worker: Credentials, lease: float, outage: float) -> None:
        self._client, self._worker, self._lease, self._outage = client, worker, lease, outage
        self.holdings = Holdings(client, lease)
        self._calls: set[asyncio.Future[Any]] = set()
        self._unsent: dict[int, Tell] = {}
        self._is_away = False

    async def open(self, home: Path) -> None:
        """Reach the server, and deliver the results that a worker in `home` was left with."""
        folders = await self._persist(
            lambda: self._client.call("/worker/folders", None, bodies.Folders),
            min(self._outage, FIRST_CONTACT_SECONDS),
        )
        names = PurePath(folders.outer).name, PurePath(folders.inner).name  # never another place
        self.root = home.joinpath(*(name for name in names if name != ".."))
        self.holdings.start()
        for tell in await on_thread(_left_over, self.root):
            await self._persist(partial(self._deliver, tell))

    async def close(self) -> None:
        """Hand back the trials that have no result, as far as the server answers at once."""
        if self._calls:  # an ask among them may yet bring a trial
            await asyncio.wait(self._calls, timeout=PARTING_SECONDS)
        self.holdings.close()
        with suppress(ConnectionError, EvologError):
            await on_thread(self._part)
        self._client.close()

    async def ask(self) -> bodies.Assignment:
        """A trial that this worker then holds. Raises NothingToAsk if there is none."""

        def take(ask: bodies.WorkerAsk) -> bodies.Assignment | None:
            assignment = self._client.call("/worker/ask", ask, bodies.Assignment)
            return assignment if self.holdings.hold(assignment.id) else None

        while True:
            key = secrets.token_hex(8)
            ask = bodies.WorkerAsk(worker=self._worker, expires=self._lease, key=key)
            if assignment := await self._persist(partial(take, ask)):
                return assignment

    async def tell(self, trial: int, outcome: Outcome) -> None:
        """Give a trial its result, which is kept on the disk until the server has it."""
        tell = self._unsent[trial] = Tell(trial, outcome)
        with suppress(OSError):  # it is then lost only if this process is too
            self.root.mkdir(parents=True, exist_ok=True)
            self._file(trial).write_bytes(wire.encode_command(tell))
        await self._persist(partial(self._deliver, tell))

    async def hand_back(self, trial: int) -> None:
        """Have a trial offered again at once."""
        holding = self.holdings.held.pop(trial)  # first, since it may well come straight back
        await self._persist(partial(holding.send, REPLY_SECONDS, Report(trial, expires=0)))

    async def probe(self) -> bodies.Probe:
        """Points that are known to work."""
        ask = bodies.WorkerAsk(worker=self._worker)
        return await self._persist(partial(self._client.call, "/worker/probe", ask, bodies.Probe))

    async def adopt(self, round: int, outcomes: list[Outcome]) -> bodies.Round:
        """Give the outcomes of one round of checks, and get the next."""
        told, outage = [*map(bodies.Tell.of, outcomes)], min(self._outage, LONGEST_LEASE)
        body = bodies.Adopt(worker=self._worker, outage=outage, round=round, outcomes=told)
        return await self._persist(partial(self._client.call, "/worker/adopt", body, bodies.Round))

    async def _persist(self, request: Callable[[], T], seconds: float | None = None) -> T:
        seconds, patience = self._outage if seconds is None else seconds, None
        while True:
            try:
                return await self._once(request)
            except ConnectionError as error:
                if not self._is_away:
                    logger.warning("%s. Trying again for up to %g s.", error, seconds)
                self._is_away = True
                patience = patience or Patience(seconds, longest=LONGEST_PAUSE)
                if not await patience.wait():
                    raise EvaluatorError(
                        f"{error}. Check the URL, its http or https, and that `evolog serve` runs."
                        " Then start this worker again: it has kept any finished result."
                    ) from None

    async def _once(self, request: Callable[[], T]) -> T:
        self._calls.add(call := on_thread(request))
        call.add_done_callback(self._ended)
        return await asyncio.shield(call)

    def _ended(self, call: asyncio.Future[Any]) -> None:
        self._calls.discard(call)
        if not isinstance(call.exception(), ConnectionError) and self._is_away:
            self._is_away = False
            logger.warning("The server answers again.")

    def _deliver(self, tell: Tell, seconds: float = REPLY_SECONDS) -> None:
        try:
            if holding := self.holdings.held.get(tell.trial):
                holding.send(seconds)
            request = wire.encode_command(tell)
            if len(request) > bodies.MAX_BYTES:
                raise MalformedResult("The result is too large to send. Save outputs to a file.")
            if not (holding and holding.is_ended):
                wire.decode_reply(self._client.send(request, seconds))
        except MalformedResult as error:
            failure = Outcome.failure(str(error), tell.outcome.duration)
            self._deliver(Tell(tell.trial, failure), seconds)
        except (ConflictingResult, UnknownTrial):
            logger.warning("Trial %d has ended otherwise, so this result is dropped.", tell.trial)
        self.holdings.held.pop(tell.trial, None)
        self._unsent.pop(tell.trial, None)
        with suppress(OSError):
            self._file(tell.trial).unlink()

    def _part(self) -> None:
        for tell in list(self._unsent.values()):
            self._deliver(tell, PARTING_SECONDS)
        for trial, holding in list(self.holdings.held.items()):
            holding.send(PARTING_SECONDS, Report(trial, expires=0))

    def _file(self, trial: int) -> Path:
        return self.root / f"{trial}{UNSENT}"


def _left_over(root: Path) -> list[Tell]:
    """Another worker may be about to send the same, which does no harm."""
    commands = []
    for file in root.glob(f"*{UNSENT}"):
        with suppress(OSError, UsageError):  # gone meanwhile, or cut short by a kill
            commands.append(wire.decode_command(file.read_bytes()))
    return [command for command in commands if isinstance(command, Tell)]
