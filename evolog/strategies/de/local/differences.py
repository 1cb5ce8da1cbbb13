"""Finite differences, with many trials in flight."""

from collections.abc import Sequence

import numpy as np

from evolog.space import Units
from evolog.strategies.de.local.bench import Bench, Probe, Waiting, ended


def changes(
    bench: Bench, centre: Probe, steps: Units, hedges: Sequence[float]
) -> Waiting[Units | None]:
    """How each outcome changes along each of `steps`. None if some step gave no result.

    The slowest trial would hold up all the rest. So while a step's trial is out, or if it failed,
    the multiples of it in `hedges` are tried in turn, and the first result counts.
    """
    tries = [{1.0: probe} for probe in bench.order(centre.row + steps)]
    late, factors = list(range(len(steps))), list(hedges)
    while bench.queued:
        yield
    while late := [at for at in late if not _is_answered(bench, tries[at])]:
        if factors and not bench.queued:
            factor = factors.pop(0)
            for at in late:
                if np.abs((row := centre.row + factor * steps[at]) - 0.5).max() <= 0.5:
                    (tries[at][factor],) = bench.order(row[None])
        elif not factors and all(probe.has_ended for probe in tries[late[0]].values()):
            return None
        else:
            yield
    yield from ended([centre])
    if not centre.is_good:
        return None
    answers = [next((k, probe) for k, probe in each.items() if probe.is_good) for each in tries]
    rises = np.array([probe.outcomes for _, probe in answers]) - centre.outcomes
    return np.asarray(rises / [[factor] for factor, _ in answers])


def _is_answered(bench: Bench, tries: dict[float, Probe]) -> bool:
    """Whether one try has a result, in which case the others are withdrawn."""
    for probe in tries.values():
        if probe.is_good:
            bench.withdraw(tries.values())
            return True
    return False
