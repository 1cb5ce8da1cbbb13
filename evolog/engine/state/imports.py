"""Which trials were imported, and whether the run's own objective has spoken since."""

from collections.abc import Iterator

from evolog.engine.outcome import Status
from evolog.engine.state.columns import Stretch
from evolog.engine.state.events import Origin
from evolog.engine.state.run import NOW, RunState


def trials(state: RunState, epoch: int | None = None) -> Iterator[int]:
    """The ids of those of one epoch, or of all."""
    for stretch in filter(_is_imported, state.stretches(NOW)):
        if epoch in (None, stretch.manner.epoch):
            yield from stretch.trials


def are_all(state: RunState) -> bool:
    """Whether the run has no other trial."""
    return all(map(_is_imported, state.stretches(NOW)))


def are_unclaimed(state: RunState) -> bool:
    """Whether the current epoch's results are all imported, and so are the next objective's.

    An objective that was tried and never gave a result has no claim: its successor is the fix.
    """
    epoch = state.objective().epoch
    stretches = [x for x in state.stretches(NOW) if x.manner.epoch == epoch]
    own = [x for x in stretches if not _is_imported(x)]
    if len(own) == len(stretches) or any(_has_result(state, x) for x in own):
        return False
    return bool(own) or state.identity(epoch) is None


def stranded(state: RunState) -> list[int]:
    """The latest imports, if the run has left their epoch before it had another result."""
    found: list[Stretch] = []
    for stretch in reversed([*state.stretches(NOW)]):
        if _is_imported(stretch):
            found.append(stretch)
        elif _has_result(state, stretch):
            break
    if not found or (epoch := found[0].manner.epoch) == state.objective().epoch:
        return []
    return sorted(trial for x in found if x.manner.epoch == epoch for trial in x.trials)


def _is_imported(stretch: Stretch) -> bool:
    return stretch.manner.origin is Origin.imported


def _has_result(state: RunState, stretch: Stretch) -> bool:
    return any(told and told.status is Status.done for told in map(state.told, stretch.trials))
