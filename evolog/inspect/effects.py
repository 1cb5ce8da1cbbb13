"""How much each parameter matters, where the trials can tell."""

import logging
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from evolog import checks
from evolog.api.history import History
from evolog.api.summary import brief
from evolog.errors import UsageError
from evolog.inspect.evidence import Array, Evidence, gather, placed
from evolog.inspect.shapley import shapley
from evolog.space import Choice, Space

if TYPE_CHECKING:
    from evolog.inspect.model import Estimate

logger = logging.getLogger("evolog")

FEWEST_RESULTS = 10
MOST_AXES = 500
SMALL_SPACE, TABLE_PROBES = 100, 20_000
PROBES, FAR, MOST_UNTRIED = 500, 0.2, 0.1
"""It declines if over a tenth of random points have a value this far from any that was tried."""

# benchmarks/importance.py measures what follows from these.
SURE = 0.9
"""The draws' spread is how far this many of them lie from their mean, in any share."""
MOST_DOUBT = 0.1
UNEXPLAINED, UNEVEN = 0.15, 1.0
"""The weights of those parts of the variance in the doubt. Most of the first may be noise."""
PARABOLIC = 0.02
"""With less than this unexplained or bent, the model is trusted beyond the outermost trials."""

AMPLE_COVERAGE, CROWDED = 100, 2 / 3
"""Trials are crowded if they cover the space as fewer would than so many, and this share of them.
A model can then fit the few poor ones by any one parameter in which they happen to agree."""
CROWD, AMPLE_WITNESSES = 0.15, 30
"""The doubt that a crowd adds, unless parabolas fit or so many results hold the variance."""
FEWEST_WITNESSES, EXACT = 3, 0.001
"""Where fewer hold it, the second number takes the place of PARABOLIC."""

TOO_FEW = f"It takes {FEWEST_RESULTS} results that lie apart and are not all alike."
REMEDY = "Trials of Random() would help."


class Verdict(NamedTuple):
    """The shares, largest first, or else why there are none."""

    shares: dict[str, float]
    reason: str = ""


def importance(history: History, goal: str | None = None) -> dict[str, float]:
    """Each parameter's share of the variance of a goal over the whole space, largest first.

    >>> import evolog
    >>> from evolog.inspect import importance
    >>> space = {"a": evolog.Float(0, 1), "b": evolog.Float(0, 1)}
    >>> history = evolog.minimize(lambda p: p["a"] + 3 * p["b"], space, trials=500, seed=0)
    >>> {name: round(share, 1) for name, share in importance(history).items()}
    {'b': 0.9, 'a': 0.1}

    The shares sum to 1, and parameters that interact split that part equally. They are of the
    current epoch, and of the first goal unless you name another. Where the trials can't tell them
    to within about 0.15, the dict is empty and a warning on the "evolog" logger says why.
    """
    if not isinstance(history, History):
        raise UsageError(
            f"importance takes a History, not {brief(repr(history))}. Read one with "
            "evolog.replay(path)."
        )
    shares, reason = judge(history, goal)
    if reason:
        logger.warning("The trials can't tell the parameters' importance. %s", reason)
    return shares


def judge(history: History, goal: str | None = None) -> Verdict:
    """The same, with the reason in place of the warning."""
    objective, space = history.objective, history.space
    if objective is None or space is None:
        return Verdict({}, "There are no trials yet.")
    goals = list(objective.goals.directions)
    if goal is not None and goal not in goals:
        raise checks.refusal("goal", goal, f"one of the run's goals, {goals}")
    varying = [name for name in space if space[name].axes]
    if len(varying) > 1 and space.dimensions > MOST_AXES:
        return Verdict({}, f"It takes at most {MOST_AXES} parameters, counting arrays' elements.")
    evidence = gather(history, objective, goals[0] if goal is None else goal)
    results = set(evidence.values[~np.isnan(evidence.values)])
    if len(results) < 2:
        return Verdict({}, TOO_FEW)
    if len(varying) == 1:
        return _ranked(space, np.array([name in varying for name in space], float))
    verdict = _modelled(Space.from_data(objective.space), evidence)
    exact = _tabulated(space, evidence) if verdict.reason and not objective.noisy else None
    return exact or verdict


