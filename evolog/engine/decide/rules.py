"""`allow` and the pruner: code that a log can't hold, and what it records of them instead."""

import logging
from typing import Literal

from msgspec.structs import replace

from evolog.engine.decide import epochs
from evolog.engine.decide.driver import Recorder
from evolog.engine.decide.proposals import Plan
from evolog.engine.decide.pruning import Pauser, Pruner
from evolog.engine.decide.registry import Registry
from evolog.engine.state.events import Event, ObjectiveSet, RuledOut, RulesSet, StrategySet
from evolog.engine.state.lifecycle import Phase
from evolog.engine.state.run import RunState
from evolog.errors import UsageError

logger = logging.getLogger("evolog")


def use_allow(recorder: Recorder, plan: Plan) -> None:
    """Note whether the run has an `allow`. One that it had may not just be left out."""
    logged = in_force(recorder.state)
    if logged.allow and plan.allow is None:
        raise UsageError(
            "This run rules points out with `allow`, and a log holds no code. Pass the function "
            "again, or allow=False to go on without the rule."
        )
    _record(recorder, replace(logged, allow=callable(plan.allow)))


def pruner_for(
    state: RunState, registry: Registry, given: Pruner | Literal[False] | None
) -> Pruner | None:
    """The pruner for a search: the given one, or else the logged one if that is built in."""
    logged = in_force(state)
    if given is None and logged.pruner and logged.settings is not None:
        return registry.pruners[logged.pruner](**logged.settings)
    return given or None


def use_pruner(
    recorder: Recorder, registry: Registry, given: Pruner | Literal[False] | None
) -> Pruner | None:
    """The same, which is noted in the log."""
    logged, pruner = in_force(recorder.state), pruner_for(recorder.state, registry, given)
    if given is None and logged.pruner and not pruner:
        logger.warning(
            "The run had a pruner of its own, %s, and goes on with none. Pass it again to prune.",
            logged.pruner,
        )
    paused = len(recorder.state.unfinished(Phase.paused))
    if paused and logged.pruner and not isinstance(pruner, Pauser):
        logger.warning("%d trials stay paused, until the pruner is FreezeThaw again.", paused)
    name = type(pruner).__name__.lower() if pruner else None
    settings = dict(vars(pruner)) if type(pruner) in registry.pruners.values() else None
    _record(recorder, replace(logged, pruner=name, settings=settings))
    return pruner


def review(state: RunState, plan: Plan) -> Event | None:
    """What to record if `allow` now judges earlier points otherwise. It may take a while."""
    objective, strategy = state.objective(), state.latest(StrategySet)
    space = state.space(objective)
    asks = state.asks(objective.epoch) if plan.allow else []
    points = {asked.trial: state.asked(asked.trial, objective).point for asked in asks}
    excluded = [
        trial for trial, x in points.items() if space.holds(x) and not plan.allows(space, x)
    ]
    if excluded != objective.excluded:
        return replace(objective, excluded=excluded, noticed=False)
    # A search has taken its refused points for failures, so it must start anew to try them.
    refused = state.every(RuledOut, after=max(objective.seq, strategy.seq if strategy else 0))
    return strategy if any(plan.allows(space, event.point) for event in refused) else None


def enact(recorder: Recorder, event: Event | None) -> None:
    """Record what `review` gave."""
    if isinstance(event, ObjectiveSet):
        if more := len(set(event.excluded) - set(recorder.state.objective().excluded)):
            logger.warning("`allow` refuses %d of the earlier trials, which no longer count.", more)
        epochs.enter(recorder, event)
    elif event:
        recorder.record(event)


def in_force(state: RunState) -> RulesSet:
    """The rules that the log says the run has."""
    # Format 1 has no such event, but a point that was ruled out tells of `allow`.
    return state.latest(RulesSet) or RulesSet(allow=bool(state.count(RuledOut)))


def _record(recorder: Recorder, rules: RulesSet) -> None:
    if rules != in_force(recorder.state):
        recorder.record(rules)
