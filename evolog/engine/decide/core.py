"""The core: one queue of commands, and all that the engine does about them.

    commands -> queue -> step -> events -> commit -> effects

It is synchronous and does no I/O. A driver submits commands, calls `step` until that returns False,
and carries out the effects (see `driver`). The order of work is the core's own:

1. Results that wait together are recorded as one block, and free slots are refilled before the
   next command is taken.
2. A slow decision is made on a thread. Results are recorded meanwhile. Steering and `Add` go
   ahead too, and have the decision dropped. Other commands that would undermine it are held.
"""

from collections import deque
from collections.abc import Callable
from functools import partial

from evolog.engine.decide import epochs, importing, leases, lessons, results, steer, visits
from evolog.engine.decide.commands import (
    Add,
    Adjust,
    Adopt,
    Ask,
    Cancel,
    Change,
    Close,
    Command,
    Decided,
    Enqueue,
    Finish,
    Import,
    Interrupt,
    Offer,
    Open,
    Pause,
    Report,
    Resume,
    Retract,
    Start,
    Stop,
    Tell,
    Visit,
)
from evolog.engine.decide.desk import Desk
from evolog.engine.decide.driver import Driver, Recorder, Reply, answer
from evolog.engine.decide.planner import Planner
from evolog.engine.decide.proposals import Plan
from evolog.engine.decide.registry import Registry
from evolog.engine.decide.scheduling import Scheduler
from evolog.engine.objective import hooks
from evolog.engine.state import imports
from evolog.engine.state.events import Asked, Closed, Event, Forked, Keyed, Opened
from evolog.engine.state.run import RunState
from evolog.errors import UsageError

ENDS_AT_ONCE = 64
"""More in one step could hold up an event loop, if each has many metrics or is a failure."""


