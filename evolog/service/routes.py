"""What each route does. Its signature gives its types, and its docstring its description."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, get_type_hints

import msgspec

from evolog.api import options as keywords
from evolog.api.controls import as_outcome
from evolog.api.session import Session
from evolog.engine.decide import admission, commands
from evolog.engine.decide.outages import known_to_work
from evolog.engine.decide.randomness import seed_of
from evolog.engine.outcome import Status
from evolog.engine.state import steering
from evolog.engine.state.events import Paused, Retried
from evolog.engine.state.snapshot import strict
from evolog.engine.storage import codec
from evolog.service import bodies
from evolog.threads import on_thread

EVENTS_AT_ONCE = 2000

Handler = TypeVar("Handler", bound=Callable[..., Awaitable[Any]])


class Operation(NamedTuple):
    """One route. Its handler takes a `body`, and whole numbers from the path or the query."""

    method: str
    path: str
    refusals: tuple[int, ...]
    """The statuses that it has besides 200 and those of every route."""
    handler: Callable[..., Awaitable[Any]]
    takes: dict[str, Any]
    gives: Any


OPERATIONS: list[Operation] = []


def _route(line: str, *refusals: int) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        (method, path), takes = line.split(), get_type_hints(handler, include_extras=True)
        gives = takes.pop("return")
        OPERATIONS.append(Operation(method, path, refusals, handler, takes, gives))
        return handler

    return register


class Routes:
    """A served run. Each method answers once all that came of it is on the disk."""

    def __init__(self, session: Session, folders: Path) -> None:
        self._session, self._state, self._folders = session, session.history.run_state, folders

    @_route("POST /ask", 204, 410)
    async def ask(self, body: bodies.Ask) -> bodies.Asked:
        """Get a trial to evaluate."""
        trial = await self._trial(commands.Ask(expires=body.expires, key=body.key))
        state, at = self._state, self._state.began_at(trial)
        asked = self._assignment(trial, at)
        params = state.space(state.objective(at)).params(asked.point)
        return bodies.Asked(trial, strict(params), asked.seed)

    @_route("POST /trials/{id}/tell", 404, 409)
    async def tell(self, id: bodies.Id, body: bodies.Tell) -> bodies.Standing:
        """Give a trial its result. The same one again has no effect."""
        return await self._standing(commands.Tell(id, body.outcome(), key=body.key))

    @_route("POST /trials/{id}/report", 404, 409)
    async def report(self, id: bodies.Id, body: bodies.Report) -> bodies.Reported:
        """Renew a trial's lease, perhaps with an intermediate value."""
        report = commands.Report(id, body.step, body.value, body.expires, key=body.key)
        return bodies.Reported(bool(await self._session.carry_out(report)))

    @_route("POST /trials/{id}/cancel", 404, 409)
    async def cancel(self, id: bodies.Id, body: bodies.Request) -> bodies.Standing:
        """End a trial as abandoned. Its worker learns that at its next report."""
        return await self._standing(commands.Cancel(id, key=body.key))

    @_route("POST /trials/{id}/retract", 404, 409)
    async def retract(self, id: bodies.Id, body: bodies.Retract) -> bodies.Standing:
        """Withdraw a result, or give up a trial that has none."""
        return await self._standing(commands.Retract(id, body.reason, key=body.key))

    @_route("POST /add")
    async def add(self, body: bodies.Add) -> bodies.Standing:
        """Record a result that was obtained elsewhere."""
        outcome = as_outcome(body.result, None)
        return await self._standing(commands.Add(body.params, outcome, key=body.key))

    @_route("POST /enqueue")
    async def enqueue(self, body: bodies.Enqueue) -> bodies.Done:
        """Have a point tried next."""
        return await self._done(commands.Enqueue(body.params, key=body.key))

    @_route("POST /adjust")
    async def adjust(self, body: bodies.Adjust) -> bodies.Done:
        """Set the budget or the concurrency."""
        return await self._done(commands.Adjust(body.trials, body.concurrency, key=body.key))

    @_route("POST /pause")
    async def pause(self, body: bodies.Request) -> bodies.Done:
        """Hand out no trial until the run is resumed."""
        return await self._done(commands.Pause(key=body.key))

    @_route("POST /resume")
    async def resume(self, body: bodies.Request) -> bodies.Done:
        """Lift a pause or a stop."""
        return await self._done(commands.Resume(key=body.key))

    @_route("POST /stop")
    async def stop(self, body: bodies.Request) -> bodies.Done:
        """End the search. The trials that are out may still be told."""
        return await self._done(commands.Stop(key=body.key))

    @_route("POST /change")
    async def change(self, body: bodies.Change) -> bodies.Done:
        """Go on with another problem."""
        given = keywords.checked({}, tag=body.tag, goal=body.goal, constraints=body.constraints)
        return await self._done(commands.Change(**given, key=body.key))

    @_route("GET /events")
    async def events(self, after: bodies.Count = 0) -> list[bodies.Event]:
        """The next events beyond seq `after`. Ask again from the last, until there is none."""
        upto = min(after + EVENTS_AT_ONCE, self._session.history.seq)

        def read() -> list[bodies.Event]:
            rows = map(codec.encode, self._state.events(after, upto))
            return [bodies.Event(*row[:4], msgspec.Raw(row[4])) for row in rows]

        return await on_thread(read) if after < upto else []

    @_route("POST /worker/ask", 204, 410)
    async def assign(self, body: bodies.WorkerAsk) -> bodies.Assignment:
        """For `evolog worker`: get a trial, unless its objective is not the run's."""
        ask = commands.WorkerAsk(worker=body.worker, expires=body.expires, key=body.key)
        state, trial = self._state, await self._trial(ask)
        began = state.began(trial)
        assignment = self._assignment(trial, began.seq)
        assignment.step, assignment.retries = state.step(trial), len(state.retries(trial))
        assignment.alone = isinstance(began, Retried) and began.alone
        return assignment

    @_route("POST /worker/probe")
    async def probe(self, body: bodies.WorkerAsk) -> bodies.Probe:
        """For `evolog worker`: get points that show whether its failures are its own."""
        state = self._state
        admission.admit(state, body.worker, lambda: True)
        known = [self._assignment(trial, state.seq) for trial in known_to_work(state)]
        hold, budget = steering.hold(state), steering.budget(state)
        unfinished = state.trials() - state.finished()
        if type(hold) is Paused:
            return bodies.Probe(known, unfinished, "paused")
        is_spent = hold or (budget is not None and state.trials() >= budget)
        return bodies.Probe(known, unfinished, "spent" if is_spent else "open")

    @_route("POST /worker/adopt")
    async def adopt(self, body: bodies.Adopt) -> bodies.Round:
        """For `evolog worker --adopt`: give one round of checks, and get the next."""
        outcomes = [told.outcome() for told in body.outcomes]
        due: admission.Round | None = await self._session.dispatcher.send(
            commands.Adopt(
                worker=body.worker, outage=body.outage, round=body.round, outcomes=outcomes
            )
        )
        epoch = self._state.objective().epoch
        if due is None:
            return bodies.Round(0, None, epoch)
        checks = {due.folder(n): self._assignment(x, due.number) for n, x in enumerate(due.trials)}
        return bodies.Round(due.number, checks, epoch)

    @_route("GET /worker/folders")
    async def folders(self) -> bodies.Folders:
        """For `evolog worker`: what to call the folder that holds its trials' folders."""
        return bodies.Folders(self._folders.parent.name, self._folders.name)

    def _assignment(self, trial: int, at: int) -> bodies.Assignment:
        objective = self._state.objective(at)
        asked = self._state.asked(trial, objective)
        return bodies.Assignment(trial, asked.point, seed_of(self._state, asked), objective.goals)

    async def _trial(self, command: commands.Command) -> int:
        return await self._session.trial_of(keywords.checked_command(command))

    async def _standing(self, command: commands.Command) -> bodies.Standing:
        told = self._state.told(trial := await self._trial(command))
        status = told.status if told else Status.running
        return bodies.Standing(trial, Status.retracted if self._state.retraction(trial) else status)

    async def _done(self, command: commands.Command) -> bodies.Done:
        await self._session.carry_out(command)
        return bodies.Done()
