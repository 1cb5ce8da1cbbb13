"""The built-in strategies by name, and which to use when none is named."""

from evolog import pruners, strategies
from evolog.engine.decide.registry import Registry
from evolog.engine.strategy import Strategy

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


def default(parameters: int, goals: int, budget: int) -> Strategy:
    """The strategy for a new run."""
    suits_bayes = _suits_bayes(parameters, goals) and budget <= BAYES_TRIALS
    return strategies.Bayes() if suits_bayes else strategies.DE()


def _choose(parameters: int, goals: int, budget: int, current: str | None) -> Strategy | None:
    if current is None:
        return default(parameters, goals, budget)
    has_outgrown = budget > HANDOVER_TRIALS or not _suits_bayes(parameters, goals)
    return strategies.DE() if current == "bayes" and has_outgrown else None


def _suits_bayes(parameters: int, goals: int) -> bool:
    return parameters <= BAYES_PARAMETERS and goals <= BAYES_GOALS


REGISTRY = Registry(_find, {"halving": pruners.Halving, "median": pruners.Median}, _choose)