class Core:
    """A run's writer, as far as that needs no waiting."""

    def __init__(self, state: RunState, registry: Registry, driver: Driver) -> None:
        self._state, self._recorder = state, Recorder(state, driver)
        self._planner = Planner(self._recorder, registry)
        self._decisions = steer.Decisions(self._recorder, self._planner)
        self._scheduler: Scheduler | None = None
        self._queue: deque[tuple[Command, Reply | None]] = deque()
        self._held: deque[tuple[Command, Reply | None]] = deque()
        self._desk = Desk(
            self._recorder, self._planner, self._decisions, lambda *ask: self._held.appendleft(ask)
        )

    def submit(self, command: Command, reply: Reply | None = None) -> None:
        """Queue a command. With no `reply` to take it, an error ends the search."""
        self._queue.append((command, reply))

    def step(self) -> bool:
        """Do one short piece of work. False means that there is none until the next command."""
        try:
            if self._held and not self._must_wait(self._held[0][0]):
                self.carry_out(*self._held.popleft())
            elif self._advance():
                pass
            elif not self._queue:
                return False
            elif self._scheduler and type(self._queue[0][0]) is Finish:
                self._scheduler.finish(self._arrived())
                self._advance()  # in the same step, so that results share the next asks' commit
            elif self._must_wait(self._queue[0][0]):
                self._hold(*self._queue.popleft())
            else:
                self.carry_out(*self._queue.popleft())
        except Exception as error:
            self._interrupt(error)
        return True

    def carry_out(self, command: Command, reply: Reply | None = None) -> None:
        """Act on a command now, as a driver may do with one that can't wait in the queue."""
        scheduler = self._scheduler
        try:
            if keyed := self._state.keyed(steer.key_of(command)):
                answer(reply, keyed.trial)
            elif type(command) is Start and reply:
                self._start(command, reply)
            elif type(command) is Adopt and reply:
                self._desk.adopt(command, reply)
            elif isinstance(command, Ask) and reply:
                self._desk.ask(command, reply, scheduler.plan if scheduler else None)
            elif type(command) is Enqueue and reply and self._plan().allow:
                self._enqueue(command, reply)
            else:
                self._reply(command, reply, self._act(command))
        except Exception as raised:
            if reply is None:
                raise
            answer(reply, error=raised)

    def _must_wait(self, command: Command) -> bool:
        """Whether the work that is being done on a thread, if any, has to end first."""
        if self._planner.conclude is None:
            return False
        if type(command) is Enqueue and self._plan().allow:  # which needs the thread itself
            return True
        if self._decisions.is_pending and isinstance(command, steer.OVERTAKING):
            return self._decisions.is_starved
        return command.waits

    def _hold(self, command: Command, reply: Reply | None) -> None:
        """Steering goes ahead of the asks that wait, each of which takes a decision of its own."""
        asks = (place for place, (held, _) in enumerate(self._held) if isinstance(held, Ask))
        end, overtakes = len(self._held), isinstance(command, steer.OVERTAKING)
        self._held.insert(next(asks, end) if overtakes else end, (command, reply))

    def _reply(self, command: Command, reply: Reply | None, result: int | None) -> None:
        if (key := steer.key_of(command)) is not None:
            self._recorder.record(Keyed(key, None if result is None else int(result)))
        answer(reply, result)

    def _enqueue(self, command: Enqueue, reply: Reply) -> None:
        """Have a point held against `allow` on a thread, once no other work is there."""

        def conclude(event: Callable[[], Event], _: int) -> None:
            try:
                self._recorder.record(event())
                self._reply(command, reply, None)
            except Exception as error:
                answer(reply, error=error)

        if self._planner.conclude:
            self._held.append((command, reply))
        else:
            work = partial(steer.enqueued, self._state, command, self._plan())
            self._planner.think(work, conclude)

    def _plan(self) -> Plan:
        return self._scheduler.plan if self._scheduler else self._desk.plan

    def _act(self, command: Command) -> int | None:
        """Carry out a command that has its answer at once."""
        recorder, result = self._recorder, None
        match command:
            case Decided(decision):
                self._planner.decided(decision)
            case Tell(trial, outcome):
                result = results.tell(recorder, trial, outcome)
            case Report():
                result = self._desk.report(command)
            case Add(params, outcome):
                result = results.add(recorder, params, outcome)
            case Import():
                importing.record(recorder, command)
                self._desk.is_reviewed = False
                if self._scheduler:
                    self._scheduler.reconsider()
            case Retract(trial, reason):
                result = results.retract(recorder, trial, reason)
                if self._scheduler:
                    self._scheduler.reconsider()
            case Change():
                self._change(command)
            case Interrupt(error):
                self._interrupt(error)
            case Open():
                self._open(command)
            case Offer():
                self._desk.offer(command)
            case Visit(meet):
                self._desk.is_visited = True
                visits.note_crash(recorder)
                meet(self._planner)
            case Close():
                if not self._desk.is_visited:
                    recorder.record(Closed())
                return None
            case _:
                result = self._steer(command)
        self._desk.settle()
        return result

    def _arrived(self) -> list[Finish]:
        """Take the results at the head of the queue."""
        queue, ends = self._queue, list[Finish]()
        while queue and len(ends) < ENDS_AT_ONCE and type(command := queue[0][0]) is Finish:
            ends.append(command)
            queue.popleft()
        return ends

    def _advance(self) -> bool:
        scheduler = self._scheduler
        if scheduler is None or self._planner.conclude or self._held or not scheduler.advance():
            return False
        self._scheduler = None if scheduler.is_over else scheduler
        return True

    def _open(self, command: Open) -> None:
        """Records nothing unless all of it is acceptable."""
        space, objective = epochs.on_open(self._state, command)
        seed = _seed(self._state, command)
        self._planner.check(space, objective, command.strategy)
        if command.learn_from:
            self._planner.check_learns(command.strategy)
        self._recorder.record(Opened(seed, command.environment))
        epochs.enter(self._recorder, objective, space)
        lessons.use(self._recorder, command.learn_from)
        if command.strategy:
            self._planner.use(command.strategy)

    def _change(self, command: Change) -> None:
        space, objective = epochs.on_change(self._state, command)
        scheduler = self._scheduler
        if scheduler and command.objective is None:
            hooks(scheduler.jobs.objective).check_space(space)
        self._planner.check(space, objective, None)
        parts = command.fingerprint.parts if command.fingerprint else None
        epochs.move_on(self._recorder, objective, space, parts)
        self._desk.is_reviewed = False
        if scheduler:
            scheduler.reconsider(command)

    def _start(self, command: Start, reply: Reply) -> None:
        if reply.done():
            return
        epochs.enter(self._recorder, epochs.under_tag(self._state, command.tag))
        leases.reclaim(self._recorder)
        self._scheduler = Scheduler(self._recorder, self._planner, self._decisions, command, reply)
        steer.begin(self._recorder, command.planned)

    def _interrupt(self, error: BaseException | None) -> None:
        scheduler, self._scheduler = self._scheduler, None
        if scheduler and not scheduler.is_over:
            # Results that have arrived are not to be lost.
            scheduler.finish([x for x, _ in self._queue if isinstance(x, Finish)])
            self._queue = deque(item for item in self._queue if not isinstance(item[0], Finish))
            scheduler.end("error" if error else "interrupted", error)

    def _steer(self, command: Command) -> int | None:
        recorder, scheduler, plan = self._recorder, self._scheduler, self._plan()
        match command:
            case Adjust():
                recorder.record(steer.adjustment(command, plan))
            case Enqueue():
                recorder.record(steer.enqueued(self._state, command, plan))
            case Cancel(trial):
                trial = steer.cancel(recorder, trial)
                if scheduler:
                    scheduler.jobs.cancel(trial)
                return trial
            case Pause():
                steer.pause(recorder)
            case Resume():
                steer.resume(recorder)
            case Stop():
                steer.stop(recorder, is_searching=scheduler is not None)
        return None


def _seed(state: RunState, command: Open) -> int:
    """The run's seed. It may change only before its own first ask, or straight after a fork."""
    opened, forked = state.latest(Opened), state.latest(Forked)
    asked = None if imports.are_all(state) else state.latest(Asked)
    if command.seed is None:
        return opened.seed if opened else command.new_seed
    if opened and asked and command.seed != opened.seed and not (forked and forked.seq > asked.seq):
        raise UsageError(
            f"This run has seed {opened.seed}, not {command.seed}. Leave the seed out to resume "
            "it, or use evolog.fork to make a copy that goes on with another."
        )
    return command.seed
