"""Deciding what comes next: which point, or a wait, or a stop."""

from collections.abc import Callable, Sequence
from enum import Enum, auto
from functools import partial
from itertools import takewhile
from typing import Any, Literal, TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from evolog.engine.decide import refusals, thawing
from evolog.engine.decide.proposer import Proposer
from evolog.engine.decide.pruning import Ending, Pauser
from evolog.engine.decide.refusals import Miss
from evolog.engine.state.blocks import Asks, Manner, packed
from evolog.engine.state.events import Asked, Event, Origin, RuledOut, Stopped
from evolog.engine.strategy import Proposal
from evolog.errors import UsageError
from evolog.space import Point, Space


class Progress:
    """What a stop rule can see. It holds only results that the strategy has observed."""

    def __init__(self, proposer: Proposer, seconds: float) -> None:
        self._proposer = proposer
        self.seconds = seconds
        """Since this call of `optimize` began."""
        self.stale = proposer.standings.stale
        """How many results have come since the best last changed."""
        self.has_counted = False

    @property
    def trials(self) -> int:
        """How many have been asked."""
        self.has_counted = True  # so the rule may hold after any ask, not only after a result
        return self._proposer.next_trial

    @property
    def best(self) -> float | None:
        """The best feasible value."""
        best = self._proposer.standings.ranking.leader
        if best is None or best.score.violation or not best.confirmed:
            return None
        return self._proposer.objective.goals.sign * best.score.losses[0]

    @property
    def maximizing(self) -> bool:
        """Whether higher values are better."""
        return self._proposer.objective.goals.sign < 0

    @property
    def population(self) -> list[float]:
        """The values of the strategy's population. Empty if it has none, or until it is full."""
        goals, search = self._proposer.objective.goals, self._proposer.search
        results = (
            self._proposer.state.told(t) for t in (search.population() if search.is_full() else ())
        )
        return [goals.metric(told.metrics, goals.first, 0.0) for told in results if told]


StopRule: TypeAlias = Callable[[Progress], bool]
"""Says whether to stop asking. Its `reason` attribute, if it has one, becomes the stop reason."""


class Wait(Enum):
    """Why there is no next ask just now."""

    for_results = auto()
    """An ordered run needs a result that is in flight."""
    idle = auto()
    """The strategy has no point to offer."""
    not_yet = auto()
    """Nothing is to be recorded or waited for: the plan was only to ask the stop rules, or the
    look for an allowed point goes on at the next request."""


Decision: TypeAlias = Event | Wait
"""Asks or an event to record, which may be a stop, or a reason to wait."""


Choice: TypeAlias = dict[str, Any]
"""The fields of `Proposed` for a point that is not the strategy's."""


class Plan(Struct, frozen=True, kw_only=True):
    """The caller's wishes for the asks to come."""

    window: int | None = None
    """In an ordered run, ask n sees exactly the results up to n minus this."""
    watch: int | None = None
    start_from: Sequence[Point] = ()
    stop: Sequence[StopRule] = ()
    allow: Callable[[dict[str, Any]], bool] | Literal[False] | None = None
    """False says that the run is to have none from now on."""
    outside: bool = False
    only_stops: bool = False
    pauser: Pauser | None = None
    ending: Ending | None = None
    """Set once only paused trials may go on."""

    def allows(self, space: Space, point: Point) -> bool:
        """Whether the user's check, if there is one, lets this point be evaluated."""
        params = space.params(point)
        try:
            return not callable(self.allow) or self.allow(params)
        except Exception as error:
            raise UsageError(f"allow raised {error!r} for {params}. Fix it and resume.") from error


def decide(proposer: Proposer, plan: Plan, seconds: float, most: int = 1) -> Decision:
    """What should come next: at most so many asks. It reads no further than the proposer has."""
    inbox = proposer.inbox
    if plan.only_stops:
        return _stop(Progress(proposer, seconds), plan) or Wait.not_yet
    if plan.window is None:
        proposer.hear()
    else:
        edge = proposer.turns - plan.window
        while inbox.is_due(edge):
            proposer.hear(inbox.heard + 1)
        if inbox.awaits(edge):
            return Wait.for_results
    if plan.window or plan.watch or plan.pauser or proposer.objective.noisy:
        most = 1  # each ask may change what the next should be
    while True:
        if plan.stop and plan.ending is not Ending.stopped:
            if stop := _stop(progress := Progress(proposer, seconds), plan):
                return stop
            most = 1 if progress.has_counted else most
        decision = _or_thaw(proposer, plan) if plan.pauser else _next(proposer, plan, most)
        if not inbox.line or decision is not Wait.idle:
            return decision
        proposer.hear(inbox.heard + 1)  # the strategy can't go on without more than its window


