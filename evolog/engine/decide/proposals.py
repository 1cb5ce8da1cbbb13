"""Deciding what comes next: which point, or a wait, or a stop."""

from collections.abc import Callable, Sequence
from enum import Enum, auto
from typing import Any, Literal, TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from evolog.engine.decide.proposer import Proposer
from evolog.engine.state.events import Asked, Event, Origin, RuledOut, Stopped
from evolog.errors import UsageError
from evolog.space import Point, Space


class Progress:
    """What a stop rule can see. It holds only results that the strategy has observed."""

    def __init__(self, proposer: Proposer, seconds: float) -> None:
        self._proposer = proposer
        self.seconds = seconds
        """Since this call of `optimize` began."""
        self.trials = proposer.next_trial
        self.stale = proposer.stale
        """How many results have come since the best last changed."""

    @property
    def best(self) -> float | None:
        """The best feasible value."""
        best = self._proposer.ranking.leader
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
    not_stopped = auto()
    """The plan was only to ask the stop rules, and none holds."""


Decision: TypeAlias = Event | Wait
"""An event to record, which may be a stop, or a reason to wait."""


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

    def allows(self, space: Space, point: Point) -> bool:
        """Whether the user's check, if there is one, lets this point be evaluated."""
        params = space.params(point)
        try:
            return not callable(self.allow) or self.allow(params)
        except Exception as error:
            raise UsageError(f"allow raised {error!r} for {params}. Fix it and resume.") from error


def decide(proposer: Proposer, plan: Plan, seconds: float) -> Decision:
    """The event that should come next. It reads the state only as far as the proposer has."""
    inbox = proposer.inbox
    if plan.only_stops:
        return _stop(proposer, plan, seconds) or Wait.not_stopped
    if plan.window is None:
        proposer.hear()
    else:
        edge = proposer.next_trial - plan.window
        while inbox.line and (
            inbox.line[0].trial <= edge or not proposer.state.asked(inbox.line[0].trial).ordered
        ):
            proposer.hear(inbox.heard + 1)
        if inbox.awaits(edge):
            return Wait.for_results
    while True:
        stop = _stop(proposer, plan, seconds) if plan.stop else None
        decision = stop or _next(proposer, plan)
        if not inbox.line or decision is not Wait.idle:
            return decision
        proposer.hear(inbox.heard + 1)  # the strategy can't go on without more than its window


def derive(proposer: Proposer, origin: Origin) -> dict[str, Any] | None:
    """The fields of the point that this origin would choose now. `watch` counts as due."""
    if origin is Origin.strategy:
        offer = proposer.peek()
        return offer and {"point": offer[1].point, "memo": offer[1].memo, "block": offer[0]}
    if origin is Origin.lead:
        point = proposer.free_lead()
        return None if point is None else {"point": point, "origin": origin}
    trial = (
        proposer.contenders.due()
        if origin is Origin.repeat
        else proposer.watch.due(proposer.next_trial, every=0)
    )
    if trial is None:
        return None
    return {"point": proposer.ranking.asked(trial).point, "origin": origin, "repeats": trial}


def _stop(proposer: Proposer, plan: Plan, seconds: float) -> Stopped | None:
    for rule in plan.stop:
        if rule(Progress(proposer, seconds)):
            return Stopped(getattr(rule, "reason", "stop rule"))
    return None


def _next(proposer: Proposer, plan: Plan) -> Decision:
    if plan.watch and proposer.watch.moved:
        if plan.window and proposer.inbox.awaits(proposer.next_trial):
            return Wait.for_results  # or the leads would depend on which results came in time
        epoch = proposer.state.next_epoch()
        return replace(proposer.objective, epoch=epoch, noticed=True, excluded=[], outdated={})
    fields = _choose(proposer, plan)
    if fields is None:
        return Wait.idle
    if plan.allow and "repeats" not in fields and not plan.allows(proposer.space, fields["point"]):
        return RuledOut(**fields, heard=proposer.inbox.heard)
    return Asked(
        **fields,
        heard=proposer.inbox.heard,
        trial=proposer.next_trial,
        epoch=proposer.objective.epoch,
        ordered=plan.window is not None,
        outside=plan.outside,
    )


def _choose(proposer: Proposer, plan: Plan) -> dict[str, Any] | None:
    if proposer.state.last_steered and (wish := proposer.enqueued()):
        return {"point": wish.point, "origin": Origin.enqueued, "enqueued": wish.seq}
    if plan.start_from and (point := proposer.free_start(plan.start_from)):
        return {"point": point, "origin": Origin.start}
    if plan.watch and proposer.watch.due(proposer.next_trial, plan.watch) is not None:
        return derive(proposer, Origin.watch)
    if proposer.leads and (lead := derive(proposer, Origin.lead)):
        return lead
    if proposer.objective.noisy and (repeat := derive(proposer, Origin.repeat)):
        return repeat
    return derive(proposer, Origin.strategy)
