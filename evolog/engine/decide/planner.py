"""The run's strategy: choosing it, keeping its proposer up to date, and recording its decisions."""

import logging
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

from msgspec.structs import replace

from evolog.engine.decide import epochs, proposals
from evolog.engine.decide.driver import Recorder
from evolog.engine.decide.proposals import Decision, Plan, Wait
from evolog.engine.decide.proposer import Proposer, problem
from evolog.engine.decide.registry import Registry, describe
from evolog.engine.state.blocks import Asks
from evolog.engine.state.events import ObjectiveSet, Origin, RuledOut, Stopped, StrategySet
from evolog.engine.strategy import Strategy
from evolog.errors import UsageError
from evolog.space import Space

logger = logging.getLogger("evolog")

QUICK_BACKLOG = 1000
"""Catching up on more events than this takes too long for an event loop."""
MAX_RULED_OUT = 30
"""For how many proposals in a row no stand-in may be found, in about a thousand tries each."""

Conclude: TypeAlias = Callable[[Callable[[], Any], int], None]
"""Takes a function that returns the decision or raises, and the last event that it knew of."""


class Planner:
    """Says what should be recorded next, for a search and for `ask` alike."""

    def __init__(self, recorder: Recorder, registry: Registry) -> None:
        self._recorder, self._state, self.registry = recorder, recorder.state, registry
        self._strategy: Strategy | None = None
        self._proposer: Proposer | None = None
        self._batch: int | None = None
        self._ruled_out = 0
        self._chosen: StrategySet | None = None
        """A new strategy. It is logged at its first decision, so that one that never runs isn't."""
        self.conclude: Callable[[Callable[[], Any]], None] | None = None
        """Set while a decision is being made on a thread."""

    def check(self, space: Space, objective: ObjectiveSet, strategy: Strategy | None) -> None:
        """Raise a UsageError unless this strategy, or else the run's, can take on a problem."""
        if strategy := strategy or self._strategy:
            strategy.start(problem(objective, space, (), set()))

    def check_learns(self, strategy: Strategy | None) -> None:
        """Raise a UsageError unless this strategy, or else the run's, can use earlier runs."""
        logged = self._state.latest(StrategySet)
        cls = type(strategy) if strategy else logged and self.registry.find(logged.name)
        if cls and not cls.learns:
            raise UsageError(
                f"The strategy {cls.__name__} can't learn from earlier runs. Choose Bayes, DE or "
                "GA, or leave learn_from out. To try their best points, give those as start_from."
            )

    def use(self, strategy: Strategy, automatic: bool = False) -> None:
        """Go on with this strategy."""
        logged = self._state.latest(StrategySet)
        batch = self._batch or (logged.batch if logged else 1)
        event = replace(describe(strategy, automatic), batch=batch)
        if logged is None:
            self._recorder.record(event)
        self._chosen = event if logged and replace(logged, seq=0, time=0.0) != event else None
        self._strategy = strategy

    def take_over(self, earlier: "Planner") -> None:
        """Go on with the search of an earlier planner of the same state."""
        self._proposer = earlier._proposer
        if self._proposer:
            self._proposer.expect_others()

    def prepare(self, budget: int, batch: int | None = None) -> None:
        """See to it that there is a strategy: the given one, the logged one, or the default."""
        self._batch = batch or self._batch
        logged = self._chosen or self._state.latest(StrategySet)
        if logged is None or logged.automatic:
            objective = self._state.objective()
            problem = self._state.space(objective), len(objective.goals.directions)
            if default := self.registry.choose(*problem, budget, logged.name if logged else None):
                name = type(default).__name__
                logger.info("The strategy is %s, chosen for %d trials.", name, budget)
                self.use(default, automatic=True)
        if self._strategy is None and logged:
            self.use(self.registry.rebuild(logged), logged.automatic)
        current = self._chosen or self._state.latest(StrategySet)
        if batch and self._strategy and current and current.batch != batch:
            self.use(self._strategy, current.automatic)

    def request(self, plan: Plan, seconds: float, conclude: Conclude, most: int = 1) -> None:
        """Have the next decision made and concluded: at once if that is quick, else on a thread."""
        if self._chosen:
            self._recorder.record(self._chosen)
            self._chosen = None
        proposer, upto = self._proposer, self._state.seq
        decide = partial(self._decide, plan, seconds, upto, most)
        if (
            proposer is not None
            and not proposer.search.slow
            and not (plan.allow or plan.pauser)  # which may take any time
            and upto - proposer.position < QUICK_BACKLOG
            and not proposer.is_outdated(upto)
        ):
            conclude(decide, upto)
        else:
            self.think(decide, conclude)

    def think(self, work: Callable[[], Any], conclude: Conclude) -> None:
        """Have slow work done on a thread. Until it is concluded, only results are recorded."""
        upto = self._state.seq
        self.conclude = lambda decided: conclude(decided, upto)
        self._recorder.driver.think(work)

    def decided(self, decision: Callable[[], Decision]) -> None:
        """Conclude the decision that was being made on a thread."""
        conclude, self.conclude = self.conclude, None
        assert conclude is not None
        conclude(decision)

    def enact(self, decision: Decision) -> Decision:
        """Record a decision, unless it is to wait, or to stop once the trials in flight end."""
        if type(decision) is Asks:
            self._ruled_out = 0
            return self._recorder.record(decision)
        if isinstance(decision, (Wait, Stopped)):
            return decision
        self._ruled_out += type(decision) is RuledOut and decision.origin is Origin.strategy
        if self._ruled_out > MAX_RULED_OUT:
            self._ruled_out = 0
            raise UsageError(
                "allow refused all of some 30,000 new points. Give a point that it allows, as "
                "start_from=[{...}], and the search moves on from there. If it has one, there is "
                "no room around it: write an equality as a band, or use Shares for a fixed sum."
            )
        if type(decision) is not ObjectiveSet:
            return self._recorder.record(decision)
        logger.warning("A known point now scores differently: epoch %d begins.", decision.epoch)
        epochs.move_on(self._recorder, decision)
        return decision

    def _decide(self, plan: Plan, seconds: float, upto: int, most: int) -> Decision:
        """What should follow event `upto`. It records nothing, and so may run on a thread."""
        assert self._strategy is not None
        # Held by this call alone, so that an error in the strategy leaves no half-told search.
        proposer, self._proposer = self._proposer, None
        proposer = Proposer.at(self._state, self._strategy, upto, proposer)
        decision = proposals.decide(proposer, plan, seconds, most)
        self._proposer = proposer
        return decision
