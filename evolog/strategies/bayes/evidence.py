"""What a search remembers of its trials: all of a short run, and a digest of a long one."""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from evolog.engine.state.goals import Score
from evolog.engine.strategy import Curve
from evolog.space import Units
from evolog.strategies.penalties import LARGEST, penalised

CAPACITY = 256
"""The most records that a model is fitted to. A fit's cost grows with the cube of this."""
KEPT_BEST = 80
KEPT_LATEST = 48
KEPT_APART = 80
BLOWUP = 50.0
"""A loss has blown up if it lies this many times as far from the best as the next lower one."""


class Record(NamedTuple):
    """How one trial ended."""

    row: Units
    score: Score | None = None
    """None for a failure, and for an infinite loss, which gives a model no more than one does."""
    excesses: tuple[float, ...] = ()
    samples: int = 1
    pruned_at: int | None = None
    """The step of a pruned trial's last report, which then stands as its score."""
    curve: Curve = ()
    """Its finite reports."""

    @property
    def finished(self) -> bool:
        return self.score is not None and self.pruned_at is None


class Evidence:
    """Records by trial, oldest first, and never more than CAPACITY of them."""

    def __init__(self) -> None:
        self._records: dict[int, Record] = {}

    def add(self, trial: int, record: Record) -> None:
        self._records[trial] = record
        if len(self._records) > CAPACITY:
            self._thin()

    def __contains__(self, trial: int) -> bool:
        return trial in self._records

    def discard(self, trial: int) -> None:
        self._records.pop(trial, None)

    def records(self) -> list[Record]:
        return list(self._records.values())

    def _thin(self) -> None:
        """Keep the best, the latest, and of the rest those that lie farthest from all kept."""
        records = self.records()
        kept = {*best_first(records)[:KEPT_BEST], *range(len(records))[-KEPT_LATEST:]}
        rows = np.nan_to_num([record.row for record in records], nan=0.5)
        gaps = np.min([_squared_distances(rows, index) for index in kept], axis=0)
        for _ in range(KEPT_APART):
            farthest = int(gaps.argmax())
            kept.add(farthest)
            gaps = np.minimum(gaps, _squared_distances(rows, farthest))
        self._records = {t: r for i, (t, r) in enumerate(self._records.items()) if i in kept}


def best_first(records: list[Record]) -> list[int]:
    """The indices of the records that have a score.

    The finished ones lead: feasible first, then by how many others beat them. The rest follow by
    how far they got, and then by their last report.
    """
    cut = {i: (-(r.pruned_at or 0), r.score) for i, r in enumerate(records) if r.score}
    rest = sorted((i for i in cut if not records[i].finished), key=cut.__getitem__)
    scores = {i: r.score for i, r in enumerate(records) if r.score and r.finished}
    if not scores:
        return rest
    violations = np.array([score.violation for score in scores.values()])
    losses = np.array([score.losses for score in scores.values()])
    no_worse = np.logical_and.reduce([column <= column[:, None] for column in losses.T])
    beaten_by = (no_worse & ~no_worse.T & (violations <= violations[:, None])).sum(axis=1)
    indices = list(scores)
    return [indices[rank] for rank in np.lexsort((beaten_by, violations))] + rest


def without_penalties(records: list[Record]) -> list[Record]:
    """The records, with those that have a penalty in a loss or an excess turned into failures."""
    rows = {i: r.score.losses + r.excesses for i, r in enumerate(records) if r.score and r.finished}
    if not rows:
        return records
    marks = dict(zip(rows, penalised(np.array([*rows.values()])), strict=True))
    return [Record(r.row) if marks.get(i) else r for i, r in enumerate(records)]


def without_blowups(records: list[Record]) -> list[Record]:
    """The records, with a few losses that dwarf all others turned into failures.

    The model of failures can tell a region that diverges from a trial that did so by chance. That
    of the loss can't, and would take the whole objective for rugged.
    """
    losses = {
        index: min(max(r.score.losses[0], -LARGEST), LARGEST)
        for index, r in enumerate(records)
        if r.score and not r.score.violation and len(r.score.losses) == 1
    }
    ordered = sorted(losses.values())
    worst_third = ordered[len(ordered) - len(ordered) // 3 - 1 :]
    for sound, loss in pairwise(worst_third):
        if loss - ordered[0] > BLOWUP * (sound - ordered[0]) > 0:
            return [
                Record(r.row) if losses.get(index, sound) > sound else r
                for index, r in enumerate(records)
            ]
    return records


def is_finite(score: Score) -> bool:
    return all(map(math.isfinite, score.losses))


def _squared_distances(rows: Units, index: int) -> Units:
    return np.asarray(np.square(rows - rows[index]).sum(axis=1))
