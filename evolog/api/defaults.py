"""The built-in strategies by name, and which to use when none is named."""

from evolog import pruners, strategies
from evolog.engine.decide.registry import Registry
from evolog.engine.strategy import Strategy
from evolog.space import Permutation, Space

# docs/benchmarks/default.md has the measurements behind these.
BAYES_TRIALS = 300
"""Up to this budget, a model of the objective earns its cost."""
FEW_PARAMETERS, FEW_PARAMETERS_TRIALS = 3, 100
"""With so few and one goal, DE catches up this soon."""
BAYES_PARAMETERS, BAYES_GOALS = 160, 5
"""The most with which Bayes has been measured. It was ahead there."""
HANDOVER_TRIALS = 400
"""A run that began with Bayes goes over to DE when its budget is raised above this."""

NAMES = {name.lower(): name for name in strategies.__all__}


def _find(name: str) -> type[Strategy] | None:
    return getattr(strategies, NAMES[name]) if name in NAMES else None


def default(space: Space, goals: int, budget: int) -> Strategy:
    """The strategy for a new run."""
    if _has_an_order(space):
        return strategies.GA()
    is_small = space.dimensions <= FEW_PARAMETERS and goals == 1
    most = FEW_PARAMETERS_TRIALS if is_small else BAYES_TRIALS
    suits_bayes = _suits_bayes(space, goals) and budget <= most
    return strategies.Bayes() if suits_bayes else strategies.DE()


def _choose(space: Space, goals: int, budget: int, current: str | None) -> Strategy | None:
    if current is None or (current != "ga" and _has_an_order(space)):
        return default(space, goals, budget)
    has_outgrown = budget > HANDOVER_TRIALS or not _suits_bayes(space, goals)
    return strategies.DE() if current == "bayes" and has_outgrown else None


def _has_an_order(space: Space) -> bool:
    return any(isinstance(p, Permutation) and p.axes for p in space.values())


def _suits_bayes(space: Space, goals: int) -> bool:
    return space.dimensions <= BAYES_PARAMETERS and goals <= BAYES_GOALS


PRUNERS = {x.__name__.lower(): x for x in (pruners.FreezeThaw, pruners.Halving, pruners.Median)}
REGISTRY = Registry(_find, PRUNERS, _choose)
