"""The engine's core, driven in memory and in simulated time."""

import heapq
import random
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from evolog.api.defaults import REGISTRY
from evolog.api.history import History
from evolog.engine.decide.core import Core
from evolog.engine.decide.proposals import Plan, Wait
from evolog.engine.outcome import Outcome
from evolog.engine.state.events import Asked, Event, Retried, Stopped
from evolog.engine.state.goals import Constraints, Goal, Goals
from evolog.engine.state.run import Ledger
from evolog.engine.strategy import Strategy
from evolog.space import Parameter, Space

Function = Callable[[dict[str, Any]], Any]


class Simulation:
    """A run whose trials take log-normal times that nobody waits for. It may resume `events`."""

    def __init__(
        self,
        strategy: Strategy,
        space: Mapping[str, Parameter],
        *,
        goal: Goal = "minimize",
        constraints: Constraints | None = None,
        noisy: bool = False,
        seed: int = 0,
        tag: str | None = None,
        events: Iterable[Event] = (),
    ) -> None:
        self.now = 0.0
        self.core = Core(Ledger(events), REGISTRY, lambda: self.now)
        space = Space(space)
        objective = self.core.pose(space, Goals.of(goal, constraints), noisy, tag)
        self.core.open(seed, {}, space, objective, strategy)
        self._durations = random.Random(seed)
        self._in_flight: list[tuple[float, int, Outcome]] = []

    @property
    def history(self) -> History:
        """The run so far."""
        return History(self.core.ledger, len(self.core.ledger.events))

    def change(self, tag: str) -> None:
        """Announce a new objective. Trials in flight stay with the old one."""
        old, space = self.core.objective, self.core.space
        self.core.change(space, self.core.pose(space, old.goals, old.noisy, tag))

    def run(self, objective: Function, trials: int, in_flight: int = 1, **plan: Any) -> str:
        """Ask until the run has `trials`, and say why it ended. The last may still be in flight."""
        wishes = Plan(**plan)
        for asked in self.core.interrupted():
            self.core.record(Retried(asked.trial))
            self._evaluate(objective, asked)
        while len(self.core.ledger.asked) < trials:
            full = len(self._in_flight) >= in_flight
            decision = Wait.for_results if full else self.core.decide(wishes, self.now)
            if isinstance(decision, Stopped):
                return decision.reason
            if not isinstance(decision, Wait):
                if isinstance(event := self.core.enact(decision), Asked):
                    self._evaluate(objective, event)
            elif self._in_flight:
                self._settle_next()
            else:
                return "exhausted"
        return "budget"

    def finish(self, reason: str) -> History:
        """Let the trials in flight end."""
        while self._in_flight:
            self._settle_next()
        self.core.record(Stopped(reason))
        return self.history

    def _evaluate(self, objective: Function, asked: Asked) -> None:
        duration = self._durations.lognormvariate(0, 1)
        try:
            outcome = Outcome.of(objective(self.core.space.params(asked.point)), duration)
        except Exception as error:
            outcome = Outcome.raised(error, duration)
        heapq.heappush(self._in_flight, (self.now + duration, asked.trial, outcome))

    def _settle_next(self) -> None:
        self.now, trial, outcome = heapq.heappop(self._in_flight)
        self.core.settle(trial, outcome)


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
    **plan: Any,
) -> History:
    """Run a search with no loop, file or waiting, to judge a strategy's quality.

    Trials take log-normal times (median 1, sigma 1) on a simulated clock, which the events carry,
    so results come out of order as they would from `in_flight` real workers. `stop=[rule]` and
    `allow=` work as in `optimize`.
    """
    run = Simulation(strategy, space, goal=goal, constraints=constraints, noisy=noisy, seed=seed)
    return run.finish(run.run(objective, trials, in_flight, **plan))
