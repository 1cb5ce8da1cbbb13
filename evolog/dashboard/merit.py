"""How each trial of a scene stands: its marks, its rank, and who goes before whom."""

from functools import cached_property

import numpy as np

from evolog.engine.state.ranking import Entry
from evolog.plots.scene import Array, Scene, Standing

_MARKS = {Standing.best: "best", Standing.outside: "not eligible", Standing.old: "old"}


class Merit:
    """Each array has an entry for each trial, by id."""

    def __init__(self, scene: Scene) -> None:
        self._scene, self._epoch = scene, scene.epochs.get(scene.epoch)

    @cached_property
    def ranks(self) -> Array:
        """From 1, in the order of `History.ranked`. 0 for a trial that can't be the best."""
        ranks = np.zeros(len(self._scene.trials), int)
        if self._epoch and self._epoch.objective.noisy:
            ranked = np.array(self._scene.ranked(), int)
        elif self._epoch:  # the same, at a twentieth of the cost
            ranked = self._epoch.contenders.ids[np.lexsort(self._epoch.contenders.losses.T[::-1])]
        else:
            return ranks
        ranks[ranked] = np.arange(len(ranked)) + 1
        return ranks

    @cached_property
    def means(self) -> dict[int, Entry]:
        """In a noisy run, each ranked point's mean, under its latest trial."""
        if not (self._epoch and self._epoch.objective.noisy):
            return {}
        return {entry.trial: entry for entry in self._epoch.means}

    @cached_property
    def is_infeasible(self) -> Array:
        """Whether it has a result that breaks the constraints of its own epoch."""
        mask = np.zeros(len(self._scene.trials), bool)
        for epoch in self._scene.epochs.values():
            mask[epoch.results.ids] = ~epoch.results.feasible
        return mask

    @cached_property
    def is_on_front(self) -> Array:
        """With one goal, none is."""
        return np.isin(np.arange(len(self._scene.trials)), self._scene.front)

    @cached_property
    def tiers(self) -> Array:
        """Scores compare only within a tier. The ranked trials' is 0, and a higher is worse."""
        standings = self._scene.standings
        is_old, is_unscored = standings == Standing.old, standings == Standing.unscored
        flaws = [standings == Standing.outside, self.is_infeasible, is_old, is_unscored]
        tiers: Array = np.packbits([self.ranks == 0, *flaws], axis=0, bitorder="little")[0]
        return tiers

    def marks(self, id: int) -> list[str]:
        """What a reader must know before comparing this trial's score with another's."""
        mark = _MARKS.get(self._scene.standings[id])
        more = {"front": self.is_on_front[id], "infeasible": self.is_infeasible[id]}
        return ([mark] if mark else []) + [name for name, applies in more.items() if applies]
