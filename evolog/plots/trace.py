"""A strategy's population and rates along a run, from one pass that can pause and go on."""

import logging
import math
import time
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from evolog.api.defaults import REGISTRY
from evolog.api.history import History
from evolog.engine.decide.verification import proposers
from evolog.engine.state.events import Closed, Stopped, StrategySet
from evolog.engine.state.run import RunState
from evolog.engine.strategy import Strategy
from evolog.errors import UsageError

logger = logging.getLogger("evolog")

DENSE_TRIALS = 256
"""So many trials are sampled one by one, and later ones ever more thinly."""


class Sample(NamedTuple):
    """What the strategy held after one event."""

    seq: int
    trials: int
    """How many had been asked."""
    members: Sequence[int]
    rates: Mapping[str, float]


class Trace:
    """Samples of a run's strategy. There are none while its code is not among `strategies`."""

    def __init__(self, state: RunState, strategies: Iterable[type[Strategy]]) -> None:
        self.samples: list[Sample] = []
        self._state, self._own = state, tuple(strategies)
        self._trial = 0
        self._seq: float = 0
        self._moments: deque[int] = deque()
        moments = iter(self._moments.popleft, None)
        self._proposers = proposers(History(state, 0), moments, self._rebuild)

    def extend(self, upto: int, seconds: float = math.inf) -> bool:
        """Go on toward event `upto` for about this long, and say whether it got there."""
        deadline, state = time.monotonic() + seconds, self._state
        while self._trial < state.trials(upto):
            if time.monotonic() >= deadline:
                return False
            self._sample(state.asked(self._trial).seq, settled=False)
            self._trial += self._trial // DENSE_TRIALS + 1
        if upto and isinstance(state.event(upto), Stopped | Closed):
            self._sample(upto, settled=True)
        return True

    def finish(self, upto: int) -> None:
        """Go to event `upto` and take in every result so far, as the next ask might not."""
        self.extend(upto)
        self._sample(upto, settled=True)

    def _sample(self, seq: int, settled: bool) -> None:
        if seq <= self._seq:
            return
        self._seq = seq
        self._moments.append(seq)
        try:
            if proposer := next(self._proposers):
                if settled:
                    proposer.hear()
                search, trials = proposer.search, self._state.trials(seq)
                self.samples.append(Sample(seq, trials, [*search.population()], {**search.rates()}))
        except Exception as error:  # a run must stay readable when its strategy's code has changed
            logger.warning("The charts lack the population and rates from event %d: %r", seq, error)
            self._seq = math.inf

    def _rebuild(self, event: StrategySet) -> Any:
        try:
            return REGISTRY.rebuild(event, self._own)
        except UsageError:
            return None
