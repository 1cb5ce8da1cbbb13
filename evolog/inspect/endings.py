"""How the trials that were pruned or paused might have ended.

They are most of what a pruned search knows of the poor parts of its space. But a slow start need
not mean a poor end, so their reports can't simply stand in for results.
"""

from itertools import pairwise

import numpy as np

from evolog.inspect.evidence import Array, Evidence
from evolog.inspect.regression import Design, sample

STEPS = 90
TYPICAL = (0.3, 0.3, 0.01)
"""The prior variances of the weights of a report's powers: 0, 1 and 2."""
PARAMETERS = 0.1
"""How much of their usual prior variance the parameters' features have."""


def endings(evidence: Evidence, mains: Design, count: int, rng: np.random.Generator) -> Array:
    """Rows of values, each with one draw for the trials that have none."""
    known = np.column_stack([evidence.curves, evidence.values]).T
    drawn = np.tile(known[0], (count, 1))
    for here, there in pairwise(known):
        drawn = np.where(np.isnan(there), _carried(drawn, here, there, mains, rng), there)
    return drawn


def _carried(
    drawn: Array, here: Array, there: Array, mains: Design, rng: np.random.Generator
) -> Array:
    """Each row of values at one rung, taken to the next.

    The gain between them is regressed on the report and the parameters, among the trials that
    reached both. The unit is the spread of all trials, so the doubt grows with the distance from
    those that went on.
    """
    both = ~np.isnan(here + there)
    centre, spread = here[both].mean(), np.nanstd(drawn)
    unit = max(spread, there[both].std())
    powers = len(TYPICAL)

    def own(values: Array) -> Array:
        return np.array(((values[..., None] - centre) / spread) ** np.arange(powers))

    gains = there[both] - here[both]
    design = Design(
        np.hstack([own(here[both]), mains.features[both]]),
        np.append(np.arange(powers), powers + mains.groups),
        np.append(np.arange(powers), powers + mains.kinds),
        np.append(TYPICAL, PARAMETERS * mains.typical),
    )
    draws = sample(design, (gains[None] - gains.mean()) / unit, STEPS, rng)
    weights = np.array([draws[n * len(draws) // len(drawn)].weights for n in range(len(drawn))])
    by_report = np.sum(own(drawn) * weights[:, None, :powers], axis=2)
    return np.array(
        drawn + gains.mean() + unit * (by_report + weights[:, powers:] @ mains.features.T)
    )
