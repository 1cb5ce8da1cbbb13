"""The core's driver in memory and in simulated time."""

import heapq
import itertools
import math
import random
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future
from typing import Any

from msgspec.structs import replace

from evolog.api import options as keywords
from evolog.api.defaults import REGISTRY
from evolog.api.history import History
from evolog.api.learning import with_earlier_runs
from evolog.engine.call import Call, Function
from evolog.engine.decide.commands import Adjust, Command, Decided, Finish, Open, Start
from evolog.engine.decide.core import Core
from evolog.engine.evaluator import Job
from evolog.engine.objective import Objective
from evolog.engine.state.events import Adjusted, Event, Planned
from evolog.engine.state.goals import Constraints, Goal
from evolog.engine.state.run import RunState
from evolog.engine.strategy import Strategy
from evolog.space import Parameter


class Simulation:
    """A run whose trials take log-normal times that nobody waits for. It may resume `events`."""

    def __init__(
        self,
        strategy: Strategy,
        space: Mapping[str, Parameter],
        *,
        seed: int = 0,
        events: Iterable[Event] = (),
        strict: bool = False,
        **problem: Any,
    ) -> None:
        """Unless `strict`, no failure is taken for an outage or ends a search."""
        self.now = 0.0
        self.state = RunState(events)
        self._core = Core(self.state, REGISTRY, self)
        self._durations = random.Random(seed)
        self._in_flight: list[tuple[float, int, int, Finish | None]] = []
        """A heap of when each job ends, or the core wants to be woken."""
        self._order = itertools.count()
        self._stand_in = _Simulated()
        self._stand_in.expects_failures = not strict
        self._search: Future[str] | None = None
        given = keywords.checked(problem, space=space, strategy=strategy, seed=seed)
        sources = given.pop("learn_from", None)
        self.send(with_earlier_runs(Open(**given), self.state, sources))

    @property
    def history(self) -> History:
        """The run so far."""
        return History(self.state, self.state.seq)

    def send(self, command: Command) -> Any:
        """Carry out a command at once, and return its answer."""
        reply: Future[Any] = Future()
        self._core.carry_out(command, reply)
        while not reply.done():
            self._core.step()
        return reply.result()

    def run(self, objective: Function, trials: int, in_flight: int = 1, **options: Any) -> None:
        """Ask until the run has `trials`, and leave the last in flight.

        If a search is under way, this takes it further with its own `in_flight` and options.
        """
        self._call, fingerprint = Call(objective), options.pop("fingerprint", None)
        if self._search and not self._search.done():
            self.send(Adjust(trials))
        else:
            given = keywords.checked(options, keywords.SearchOptions, concurrency=in_flight)
            plan = keywords.plan(given, self.state.current_space())
            start = Start(
                objective=self._stand_in,
                budget=trials,
                slots=lambda: in_flight,
                plan=plan,
                **{name: given[name] for name in ("pruner", "outage", "batch") if name in given},
                fingerprint=fingerprint,
                planned=Planned("", trials=trials) if self.state.count(Adjusted) else None,
            )
            self._search = Future()
            self._core.carry_out(start, self._search)
        self._go_on(trials)

    def finish(self) -> History:
        """Let the search come to its end."""
        self._go_on(math.inf)
        return self.history

    def search(self, objective: Function, trials: int, in_flight: int = 1, **more: Any) -> History:
        """`run`, and then `finish`."""
        self.run(objective, trials, in_flight, **more)
        return self.finish()

    def _go_on(self, trials: float) -> None:
        assert self._search is not None
        asked, step = self.state.trials, self._core.step
        while asked() < trials:
            if step():
                continue
            if not self._in_flight:
                break
            self.now, _, _, finish = heapq.heappop(self._in_flight)
            if finish:
                self._core.submit(finish)
        if self._search.done():
            self._in_flight.clear()
            self._search.result()

    # The core's clocks and effects

    def time(self) -> float:
        return self.now

    monotonic = time

    def commit(self, record: Event) -> None:
        """There is no log."""

    def evaluate(self, jobs: Sequence[Job]) -> None:
        for job in jobs:
            duration = self._durations.lognormvariate(0, 1)
            outcome = self._call.run(job.params, job.running(job.report))
            end, finish = self.now + duration, Finish(job, replace(outcome, duration=duration))
            heapq.heappush(self._in_flight, (end, job.trial, next(self._order), finish))

    def cancel(self, trial: int) -> None:
        self._in_flight = sorted(
            (self.now, *job[1:]) if job[1] == trial else job for job in self._in_flight
        )

    def wake(self, seconds: float) -> None:
        heapq.heappush(self._in_flight, (self.now + seconds, -1, next(self._order), None))

    def think(self, decide: Callable[[], Any]) -> None:
        self._core.submit(Decided(decide))


class _Simulated(Objective):
    """Stands for whichever function the simulation is running."""

    def __call__(self) -> None:
        raise TypeError("The simulation calls the function itself.")


def simulate(
    strategy: Strategy,
    objective: Function,
    space: Mapping[str, Parameter],
    *,
    trials: int,
    goal: Goal = "minimize",
    constraints: Constraints | None = None,
    seed: int = 0,
    in_flight: int = 1,
    noisy: bool = False,
    **options: Any,
) -> History:
    """Run a search with no loop, file or waiting, to judge a strategy's quality.

    >>> from evolog import Float
    >>> from evolog.strategies import DE
    >>> from evolog.testing import simulate
    >>> space = {"x": Float(-5, 5)}
    >>> simulate(DE(), lambda p: abs(p["x"]), space, trials=500, in_flight=16).best.value < 0.01
    True

    It drives the same core as `optimize`. Trials take log-normal times (median 1, sigma 1) on a
    simulated clock, which the events carry, so results come out of order as they would from
    `in_flight` real workers. `stop`, `allow`, `start_from`, `watch`, `pruner`, `ordered`,
    `batch` and `learn_from` work as they do there.
    """
    problem: dict[str, Any] = {"goal": goal, "constraints": constraints, "noisy": noisy}
    problem["learn_from"] = options.pop("learn_from", None)
    run = Simulation(strategy, space, seed=seed, **problem)
    return run.search(objective, trials, in_flight, **options)
