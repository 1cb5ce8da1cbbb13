"""The core: one queue of commands, and all that the engine does about them.

    commands -> queue -> step -> events -> commit -> effects

It is synchronous and does no I/O. A driver submits commands, calls `step` until that returns False,
and carries out the effects (see `driver`). The order of work is the core's own:

1. A free slot is refilled before the next command is taken. So the points depend on the order of
   results alone, and not on how commits happen to be batched.
2. A slow decision is made on a thread. Results are recorded meanwhile, and commands that would
   undermine the decision are held until it is made.
"""

from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

from evolog.engine.decide import commands, epochs, results
from evolog.engine.decide.commands import Command, Finish
from evolog.engine.decide.driver import Driver, Recorder, Reply, answer
from evolog.engine.decide.planner import Planner
from evolog.engine.decide.proposals import Decision, Plan, Wait
from evolog.engine.decide.registry import Registry
from evolog.engine.decide.scheduling import Scheduler
from evolog.engine.objective import hooks
from evolog.engine.state.events import Asked, Closed, Forked, Opened
from evolog.engine.state.run import RunState
from evolog.errors import UsageError


class Core:
    """A run's writer, as far as that needs no waiting."""

    def __init__(self, state: RunState, registry: Registry, driver: Driver) -> None:
        self._state, self._driver = state, driver
        self._recorder = Recorder(state, driver)
        self._planner = Planner(self._recorder, registry)
        self._scheduler: Scheduler | None = None
        self._queue: deque[tuple[Command, Reply | None]] = deque()
        self._held: deque[tuple[Command, Reply | None]] = deque()
        self._thinking: Callable[[Callable[[], Decision]], None] | None = None
        """While a slow decision is being made, what to do with it."""

    def submit(self, command: Command, reply: Reply | None = None) -> None:
        """Queue a command. With no `reply` to take it, an error ends the search."""
        self._queue.append((command, reply))

    def step(self) -> bool:
        """Do one short piece of work. False means that there is none until the next command."""
        try:
            if self._held and not self._thinking:
                self.carry_out(*self._held.popleft())
            elif self._scheduler and not self._thinking and self._scheduler.advance():
                self._scheduler = None if self._scheduler.is_over else self._scheduler
            elif not self._queue:
                return False
            elif self._thinking and self._queue[0][0].waits:
                self._held.append(self._queue.popleft())
            else:
                self.carry_out(*self._queue.popleft())
        except Exception as error:
            if self._scheduler is None:
                raise
            self._interrupt(error)
        return True

    def carry_out(self, command: Command, reply: Reply | None = None) -> None:
        """Act on a command now. A driver may do so with one that can't wait in the queue."""
        if reply is None:
            self._handle(command)
            return
        try:
            if isinstance(command, commands.Start):
                self._start(command, reply)
            elif isinstance(command, commands.Ask):
                self._ask(command, reply)
            else:
                answer(reply, self._handle(command))
        except Exception as error:
            answer(reply, error=error)

    def _handle(self, command: Command) -> Any:
        recorder, scheduler = self._recorder, self._scheduler
        match command:
            case Finish() if scheduler:
                scheduler.finish(command.job, command.outcome)
            case commands.Report():
                return not scheduler or scheduler.report(command.trial, command.step, command.value)
            case commands.Decided() if self._thinking:
                conclude, self._thinking = self._thinking, None
                conclude(command.decision)
            case commands.Tell():
                return results.tell(recorder, command.trial, command.outcome)
            case commands.Add():
                return results.add(recorder, command.params, command.outcome)
            case commands.Retract():
                return results.retract(recorder, command.trial, command.reason)
            case commands.Change():
                self._change(command)
            case commands.Adjust() if scheduler:
                scheduler.budget = command.budget
            case commands.Interrupt():
                self._interrupt(command.error)
            case commands.Open():
                self._open(command)
            case commands.Close():
                recorder.record(Closed())
        return None

    def _open(self, command: commands.Open) -> None:
        """Records nothing unless all of it is acceptable."""
        space, objective = epochs.on_open(self._state, command)
        seed = _seed(self._state, command)
        self._planner.check(space, objective, command.strategy)
        self._recorder.record(Opened(seed, command.environment))
        epochs.enter(self._recorder, space, objective)
        if command.strategy:
            self._planner.use(command.strategy)

    def _change(self, command: commands.Change) -> None:
        space, objective = epochs.on_change(self._state, command)
        scheduler = self._scheduler
        if scheduler and command.objective is None:
            hooks(scheduler.objective).check_space(space)
        self._planner.check(space, objective, None)
        epochs.enter(self._recorder, space, objective)
        if scheduler and command.objective is not None:
            scheduler.objective = command.objective

    def _start(self, command: commands.Start, reply: Reply) -> None:
        if reply.done():
            return
        epochs.enter(self._recorder, *epochs.on_start(self._state, command))
        self._planner.prepare(command.plan, command.budget)
        self._scheduler = Scheduler(self._recorder, command, reply, self._refill, self._report)

    def _interrupt(self, error: BaseException | None) -> None:
        scheduler, self._scheduler = self._scheduler, None
        if scheduler and not scheduler.is_over:
            for command, _ in self._queue:  # results that have arrived are not to be lost
                if isinstance(command, Finish):
                    scheduler.finish(command.job, command.outcome)
            self._queue = deque(item for item in self._queue if not isinstance(item[0], Finish))
            scheduler.end("error" if error else "interrupted", error)

    def _report(self, trial: int, step: int, value: float) -> bool:
        return bool(self._handle(commands.Report(trial, step, value)))

    def _refill(self, scheduler: Scheduler) -> None:
        upto = self._state.seq

        def conclude(decision: Callable[[], Decision]) -> None:
            if not scheduler.is_over:
                scheduler.take(self._planner.enact(decision()), upto)

        self._decide(scheduler.plan, scheduler.seconds, conclude)

    def _ask(self, command: commands.Ask, reply: Reply) -> None:
        def conclude(decision: Callable[[], Decision]) -> None:
            try:
                step = None if reply.done() else self._planner.enact(decision())
                if isinstance(step, Wait):
                    raise _no_point()
                if isinstance(step, Asked):
                    answer(reply, step.trial)
                elif step:  # a point was ruled out or an epoch opened, and the trial is yet to come
                    self._held.appendleft((command, reply))
            except Exception as error:
                answer(reply, error=error)

        self._planner.prepare(command.plan, self._state.trials() + 1)
        self._decide(command.plan, 0.0, conclude)

    def _decide(
        self, plan: Plan, seconds: float, conclude: Callable[[Callable[[], Decision]], None]
    ) -> None:
        decide = partial(self._planner.decide, plan, seconds, self._state.seq)
        if self._planner.is_quick:
            conclude(decide)
        else:
            self._thinking = conclude
            self._driver.think(decide)


def _no_point() -> UsageError:
    return UsageError(
        "The strategy has no point to offer: the space is exhausted, or it waits for results. Tell "
        "those that are open, or widen the space."
    )


def _seed(state: RunState, command: commands.Open) -> int:
    """The run's seed. It may change only before the first ask, or straight after a fork."""
    opened, asked, forked = (state.latest(Opened), state.latest(Asked), state.latest(Forked))
    if command.seed is None:
        return opened.seed if opened else command.new_seed
    if opened and asked and command.seed != opened.seed and not (forked and forked.seq > asked.seq):
        raise UsageError(
            f"This run has seed {opened.seed}, not {command.seed}. Leave the seed out to resume "
            "it, or use evolog.fork to make a copy that goes on with another."
        )
    return command.seed
