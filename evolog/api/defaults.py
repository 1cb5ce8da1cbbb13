"""The built-in strategies by name, and which to use when none is named."""

from evolog import pruners, strategies
from evolog.engine.decide.registry import Registry
from evolog.engine.strategy import Strategy
from evolog.space import Permutation, Space

BAYES_TRIALS = 300
"""Up to this budget, a model of the objective earns its cost."""
BAYES_PARAMETERS = 100
"""With more, a model of a few hundred results has more length scales than it can learn."""
BAYES_GOALS = 3
"""With more goals, one scalarisation an ask covers too little of the front."""
HANDOVER_TRIALS = 600
"""A run that began with Bayes goes over to DE when its budget is raised above this."""

NAMES = {name.lower(): name for name in strategies.__all__}


def _find(name: str) -> type[Strategy] | None:
    return getattr(strategies, NAMES[name]) if name in NAMES else None


def default(space: Space, goals: int, budget: int) -> Strategy:
    """The strategy for a new run."""
    if _has_an_order(space):
        return strategies.GA()
    suits_bayes = _suits_bayes(space, goals) and budget <= BAYES_TRIALS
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


REGISTRY = Registry(_find, {"halving": pruners.Halving, "median": pruners.Median}, _choose)