def derive(proposer: Proposer, origin: Origin) -> Choice | None:
    """The point that the engine would now evaluate again for this reason. `watch` counts as due."""
    standings = proposer.standings
    if origin is Origin.lead:
        point = proposer.free_lead()
        return None if point is None else {"point": point, "origin": origin}
    trial = (
        standings.contenders.due()
        if origin is Origin.repeat
        else standings.watch.due(proposer.next_trial, every=0)
    )
    if trial is None:
        return None
    return {"point": standings.ranking.asked(trial).point, "origin": origin, "repeats": trial}


def _stop(progress: Progress, plan: Plan) -> Stopped | None:
    for rule in plan.stop:
        if rule(progress):
            return Stopped(getattr(rule, "reason", "stop rule"))
    return None


def _or_thaw(proposer: Proposer, plan: Plan) -> Decision:
    """A paused trial or a new one. The user's own points go ahead of both."""
    assert plan.pauser is not None
    thaw = partial(thawing.choose, proposer, plan.pauser, ordered=plan.window is not None)
    if plan.ending is Ending.stopped:
        proposer.hear()  # nothing is in flight, and the leader is the best of all
    if plan.ending:
        return thaw(plan.ending) or Wait.idle
    if not _choose(proposer, plan) and (thawed := thaw(None)):
        return thawed
    decision = _next(proposer, plan, 1)
    return (thaw(Ending.spent) or decision) if decision is Wait.idle else decision


def _next(proposer: Proposer, plan: Plan, most: int) -> Decision:
    if plan.watch and proposer.standings.watch.moved:
        if plan.window and proposer.inbox.awaits(proposer.turns):
            return Wait.for_results  # or the leads would depend on which results came in time
        epoch = proposer.state.next_epoch()
        return replace(proposer.objective, epoch=epoch, noticed=True, excluded=[], outdated={})
    choice = _choose(proposer, plan)
    return _proposed(proposer, plan, most) if choice is None else _chosen(proposer, plan, choice)


def _choose(proposer: Proposer, plan: Plan) -> Choice | None:
    """A point that goes ahead of the strategy's, if there is one."""
    if proposer.state.last_steered and (wish := proposer.enqueued()):
        return {"point": wish.point, "origin": Origin.enqueued, "enqueued": wish.seq}
    if plan.start_from and (point := proposer.facts.free_start(plan.start_from)):
        return {"point": point, "origin": Origin.start}
    if plan.watch and proposer.standings.watch.due(proposer.next_trial, plan.watch) is not None:
        return derive(proposer, Origin.watch)
    if proposer.leads and (lead := derive(proposer, Origin.lead)):
        return lead
    return derive(proposer, Origin.repeat) if proposer.objective.noisy else None


def _chosen(proposer: Proposer, plan: Plan, choice: Choice) -> Decision:
    space, heard = proposer.space, proposer.inbox.heard
    if plan.allow and "repeats" not in choice and not plan.allows(space, choice["point"]):
        return RuledOut(**choice, heard=heard)
    return _ask(proposer, plan, choice)


def _proposed(proposer: Proposer, plan: Plan, most: int) -> Decision:
    """The strategy's next points, as far as `allow` lets them pass."""
    space, heard = proposer.space, proposer.inbox.heard
    block, offer = proposer.peek(most)
    rows, memos = offer.rows, offer.memos
    if not rows:
        return Wait.idle
    if plan.allow:
        rows = [*takewhile(lambda row: plan.allows(space, space.point_of(row)), rows)]
        if not rows:
            refused = Proposal(space.point_of(offer.rows[0]), memos[0])
            return _in_place_of(proposer, plan, refused, block)
    return Asks(
        trial=proposer.next_trial,
        space=space,
        rows=rows,
        memos=packed(memos[: len(rows)]),
        manner=Manner(
            proposer.objective.epoch, Origin.strategy, plan.window is not None, plan.outside
        ),
        heard=heard,
        block=block,
    )


def _in_place_of(proposer: Proposer, plan: Plan, refused: Proposal, block: int) -> Decision:
    space, heard = proposer.space, proposer.inbox.heard
    refusals.note_rule(proposer, plan.allow)
    found = refusals.stand_in(proposer, partial(plan.allows, space), refused)
    if found is Miss.unlucky:
        return RuledOut(point=refused.point, memo=refused.memo, heard=heard, block=block)
    if isinstance(found, Miss):
        return Wait.idle if found is Miss.exhausted else Wait.not_yet
    found = Proposal(space.point_of(space.row(found.point)), found.memo)
    choice = {"point": found.point, "memo": found.memo, "moved": refusals.seal(refused, found)}
    return _ask(proposer, plan, choice | {"block": block})


def _ask(proposer: Proposer, plan: Plan, choice: Choice) -> Asks:
    epoch, heard = proposer.objective.epoch, proposer.inbox.heard
    asked = Asked(**choice, heard=heard, trial=proposer.next_trial, epoch=epoch)
    asked = replace(asked, ordered=plan.window is not None, outside=plan.outside)
    return Asks.of(asked, proposer.space)
