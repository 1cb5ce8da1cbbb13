"""The engine without its shell: every change to a run, as a method that records events.

It is synchronous and does no I/O. The clock is given to it, and events go to its ledger, from where
the shell commits them.
"""

import logging
import math
import operator
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from msgspec.structs import replace

from evolog.engine.decide.proposals import Plan, Wait, decide
from evolog.engine.decide.proposer import Searcher, problem
from evolog.engine.decide.randomness import trial_seed
from evolog.engine.decide.registry import Registry, describe
from evolog.engine.outcome import Outcome, Status, storable
from evolog.engine.state.events import (
    Asked,
    Event,
    ObjectiveSet,
    Opened,
    Origin,
    Retracted,
    RuledOut,
    Told,
)
from evolog.engine.state.goals import VALUE, Goals
from evolog.engine.state.run import Ledger, count, latest
from evolog.engine.strategy import Strategy
from evolog.errors import UsageError
from evolog.space import Space

E = TypeVar("E", bound=Event)
logger = logging.getLogger("evolog")

QUICK_BACKLOG = 200
"""Catching up on more events than this takes too long for an event loop."""
MAX_RULED_OUT = 10_000
"""How many points in a row `allow` may refuse."""


class Core:
    """A run's writer, as far as that needs no waiting."""

    def __init__(self, ledger: Ledger, registry: Registry, clock: Callable[[], float]) -> None:
        self.ledger = ledger
        self.on_record: Callable[[], None] = lambda: None
        self._registry, self._clock = registry, clock
        self._strategy: Strategy | None = None
        self._searcher: Searcher | None = None
        self._ruled_out = 0

    @property
    def objective(self) -> ObjectiveSet:
        """The current problem."""
        return self.ledger.objectives[-1]

    @property
    def space(self) -> Space:
        """The current space."""
        return self.ledger.space(self.objective)

    def record(self, event: E) -> E:
        """Number an event, and fold it in."""
        self.on_record()
        event = replace(event, seq=len(self.ledger.events) + 1, time=self._clock())
        self.ledger.apply(event)
        return event

    def open(
        self,
        seed: int,
        environment: dict[str, str],
        space: Space,
        objective: ObjectiveSet,
        strategy: Strategy | None,
    ) -> None:
        """Begin or resume. Records nothing unless all of it is acceptable."""
        ledger = self.ledger
        last_ask = ledger.asked[-1].seq if ledger.asked else 0
        just_forked = bool(ledger.forks) and ledger.forks[-1].seq > last_ask
        if last_ask and seed != ledger.openings[-1].seed and not just_forked:
            raise UsageError(
                f"This run has seed {ledger.openings[-1].seed}, not {seed}. Leave the seed out to "
                "resume it, or use evolog.fork to make a copy that goes on with another."
            )
        if strategy is not None:
            describe(strategy)
            strategy.start(problem(objective, space, (), set()))
        self.record(Opened(seed, environment))
        self._set_objective(space, objective)
        if strategy is not None:
            self._set_strategy(strategy, automatic=False)

    def pose(
        self, space: Space, goals: Goals, noisy: bool, tag: str | None, anew: bool = False
    ) -> ObjectiveSet:
        """The event for this problem, in its tag's epoch or a new one. None keeps the tag."""
        if not isinstance(tag, str | None):
            raise UsageError(f"tag={tag!r} must be text, such as 'v2'.")
        objectives = self.ledger.objectives
        tag = storable(tag) if tag is not None else objectives[-1].tag if objectives else None
        epochs = {event.tag: event.epoch for event in objectives}
        epoch = epochs[tag] if tag in epochs and not anew else len(self.ledger.by_epoch)
        return ObjectiveSet(epoch, tag, space.to_data(), goals, bool(noisy))

    def recognise(self, objective: ObjectiveSet, fingerprint: str) -> ObjectiveSet:
        """The same problem, tagged with the fingerprint of the function that is about to run."""
        if objective.tag is None:  # results that came with no function are taken to be its own
            return replace(objective, tag=fingerprint)
        epochs = {event.tag: event.epoch for event in self.ledger.objectives}
        epoch = epochs.get(fingerprint, len(self.ledger.by_epoch))
        if epoch != objective.epoch and self.ledger.by_epoch.get(objective.epoch):
            logger.warning(
                "The objective's code has changed, or its tag was left out. So the run is now in "
                "epoch %d, and the scores of epoch %d are set aside. If they still hold, keep them "
                "with tag=%r.",
                *(epoch, objective.epoch, objective.tag),
            )
        return replace(objective, epoch=epoch, tag=fingerprint, noticed=False)

    def change(self, space: Space, objective: ObjectiveSet) -> None:
        """Go on with another problem, unless the strategy refuses it."""
        if self._strategy is not None:
            self._strategy.start(problem(objective, space, (), set()))
        self._set_objective(space, objective)

    def choose_strategy(self, budget: int) -> None:
        """See to it that there is a strategy: the given one, the logged one, or the default."""
        logged = self.ledger.strategies[-1] if self.ledger.strategies else None
        if logged is None or logged.automatic:
            default = self._registry.choose(self.objective, budget, logged.name if logged else None)
            if default is not None:
                logger.info(
                    "The strategy is %s, chosen for %d trials.", type(default).__name__, budget
                )
                self._set_strategy(default, automatic=True)
        if self._strategy is None and logged:
            self._set_strategy(self._registry.rebuild(logged), logged.automatic)

    def reconsider(self, plan: Plan) -> None:
        """Start the search anew if the plan allows a point that was ruled out for this one."""
        ledger, space = self.ledger, self.space
        since = max(self.objective.seq, ledger.strategies[-1].seq)
        refused = ledger.ruled_out[count(ledger.ruled_out, since) :]
        if any(plan.allows(space, event.point) for event in refused):
            self.record(ledger.strategies[-1])

    @property
    def decides_quickly(self) -> bool:
        """Whether `decide` can be called on an event loop."""
        searcher, upto = self._searcher, len(self.ledger.events)
        return (
            searcher is not None
            and not searcher.search.slow
            and upto - searcher.position < QUICK_BACKLOG
            and not searcher.has_turned(upto)
        )

    def decide(self, plan: Plan, seconds: float = 0.0) -> Event | Wait:
        """What should be recorded next. While it runs on a thread, only results may be recorded."""
        assert self._strategy is not None
        # Held by this call alone, so that an error in the strategy leaves no half-told search.
        searcher, self._searcher = self._searcher, None
        searcher = Searcher.at(self.ledger, self._strategy, len(self.ledger.events), searcher)
        decision = decide(self.ledger, searcher, plan, seconds)
        self._searcher = searcher
        return decision

    def enact(self, decision: E) -> E:
        """Record what `decide` gave."""
        self._ruled_out = self._ruled_out + 1 if type(decision) is RuledOut else 0
        if self._ruled_out > MAX_RULED_OUT:
            self._ruled_out = 0
            raise UsageError(
                f"allow refused {MAX_RULED_OUT:,} points in a row. Loosen it, or narrow the space "
                "to where points are allowed."
            )
        if isinstance(decision, ObjectiveSet):
            logger.warning("A known point now scores differently: epoch %d begins.", decision.epoch)
            self.ledger.spaces[len(self.ledger.events) + 1] = self.space
        return self.record(decision)

    def seed_of(self, asked: Asked) -> int:
        """A trial's seed. A check takes that of the trial it repeats, to compare like with like."""
        is_check = asked.origin is Origin.watch and not self.objective.noisy
        trial = asked.repeats if is_check and asked.repeats is not None else asked.trial
        opened = self.ledger.openings[-1]
        if opened.seq > asked.seq or trial != asked.trial:
            opened = latest(self.ledger.openings, self.ledger.asked[trial].seq) or opened
        return trial_seed(opened.seed, trial)

    def settle(self, trial: int, outcome: Outcome) -> Told:
        """Record how a running trial ended."""
        goals = self.ledger.objective_of(self.ledger.asked[trial]).goals
        return self.record(_judge(trial, outcome, goals))

    def tell(self, trial: int, outcome: Outcome) -> None:
        """Record a result from outside. The same result a second time has no effect."""
        asked = self._asked(trial)
        goals = self.ledger.objective_of(asked).goals
        new, old = _judge(asked.trial, outcome, goals, strict=True), self.ledger.told[asked.trial]
        if old is None and self.ledger.running[asked.trial]:
            raise UsageError(f"Trial {trial} is with an evaluator, which will give its result.")
        if old is None:
            self.record(new)
        elif _content(new) != _content(old):
            was = (
                f"the result {old.result!r}"
                if old.status is Status.done
                else f"status {old.status}"
            )
            raise UsageError(
                f"Trial {trial} has already ended, with {was}. To correct that, retract it and add "
                "the right result."
            )

    def add(self, params: Mapping[str, Any], outcome: Outcome) -> int:
        """Record a trial that was evaluated elsewhere, and return its id."""
        trial, point = len(self.ledger.asked), self.space.point(params)
        told = _judge(trial, outcome, self.objective.goals, strict=True)
        epoch = self.objective.epoch
        self.record(Asked(trial=trial, epoch=epoch, point=point, origin=Origin.added, outside=True))
        self.record(told)
        return trial

    def retract(self, trial: int, reason: str) -> None:
        """Withdraw a result, or give up an ask that has none."""
        trial, reason = self._asked(trial).trial, storable(str(reason))
        if self.ledger.running.get(trial):
            raise UsageError(f"Trial {trial} is with an evaluator. Retract it once it has ended.")
        if trial in self.ledger.running:
            self.record(Told(trial, Status.abandoned, error=reason or None))
        elif trial not in self.ledger.retracted:
            self.record(Retracted(trial, reason))

    def interrupted(self) -> list[Asked]:
        """The trials that an evaluator should have and doesn't."""
        idle = (trial for trial, in_flight in self.ledger.running.items() if not in_flight)
        return [asked for trial in idle if not (asked := self.ledger.asked[trial]).outside]

    def _asked(self, trial: int) -> Asked:
        trials = len(self.ledger.asked)
        if not hasattr(trial, "__index__") or not 0 <= trial < trials:
            raise UsageError(f"There is no trial {trial!r}: the run has {trials}, with ids from 0.")
        return self.ledger.asked[operator.index(trial)]

    def _set_objective(self, space: Space, new: ObjectiveSet) -> None:
        old = self.objective if self.ledger.objectives else None
        if not (
            old and (old.epoch, old.tag) == (new.epoch, new.tag) and old.poses_same_problem(new)
        ):
            self.record(new)
        self.ledger.spaces[self.objective.seq] = space
        for asked in self.interrupted():
            if asked.epoch != new.epoch or not space.holds(asked.point):
                self.record(Told(asked.trial, Status.abandoned, error="The objective changed."))

    def _set_strategy(self, strategy: Strategy, automatic: bool) -> None:
        event, logged = describe(strategy, automatic), self.ledger.strategies[-1:]
        if [replace(old, seq=0, time=0.0) for old in logged] != [event]:
            self.record(event)
        self._strategy = strategy


def _judge(trial: int, outcome: Outcome, goals: Goals, strict: bool = False) -> Told:
    """The event for an outcome. A result with no score fails. If strict, a bad shape raises."""
    result = outcome.result
    is_sound = False
    if type(result) is float and len(goals.directions) == 1:
        is_sound = math.isfinite(result) and not goals.constraints  # the usual case, told cheaply
        result = result if VALUE in goals.directions else {goals.first: result}
    told = Told(trial, outcome.status, result, outcome.extras, outcome.error, outcome.duration)
    if is_sound or told.status is not Status.done or goals.score(told.metrics):
        return told
    if strict and (missing := goals.missing(told.metrics)):
        raise UsageError(missing)
    return replace(told, status=Status.failed, error=goals.flaw(told.metrics))


def _content(told: Told) -> tuple[object, ...]:
    metrics = {name: "nan" if math.isnan(x) else x for name, x in told.metrics.items()}
    return told.status, metrics, told.extras
