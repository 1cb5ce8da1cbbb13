"""A strategy's state at any moment of a logged run."""

from collections.abc import Iterable, Iterator
from functools import partial

from evolog.api.defaults import REGISTRY
from evolog.api.history import History
from evolog.engine.decide.verification import proposers
from evolog.engine.state.snapshot import Trial
from evolog.engine.strategy import Search, Strategy


def population(history: History, *, strategies: Iterable[type[Strategy]] = ()) -> list[Trial]:
    """The trials that the strategy breeds from. Use `history.at(seq)` for an earlier moment."""
    search = search_at(history, strategies=strategies)
    return [history.trials[id] for id in search.population()] if search else []


def search_at(history: History, *, strategies: Iterable[type[Strategy]] = ()) -> Search | None:
    """The strategy's running state, having observed every result so far, or None."""
    (proposer,) = proposers(
        history, [history.seq], partial(REGISTRY.rebuild, own=tuple(strategies))
    )
    if proposer is None:
        return None
    proposer.hear()
    return proposer.search


def searches(
    history: History, moments: Iterable[int], *, strategies: Iterable[type[Strategy]] = ()
) -> Iterator[Search | None]:
    """The state after each of these events, in one pass if they ascend. Use each before the next.

    Before the history's last event, it has observed only the results that its last ask had.
    """
    moments = [min(seq, history.seq) for seq in moments]
    rebuild = partial(REGISTRY.rebuild, own=tuple(strategies))
    for seq, proposer in zip(moments, proposers(history, moments, rebuild), strict=True):
        if proposer and seq == history.seq:
            proposer.hear()
        yield proposer.search if proposer else None
