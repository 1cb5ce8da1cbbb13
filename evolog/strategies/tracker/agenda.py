"""Which peaks are worth the next trials. Losses are only compared with losses, so units cancel."""

from collections.abc import Mapping

from numpy.random import Generator

from evolog.strategies.tracker.motion import Motion
from evolog.strategies.tracker.peak import Peak

PAYBACK = 5
"""A contender is climbed while its radius, in shifts, times the trials left for each axis is above
this. So the sooner the next change, the less is spent on a precision that it will void."""
CLOSE_ENOUGH = 0.15
"""No lesser peak is climbed once its radius is within this share of a shift."""
DOUBT = 0.1
"""A lesser peak sleeps while the loss over its radius is within this share of its gap."""
PATIENCE = 15
"""After this many generations with no better result, as under noise, a peak makes way."""
POLISH_SHARE = 0.1
"""Once no peak is in need, this share of the blocks goes on improving the leader."""


def agenda(peaks: Mapping[int, Peak], motion: Motion, rng: Generator) -> list[int]:
    """The names of the peaks to draw samples for, the most pressing first."""
    fresh = [(peak.best.score, name) for name, peak in peaks.items() if not peak.is_stale]
    stale = [(peak.best.score, name) for name, peak in peaks.items() if peak.is_stale]
    # While their checks are in flight, peaks are worth more than scouts, in their old order.
    names = [name for _, name in sorted(stale)]
    if fresh:
        _, leader = min(fresh)
        needs = (_need(name, peaks[name], peaks[leader], motion) for _, name in fresh)
        names[:0] = [name for *_, name in sorted(filter(None, needs))]
        names += [leader] * (rng.random() < POLISH_SHARE)
    return [name for name in names if peaks[name].has_room]


def _need(name: int, peak: Peak, leader: Peak, motion: Motion) -> tuple[float, float, int] | None:
    """The score that a peak is hoped to reach, and its name, unless it can be left alone."""
    if peak.idle >= PATIENCE:
        return None
    violation, (loss,) = peak.best.score
    least_violation, (least_loss,) = leader.best.score
    hope = loss - peak.slope * peak.radius
    if (violation, hope) <= (least_violation, least_loss):
        pays = peak.radius * motion.trials_left > PAYBACK * len(peak.centre) * motion.shift
        is_needy = pays or violation > 0  # A feasible point is worth any precision.
    elif peak.radius <= CLOSE_ENOUGH * motion.shift:
        is_needy = False
    elif not peak.slope or violation > least_violation:
        is_needy = True
    else:
        is_needy = peak.slope * peak.radius > DOUBT * (loss - least_loss)
    return (violation, hope, name) if is_needy else None
