"""Deciding what comes next: which point, or a wait, or a stop."""

from collections.abc import Callable, Sequence
from enum import Enum, auto
from typing import Any, TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from evolog.engine.decide.proposer import Searcher
from evolog.engine.state.events import Asked, Event, Origin, RuledOut, Stopped
from evolog.engine.state.run import Ledger
from evolog.errors import UsageError
from evolog.space import Point, Space


class Progress:
    """What a stop rule can see. It holds only results that the search has heard."""

    def __init__(self, ledger: Ledger, searcher: Searcher, seconds: float) -> None:
        self._ledger, self._searcher = ledger, searcher
        self.seconds = seconds
        """Since this call of `optimize` began."""
        self.trials = searcher.next_trial
        self.stale = searcher.stale
        """How many results have come since the best last changed."""

    @property
    def best(self) -> float | None:
        """The best feasible value."""
        best = self._searcher.best
        if best is None or best.score.violation or not best.confirmed:
            return None
        return self._searcher.objective.goals.sign * best.score.losses[0]

    @property
    def maximizing(self) -> bool:
        """Whether higher values are better."""
        return self._searcher.objective.goals.sign < 0

    @property
    def population(self) -> list[float]:
        """The values of the strategy's population. Empty if it has none, or until it is full."""
        goals, search = self._searcher.objective.goals, self._searcher.search
        results = (self._ledger.told[t] for t in (search.population() if search.is_full() else ()))
        return [goals.metric(told.metrics, goals.first, 0.0) for told in results if told]


StopRule: TypeAlias = Callable[[Progress], bool]
"""Says whether to stop asking. Its `reason` attribute, if it has one, becomes the stop reason."""


class Wait(Enum):
    """Why there is no next ask just now."""

    for_results = auto()
    """An ordered run needs a result that is in flight."""
    idle = auto()
    """The strategy has no point to offer."""


class Plan(Struct, frozen=True, kw_only=True):
    """The caller's wishes for the asks to come."""

    window: int | None = None
    """In an ordered run, ask n sees exactly the results up to n minus this."""
    watch: int | None = None
    start_from: Sequence[Point] = ()
    stop: Sequence[StopRule] = ()
    allow: Callable[[dict[str, Any]], bool] | None = None
    outside: bool = False

    def allows(self, space: Space, point: Point) -> bool:
        """Whether the user's check, if there is one, lets this point be evaluated."""
        params = space.params(point)
        try:
            return self.allow is None or self.allow(params)
        except Exception as error:
            raise UsageError(f"allow raised {error!r} for {params}. Mend it and resume.") from error


def decide(ledger: Ledger, searcher: Searcher, plan: Plan, seconds: float) -> Event | Wait:
    """The event that should come next. It reads the ledger only as far as the searcher has."""
    inbox = searcher.inbox
    if plan.window is None:
        searcher.hear()
    else:
        edge = searcher.next_trial - plan.window
        while inbox.line and (
            inbox.line[0].trial <= edge or not ledger.asked[inbox.line[0].trial].ordered
        ):
            searcher.hear(inbox.heard + 1)
        if inbox.awaits(edge):
            return Wait.for_results
    while True:
        decision = _stop(ledger, searcher, plan, seconds) or _next(ledger, searcher, plan)
        if decision is not Wait.idle or not inbox.line:
            return decision
        searcher.hear(inbox.heard + 1)  # the strategy can't go on without more than its window


def derive(ledger: Ledger, searcher: Searcher, origin: Origin) -> dict[str, Any] | None:
    """The fields of the point that this origin would choose now. `watch` counts as due."""
    if origin is Origin.strategy:
        offer = searcher.peek()
        return offer and {"point": offer[1].point, "memo": offer[1].memo, "block": offer[0]}
    if origin is Origin.lead:
        point = searcher.free_lead()
        return None if point is None else {"point": point, "origin": origin}
    trial = (
        searcher.contenders.due()
        if origin is Origin.repeat
        else searcher.watch.due(searcher.next_trial, every=0)
    )
    if trial is None:
        return None
    return {"point": ledger.asked[trial].point, "origin": origin, "repeats": trial}


def _stop(ledger: Ledger, searcher: Searcher, plan: Plan, seconds: float) -> Stopped | None:
    for rule in plan.stop:
        if rule(Progress(ledger, searcher, seconds)):
            return Stopped(getattr(rule, "reason", "stop rule"))
    return None


def _next(ledger: Ledger, searcher: Searcher, plan: Plan) -> Event | Wait:
    if plan.watch and searcher.watch.moved:
        if plan.window and searcher.inbox.awaits(searcher.next_trial):
            return Wait.for_results  # or the leads would depend on which results came in time
        epoch = max(ledger.by_epoch) + 1
        return replace(searcher.objective, epoch=epoch, noticed=True)
    fields = _choose(ledger, searcher, plan)
    if fields is None:
        return Wait.idle
    if plan.allow and "repeats" not in fields and not plan.allows(searcher.space, fields["point"]):
        return RuledOut(**fields, heard=searcher.inbox.heard)
    return Asked(
        **fields,
        heard=searcher.inbox.heard,
        trial=searcher.next_trial,
        epoch=searcher.objective.epoch,
        ordered=plan.window is not None,
        outside=plan.outside,
    )


def _choose(ledger: Ledger, searcher: Searcher, plan: Plan) -> dict[str, Any] | None:
    if plan.start_from and (point := searcher.free_start(plan.start_from)):
        return {"point": point, "origin": Origin.start}
    if plan.watch and searcher.watch.due(searcher.next_trial, plan.watch) is not None:
        return derive(ledger, searcher, Origin.watch)
    if searcher.leads and (lead := derive(ledger, searcher, Origin.lead)):
        return lead
    if searcher.objective.noisy and (repeat := derive(ledger, searcher, Origin.repeat)):
        return repeat
    return derive(ledger, searcher, Origin.strategy)
