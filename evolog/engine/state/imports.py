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


def has_worked(state: RunState, epoch: int | None = None) -> bool:
    """Whether an epoch, or any, has a result of its own. An import says nothing of that."""
    if not state.has_imports:
        return any(map(state.results, range(state.next_epoch()) if epoch is None else [epoch]))
    stretches = (x for x in state.stretches(NOW) if epoch in (None, x.manner.epoch))
    return any(not _is_imported(x) and _has_result(state, x) for x in stretches)


def are_unclaimed(state: RunState) -> bool:
    """Whether the current epoch's results are all imported, and so are the next objective's.

    An objective that was tried and never gave a result has no claim: its successor is the fix.
    """
    if not state.has_imports:
        return False
    epoch = state.objective().epoch
    kinds = {_is_imported(x) for x in state.stretches(NOW) if x.manner.epoch == epoch}
    is_open = False in kinds or state.identity(epoch) is None
    return True in kinds and is_open and not has_worked(state, epoch)


def stranded(state: RunState) -> list[int]:
    """The latest imports, if the run has left their epoch before it had another result."""
    found: list[Stretch] = []
    for stretch in reversed([*state.stretches(NOW)]) if state.has_imports else ():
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
