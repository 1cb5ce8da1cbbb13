"""What the evidence says about the whole space: the models, and the acquisition made of them."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from evolog.engine.state import dominance
from evolog.space import Units
from evolog.strategies.bayes import acquisition as terms
from evolog.strategies.bayes.acquisition import Acquisition, Promise, Term
from evolog.strategies.bayes.bowl import bowl
from evolog.strategies.bayes.cube import Branch, Cube, Embedding
from evolog.strategies.bayes.evidence import Record
from evolog.strategies.bayes.process import Basis, Data, Process, fit, prior
from evolog.strategies.bayes.sources import Means, Source
from evolog.strategies.bayes.stand_ins import final_losses
from evolog.strategies.bayes.volume import LogVolume
from evolog.strategies.bayes.warp import Warp, margins, squeezed
from evolog.strategies.kernels import KERNELS, Floats
from evolog.strategies.repair import binding

LEADERS = 5
"""How many of the best results the search for the next point looks around."""
CAUTION = 8.0
"""The power of the chance of not failing. A failure says nothing of the loss, so the loss's model
goes on promising much in a failing region, and the plain chance would not outweigh that."""
MOST_SIDES = 12
"""The most processes for constraints, which bounds the cost of a long array."""


class Model:
    """Gaussian processes for each goal, for each constraint, and for failing.

    `kernels` holds the parameters of earlier fits by the name of their process. They are used as
    they are or, with `refit`, as the start of a new fit. If it `is_wary`, it uses `sources` only
    for the goals whose results agree with them. At least one record must have a score.
    """

    def __init__(
        self,
        cube: Cube,
        records: list[Record],
        pending: list[Units],
        sources: Sequence[Source] = (),
        *,
        kernel: str,
        kernels: Mapping[str, list[float]],
        refit: bool,
        is_wary: bool = False,
    ) -> None:
        self._kernel, self._earlier, self._refit = KERNELS[kernel], kernels, refit
        self._cube, self._sources, self._is_wary = cube, sources, is_wary
        self.fitted: dict[str, list[float]] = {}
        """The parameters of the processes that had to be fitted, for the next model's `kernels`."""
        rows = np.array([record.row for record in records] + pending)
        self.embed = Embedding(cube, np.vstack([rows, *(source.units for source in sources)]))
        self._features, self._pending = np.split(self.embed(rows), [len(records)])
        self._failed = np.array([record.score is None for record in records])
        self._scored = [record for record in records if record.score]
        self._rows = rows[: len(records)][~self._failed]
        self._finished = np.array([record.finished for record in self._scored])
        self._violations = np.array([r.score.violation for r in records if r.score])
        losses, self._noise_shares = final_losses(self._scored, cube.unordered)
        self._losses = losses.T
        # A forecast is as good as a result, unless there is more to a result than that.
        is_all = len(self._losses) == 1 and not any(r.excesses for r in self._scored)
        self._may_lead = self._finished | is_all
        self._feasible = self._may_lead & (self._violations == 0)

    def of_goal(self, goal: int) -> tuple[Process, Warp]:
        """The process of a goal's warped losses, and the warp."""
        losses = self._losses[goal]
        warp = Warp(losses)
        name, features = f"loss {goal}" if goal else "loss", self._features[~self._failed]
        basis = self._basis(goal, features, targets := warp(losses))
        return self._process(name, features, targets, self._noise_shares, basis), warp

    def acquisition(self, promise: Promise, branch: Branch) -> tuple[Acquisition, Units]:
        """The acquisition, and the rows of the best results. It is for beating a branch's best."""
        processes, warps = zip(*map(self.of_goal, range(len(self._losses))), strict=True)
        # The models' view of the results, since the lowest of noisy ones is mostly luck.
        means = _means(processes, self._features[~self._failed])
        front, leaders = self._best(means, branch)
        term: Term
        if all(warp.flat for warp in warps) or not self._feasible.any():
            processes, front, term = processes[:1], np.array([[-np.inf]]), terms.log_deviation
        elif len(processes) == 1:
            term = partial(promise, best=front[0])
        else:
            term = LogVolume(front, means.max(axis=0), promise)
        return Acquisition([(self._explored(processes, front), term), *self._chances()]), leaders

    def _best(self, means: Floats, branch: Branch) -> tuple[Floats, Units]:
        """The means of the best results, one unless there are several goals, and leading rows."""
        outside = ~self._cube.inside(branch, self._rows)
        standings = np.array([self._violations, ~self._may_lead, outside])
        order = np.lexsort((means[:, 0], *standings))
        equals = np.flatnonzero((standings[:, order[0]] == standings.T).all(axis=1))
        best = equals[dominance.front(means[equals])]
        return means[best], self._rows[best if len(best) > LEADERS else order[:LEADERS]]

    def _explored(self, processes: Sequence[Process], front: Floats) -> list[Process]:
        """The processes with nothing left to learn at points that failed or are in flight.

        Each is believed to score as predicted, and no better than the nearest of the `front`.
        """
        features = np.vstack([self._features[self._failed], self._pending])
        if not len(features):
            return [*processes]
        options = np.maximum(_means(processes, features)[:, None], front)
        believed = options[range(len(features)), options.sum(axis=2).argmin(axis=1)]
        return [p.assuming(features, own) for p, own in zip(processes, believed.T, strict=True)]

    def _chances(self) -> list[tuple[list[Process], Term]]:
        """A term for keeping each bound that some trial broke, and one for not failing."""
        chances: list[tuple[list[Process], Term]] = []
        finished = self._features[~self._failed][self._finished]
        shares = self._noise_shares[self._finished]
        table = np.array([r.excesses for r in self._scored if r.finished] or [()])
        for name, excesses in _modelled(table).items():
            targets, limit = margins(excesses)
            process = self._process(f"constraint {name}", finished, targets, shares)
            chances.append(([process], partial(terms.log_chance, limit=limit)))
        if self._failed.any():
            signs = np.where(self._failed, 1.0, -1.0)
            process = self._process("failure", self._features, signs, np.ones(len(signs)))
            chances.append(([process], partial(terms.log_chance, limit=0.0, power=CAUTION)))
        return chances

    def _basis(self, goal: int, features: Floats, targets: Floats) -> Basis | None:
        """What earlier runs say of a goal. Their shapes take the place of a bowl's."""
        if own := [source for source in self._sources if source.goal == goal]:
            means = Means(own, self.embed)
            if not self._is_wary or means.agrees(features, targets):
                return means
        return partial(bowl, numbers) if (numbers := len(self.embed.numbers)) else None

    def _process(
        self,
        name: str,
        features: Floats,
        targets: Floats,
        shares: Floats,
        basis: Basis | None = None,
    ) -> Process:
        data = Data(features, self.embed.axes, targets, shares, basis)
        is_known = name in self._earlier
        logs = np.array(self._earlier[name]) if is_known else prior(self._cube.dimensions)[0]
        # Equal targets would only drive the length scales to their bounds.
        if (self._refit or not is_known) and np.ptp(targets):
            logs = fit(self._kernel, logs, data).round(2)
            self.fitted[name] = logs.tolist()
        return Process(self._kernel, logs, data)


def _means(processes: Sequence[Process], features: Floats) -> Floats:
    return np.column_stack([process.predict(features).mean for process in processes])


def _modelled(table: Floats) -> dict[int | str, Floats]:
    """The columns of excesses that some trial broke. If they are many, one stands for the rest."""
    broken = binding(table).tolist()
    own = broken if len(broken) <= MOST_SIDES else broken[: MOST_SIDES - 1]
    columns: dict[int | str, Floats] = {side: table[:, side] for side in sorted(own)}
    if rest := broken[len(own) :]:
        columns["rest"] = np.max([squeezed(table[:, side]) for side in rest], axis=0)
    return columns
