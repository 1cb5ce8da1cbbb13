"""What Bayes believed of the objective, at any moment of a logged run.

The model is built again from the log, so this needs neither the objective nor a live run.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from evolog.api.defaults import REGISTRY
from evolog.api.history import History
from evolog.engine.decide.proposer import Proposer
from evolog.engine.decide.verification import proposers
from evolog.engine.state.events import Asked, Origin
from evolog.errors import UsageError
from evolog.strategies.bayes import BayesSearch
from evolog.strategies.kernels import Floats

__all__ = ["Posterior", "posterior", "steps"]

Points = Sequence[Mapping[str, Any]]


class Posterior(NamedTuple):
    """The model of the first goal, in its units and sign. Arrays have an entry for each point."""

    seq: int
    """The moment: `history.at(seq)` holds the trials so far."""
    mean: Floats
    """The central estimate: the objective is as likely to lie above it as below."""
    deviation: Floats
    """That of a normal distribution with a band as wide."""
    low: Floats
    high: Floats
    """The ends of the 95% band, which is wider on the side of bad results."""
    acquisition: Floats
    """How much each point promises, from 0 up. Its scale differs from one moment to the next."""
    next: dict[str, Any] | None
    """The parameters that Bayes offers next. None if every point is taken."""


def posterior(history: History, points: Points) -> Posterior:
    """The model at these points, given every result in `history`.

        grid = [{"x": x} for x in np.linspace(0, 10, 200)]
        posterior(history, grid).mean, posterior(history.at(40), grid).next

    Raises a UsageError if the strategy is not Bayes, or if there is no result yet.
    """
    if not (history.strategy and history.strategy.name == "bayes"):
        name = history.strategy.name if history.strategy else "not chosen yet"
        raise UsageError(
            f"Only Bayes has a posterior, and at event {history.seq} the strategy is {name}."
        )
    (proposer,) = proposers(history, [history.seq], REGISTRY.rebuild)
    assert proposer is not None
    proposer.hear()
    offer = proposer.peek(1)[1].rows
    found = _read(proposer, points, proposer.space.params_of(offer)[0] if offer else None)
    if found is None:
        raise UsageError(f"Bayes has no result by event {history.seq}, and so no posterior.")
    return found


def steps(
    history: History, points: Points, trials: Iterable[int] | None = None
) -> Iterator[Posterior]:
    """The model as it stood when Bayes chose each of these trials, in one pass over the log.

    The default is every trial since the last change of objective or strategy. Trials that Bayes
    didn't choose, or chose before it had a result, are passed over.
    """
    asks = _own_asks(history, trials)
    before = proposers(history, (asked.seq - 1 for asked in asks), REGISTRY.rebuild)
    for asked, proposer in zip(asks, before, strict=True):
        assert proposer is not None
        proposer.hear(asked.heard)
        if found := _read(proposer, points, proposer.space.params(asked.point)):
            yield found


def _own_asks(history: History, trials: Iterable[int] | None) -> list[Asked]:
    asks = history.run_state.every(Asked, history.seq)
    if trials is None:
        since = max(event.seq if event else 0 for event in (history.objective, history.strategy))
        wanted = {asked.trial for asked in asks if asked.seq > since}
    else:
        wanted = set(trials)
    return [
        asked
        for asked in asks
        if asked.trial in wanted
        and asked.origin is Origin.strategy
        and (strategy := history.at(asked.seq).strategy)
        and strategy.name == "bayes"
    ]


def _read(proposer: Proposer, points: Points, next: dict[str, Any] | None) -> Posterior | None:
    assert isinstance(proposer.search, BayesSearch)
    belief = proposer.search.belief([proposer.space.point(params) for params in points])
    if belief is None:
        return None
    sign = proposer.objective.goals.sign
    low, high = (belief.low, belief.high) if sign > 0 else (-belief.high, -belief.low)
    mean, deviation = sign * belief.mean, belief.deviation
    return Posterior(proposer.position, mean, deviation, low, high, belief.acquisition, next)
