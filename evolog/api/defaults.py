"""The built-in strategies by name, and which to use when none is named."""

from evolog import strategies
from evolog.engine.decide.registry import Registry
from evolog.engine.state.events import ObjectiveSet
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


def _choose(objective: ObjectiveSet, budget: int, current: str | None) -> Strategy | None:
    suits_bayes = (
        budget <= (HANDOVER_TRIALS if current else BAYES_TRIALS)
        and len(objective.space) <= BAYES_PARAMETERS
        and len(objective.goals.directions) <= BAYES_GOALS
    )
    if current is None:
        return strategies.Bayes() if suits_bayes else strategies.DE()
    return strategies.DE() if current == "bayes" and not suits_bayes else None


REGISTRY = Registry(_find, _choose)
