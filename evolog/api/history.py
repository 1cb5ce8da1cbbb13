"""A run as users read it."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evolog import checks
from evolog.api import summary, table
from evolog.engine.state.events import Event
from evolog.engine.state.run import RunState
from evolog.engine.state.snapshot import Snapshot
from evolog.engine.storage.folders import Folders
from evolog.space import Space

if TYPE_CHECKING:
    import pandas as pd


class History(Snapshot):
    """A run as it stood after one event. It never changes, even while the run goes on.

    >>> import evolog
    >>> history = evolog.minimize(lambda params: params["n"] ** 2, {"n": evolog.Int(-1, 3)})
    >>> history.best.params, len(history.trials), [trial.value for trial in history.top(3)]
    ({'n': 0}, 5, [0.0, 1.0, 1.0])

    Every search returns one, and `replay` reads one from a log.
    """

    def at(self, upto: int) -> "History":
        """The same run after event `upto`, or this history if that lies beyond it."""
        upto = checks.whole("upto", upto, 0, ", the number of an event")
        return History(self.run_state, min(upto, self.seq), self.chosen_epoch)

    def in_epoch(self, epoch: int) -> "History":
        """The same trials, ranked as that epoch ranks them: `best`, `top` and charts follow it."""
        epochs = sorted(self.run_state.objectives(self.seq))
        if checks.whole("epoch", epoch, 0) not in epochs:
            raise checks.refusal("epoch", epoch, f"one of the run's, from 0 to {len(epochs) - 1}")
        return History(self.run_state, self.seq, int(epoch))

    def to_dataframe(self) -> "pd.DataFrame":
        """A row for each trial. Needs the `tables` extra."""
        return table.to_dataframe(self)

    @cached_property
    def _folders(self) -> Folders:
        return Folders(self.run_state, self.seq)

    def folder(self, trial: int) -> Path | None:
        return self._folders.of(trial)

    def __repr__(self) -> str:
        best = self.best and self.best.value
        return f"<History of {len(self.trials)} trials, epoch {self.epoch}, best {best}>"

    def _repr_html_(self) -> str:
        return summary.as_html(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self.events, self.space, self.chosen_epoch, self.run_state.file)


def _restore(
    events: list[Event], space: Space | None, epoch: int | None = None, file: Path | None = None
) -> History:
    state = RunState(events)
    state.file = file
    history = History(state, state.seq, epoch)
    if space and history.objective:
        state.bind(history.objective, space)
    return history
