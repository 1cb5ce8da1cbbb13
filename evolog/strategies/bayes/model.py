"""What the evidence says about the whole space: the models, and the acquisition made of them."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from evolog.space import Units
from evolog.strategies.bayes import acquisition as terms
from evolog.strategies.bayes.acquisition import Acquisition, Term
from evolog.strategies.bayes.cube import Cube, Embedding, Floats
from evolog.strategies.bayes.evidence import Record, final_losses
from evolog.strategies.bayes.process import KERNELS, Data, Process, fit, prior
from evolog.strategies.bayes.warp import Warp, margins, squeezed
from evolog.strategies.repair import binding

LEADERS = 5
"""How many of the best results the search for the next point looks around."""
AUGMENTATION = 0.05
"""The weight of the sum beside the maximum in a scalarisation, as in ParEGO (Knowles, 2006)."""
PRUNED_NOISE = 4.0
"""The noise of a pruned trial's stand-in, as a multiple of a result's."""
CAUTION = 8.0
"""The power of the chance of not failing. A failure says nothing of the loss, so the loss's model
goes on promising much in a failing region, and the plain chance would not outweigh that."""
MOST_SIDES = 12
"""The most processes for constraints, which bounds the cost of a long array."""


class Model:
    """Gaussian processes for the loss, for each constraint, and for failing.

    `kernels` holds the parameters of earlier fits by the name of their process. They are used as
    they are or, with `refit`, as the start of a new fit. At least one trial must have finished.
    """

    def __init__(
        self,
        cube: Cube,
        records: list[Record],
        pending: list[Units],
        *,
        kernel: str,
        kernels: Mapping[str, list[float]],
        refit: bool,
    ) -> None:
        self._kernel, self._earlier, self._refit = KERNELS[kernel], kernels, refit
        self._dimensions = cube.dimensions
        self.fitted: dict[str, list[float]] = {}
        """The parameters of the processes that had to be fitted, for the next model's `kernels`."""
        rows = np.array([record.row for record in records] + pending)
        self.embed = Embedding(cube, rows)
        self._features, self._pending = np.split(self.embed(rows), [len(records)])
        self._failed = np.array([record.score is None for record in records])
        self._scored = [record for record in records if record.score]
        self._rows = rows[: len(records)][~self._failed]
        self._finished = np.array([record.finished for record in self._scored])
        self._violations = np.array([r.score.violation for r in records if r.score])
        self._feasible = self._finished & (self._violations == 0)
        self._losses = final_losses(self._scored).T
        self._noise_shares = np.array(
            [1 / record.samples if record.finished else PRUNED_NOISE for record in self._scored]
        )

    def first_loss(self) -> tuple[Process, Warp]:
        """The process of the first goal's warped losses, and the warp."""
        losses = self._losses[0]
        warp = Warp(losses)
        name = "loss" if len(self._losses) == 1 else "first loss"
        return self._of_losses(name, warp(losses)), warp

    def acquisition(
        self, promise: Callable[[float], Term], weights: Floats
    ) -> tuple[Acquisition, Units]:
        """The acquisition, and the rows of the best results.

        `promise` makes the loss's term from the best target so far. `weights` weigh the goals.
        """
        losses = self._losses[0] if len(weights) == 1 else self._scalarised(weights)
        warp = Warp(losses)
        process = self._of_losses("loss", warp(losses))
        # The model's view of the results, since the lowest of noisy ones is mostly luck.
        means = process.predict(self._features[~self._failed]).mean
        order = np.lexsort((means, self._violations, ~self._finished))
        chances = self._chances()
        term: Term
        if warp.flat or not self._feasible.any():
            process, term = self._explored(process, -np.inf), terms.log_deviation
        else:
            best = float(means[order[0]])
            process, term = self._explored(process, best), promise(best)
        return Acquisition([(process, term), *chances]), self._rows[order[:LEADERS]]

    def _scalarised(self, weights: Floats) -> Floats:
        """The augmented Chebyshev distance from the ideal point, with each goal on one scale."""
        warped = np.array([Warp(losses)(losses) for losses in self._losses])
        weighted = weights[:, None] * (warped - warped.min(axis=1, keepdims=True))
        distances: Floats = weighted.max(axis=0) + AUGMENTATION * weighted.sum(axis=0)
        return distances

    def _explored(self, process: Process, best: float) -> Process:
        """The process with nothing left to learn at points that failed or are in flight.

        Each is believed to score as predicted, and no better than `best`.
        """
        features = np.vstack([self._features[self._failed], self._pending])
        if not len(features):
            return process
        return process.assuming(features, np.maximum(process.predict(features).mean, best))

    def _chances(self) -> list[tuple[Process, Term]]:
        """A term for keeping each bound that some trial broke, and one for not failing."""
        chances: list[tuple[Process, Term]] = []
        finished = self._features[~self._failed][self._finished]
        shares = self._noise_shares[self._finished]
        table = np.array([r.excesses for r in self._scored if r.finished])
        for name, excesses in _modelled(table).items():
            targets, limit = margins(excesses)
            process = self._process(f"constraint {name}", finished, targets, shares)
            chances.append((process, partial(terms.log_chance, limit=limit)))
        if self._failed.any():
            signs = np.where(self._failed, 1.0, -1.0)
            process = self._process("failure", self._features, signs, np.ones(len(signs)))
            chances.append((process, partial(terms.log_chance, limit=0.0, power=CAUTION)))
        return chances

    def _of_losses(self, name: str, targets: Floats) -> Process:
        return self._process(name, self._features[~self._failed], targets, self._noise_shares)

    def _process(self, name: str, features: Floats, targets: Floats, shares: Floats) -> Process:
        data = Data(features, self.embed.axes, targets, shares)
        logs, earlier = prior(self._dimensions)[0], self._earlier.get(name, [])
        # A log of 0.1.0 has length scales for fixed parameters too.
        if is_known := len(earlier) == len(logs):
            logs = np.array(earlier)
        # Equal targets would only drive the length scales to their bounds.
        if (self._refit or not is_known) and np.ptp(targets):
            logs = fit(self._kernel, logs, data).round(2)
            self.fitted[name] = logs.tolist()
        return Process(self._kernel, logs, data)


def _modelled(table: Floats) -> dict[int | str, Floats]:
    """The columns of excesses that some trial broke. If they are many, one stands for the rest."""
    broken = binding(table).tolist()
    own = broken if len(broken) <= MOST_SIDES else broken[: MOST_SIDES - 1]
    columns: dict[int | str, Floats] = {side: table[:, side] for side in sorted(own)}
    if rest := broken[len(own) :]:
        columns["rest"] = np.max([squeezed(table[:, side]) for side in rest], axis=0)
    return columns
