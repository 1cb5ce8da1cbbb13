"""The losses that stand for pruned and paused trials in the model of the objective."""

import numpy as np

from evolog.strategies.bayes.curves import Flags, forecast
from evolog.strategies.bayes.evidence import Record
from evolog.strategies.kernels import Floats
from evolog.strategies.penalties import LARGEST

DOUBT = 10.0
"""The noise that the least certain forecast has on top of a result's, as a multiple of that."""
FEWEST_FOR_A_SCALE = 3


def final_losses(records: list[Record], unordered: Flags) -> tuple[Floats, Floats]:
    """A row of losses for each record, all of which have a score, and the share of noise in it.

    One that is unfinished gets the forecast of its curve, and in further goals a typical loss.
    """
    losses = np.clip([r.score.losses for r in records if r.score], -LARGEST, LARGEST)
    shares = np.array([1 / record.samples for record in records])
    finished = np.array([record.finished for record in records])
    if finished.all():
        return losses, shares
    traced = np.flatnonzero([bool(record.curve) for record in records])
    units, whole = np.array([records[n].row for n in traced]), finished[traced]
    belief = forecast(units, unordered, [records[n].curve for n in traced], whole.tolist())
    ends = _as_results(belief.losses(), whole, losses[traced[whole], 0])
    losses[~finished] = np.median(losses[finished], axis=0) if finished.any() else 0.0
    losses[~finished, 0] = np.clip(ends[~whole], -LARGEST, LARGEST)
    shares[traced] += DOUBT * np.square(belief.deviations / (belief.deviations.max() or 1.0))
    return losses, shares


def _as_results(ends: Floats, whole: Flags, results: Floats) -> Floats:
    """Move the curves' ends onto the results: a trial may return its best step, or other units."""
    if not whole.any():
        return ends
    own = ends[whole]
    has_scale = len(own) >= FEWEST_FOR_A_SCALE and own.std() > 0 and results.std() > 0
    scale = results.std() / own.std() if has_scale else 1.0
    return np.asarray(results.mean() + scale * (ends - own.mean()))
