"""Which results count, and which of them are best. The one definition of `best` is here."""

from collections.abc import Iterable, Iterator

import numpy as np
from msgspec import Struct

from evolog.engine.outcome import Status
from evolog.engine.state.events import Asked, ObjectiveSet, Origin, Told
from evolog.engine.state.goals import Score
from evolog.engine.state.run import Ledger
from evolog.space import Key


class Entry(Struct, frozen=True, order=True, gc=False):
    """A ranked result. Entries sort best first, and the earlier trial wins a tie."""

    score: Score
    trial: int
    metrics: dict[str, float]
    samples: int = 1
    replaces: int | None = None
    confirmed: bool = True
    """False for a noisy result that the run has sampled once, which may be mere luck."""


class Scorer:
    """Turns results into entries under one objective. In a noisy run it averages by point."""

    def __init__(self, ledger: Ledger, objective: ObjectiveSet) -> None:
        self.objective = objective
        self.space = ledger.space(objective)
        self.means: dict[Key, Entry] = {}

    def covers(self, asked: Asked) -> bool:
        """Whether a trial is of this epoch and inside this space."""
        return (
            asked.epoch == self.objective.epoch
            # A check may have met the next objective, so its result ranks nowhere.
            and asked.origin is not Origin.watch
            and (asked.seq > self.objective.seq or self.space.holds(asked.point))
        )

    def add(self, asked: Asked, told: Told) -> Entry | None:
        """The entry that a covered trial's result makes, if it has a score."""
        metrics = told.metrics
        score = self.objective.goals.score(metrics) if told.status is Status.done else None
        if score is None:
            return None
        if not self.objective.noisy:
            return Entry(score, asked.trial, metrics)
        key = self.space.key(asked.point)
        entry = Entry(score, asked.trial, metrics, confirmed=asked.origin is Origin.added)
        if old := self.means.get(key):
            n = old.samples
            mean = {
                name: (old.metrics.get(name, x) * n + x) / (n + 1) for name, x in metrics.items()
            }
            entry = Entry(
                self.objective.goals.score(mean) or score, asked.trial, mean, n + 1, old.trial
            )
        self.means[key] = entry
        return entry


def entries(ledger: Ledger, objective: ObjectiveSet, upto: int, after: int = 0) -> Iterable[Entry]:
    """The results told between two events that count under an objective, one a point if noisy."""
    scorer = Scorer(ledger, objective)
    results = (
        ((ledger.asked[e.trial], e) for e in ledger.events[after:upto] if isinstance(e, Told))
        if after
        else ((a, ledger.result(a.trial, upto)) for a in ledger.trials_of(objective.epoch, upto))
    )
    scored: Iterator[Entry] = (
        entry
        for asked, told in results
        if told and scorer.covers(asked) and not ledger.retraction(asked.trial, upto)
        if (entry := scorer.add(asked, told))
    )
    if not objective.noisy:
        return scored
    for _ in scored:
        pass
    return scorer.means.values()


def standing(entry: Entry) -> tuple[float, bool, Score, int]:
    """The sort key for `best`: feasible first, then confirmed, then by score."""
    return entry.score.violation, not entry.confirmed, entry.score, entry.trial


def best(candidates: Iterable[Entry]) -> Entry | None:
    """The best feasible entry."""
    top = min(candidates, key=standing, default=None)
    return top if top and not top.score.violation else None


def pareto_front(candidates: Iterable[Entry]) -> list[Entry]:
    """The feasible entries that no other dominates, in order of the first goal."""
    ranked = sorted(entry for entry in candidates if not entry.score.violation)
    losses = np.array([entry.score.losses for entry in ranked])
    front: list[Entry] = []
    # In sorted order only an earlier entry can dominate, so the front never loses a member.
    for entry, row in zip(ranked, losses, strict=True):
        ties_last = front and front[-1].score == entry.score
        if ties_last or not (losses[: len(front)] <= row).all(axis=1).any():
            losses[len(front)] = row
            front.append(entry)
    return front