def _modelled(space: Space, evidence: Evidence) -> Verdict:
    """The space must pickle, so it has labels in place of the user's objects."""
    if len(evidence.values) < FEWEST_RESULTS:
        return Verdict({}, TOO_FEW)
    if name := _untried(space, evidence):
        return Verdict({}, f"Too much of the range of {brief(name)} has no result. {REMEDY}")
    from evolog.inspect.model import estimate  # these need scipy
    from evolog.strategies.bayes.blas import on_one_thread

    found = on_one_thread(estimate, space, evidence)  # on more it is ten times as slow
    reason = _objection(found, len(evidence.values))
    return Verdict({}, reason) if reason else _ranked(space, found.shares.mean(axis=0))


def _tabulated(space: Space, evidence: Evidence) -> Verdict | None:
    """A small space in which every point has a result needs no model, and has too few for one."""
    is_small = len(evidence.values) <= SMALL_SPACE and all(axis.size for axis in space.axes)
    if not is_small or np.isnan(evidence.values).any():
        return None
    table = dict(zip(space.rows(np.nan_to_num(evidence.units)), evidence.values, strict=True))
    rng = np.random.default_rng(0)
    starts, ends = rng.random((2, TABLE_PROBES, space.dimensions))

    def look_up(units: Array) -> Array:
        return np.array([[table[row]] for row in space.rows(units)])

    try:
        shares = shapley(space, look_up, starts, ends, np.ones((1, space.dimensions)), rng)
    except KeyError:
        return None
    return _ranked(space, shares[0])


def _ranked(space: Space, shares: Array) -> Verdict:
    pairs = zip(space, shares.tolist(), strict=True)
    return Verdict(dict(sorted(pairs, key=lambda pair: -pair[1])))


def _untried(space: Space, evidence: Evidence) -> str | None:
    """A parameter with values that no trial came near, in much of the space. No model can know."""
    probes = placed(space, np.random.default_rng(0).random((PROBES, space.dimensions)))
    for name, span in space.spans.items():
        for axis in range(span.start, span.stop):
            tried, wanted = (x[~np.isnan(x)] for x in (evidence.units[:, axis], probes[:, axis]))
            reach, tried = 0 if isinstance(space.axes[axis], Choice) else FAR, np.sort(tried)
            first, end = (
                tried.searchsorted(wanted - reach),
                tried.searchsorted(wanted + reach, "right"),
            )
            if np.sum(first == end) > MOST_UNTRIED * PROBES:
                return name
    return None


def _objection(found: "Estimate", count: int) -> str:
    """The largest of the doubts, if together they are too much."""
    spread = np.quantile(np.abs(found.shares - found.shares.mean(axis=0)).max(axis=1), SURE)
    is_crowded = found.coverage < min(AMPLE_COVERAGE, CROWDED * count)
    is_thin = is_crowded and found.witnesses < AMPLE_WITNESSES
    leeway = EXACT if is_thin and found.witnesses < FEWEST_WITNESSES else PARABOLIC
    beyond = max(found.untried, CROWD * is_thin) * min((found.unexplained + found.bent) / leeway, 1)
    doubts = {
        f"They leave too much of the space open. {REMEDY}": spread + beyond,
        "A few results lie far from what the others predict. If they are extreme, return their "
        "logarithm.": UNEVEN * found.uneven,
        "The results are too noisy or too rugged.": UNEXPLAINED * found.unexplained + found.ripples,
    }
    return "" if sum(doubts.values()) <= MOST_DOUBT else max(doubts, key=doubts.__getitem__)
