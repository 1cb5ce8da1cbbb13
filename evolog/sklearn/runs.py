"""Running the engine over an estimator's folds."""

import logging
import sys
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from evolog.api.blocking import block_on
from evolog.api.history import History
from evolog.api.options import Checked
from evolog.api.session import Session, opened
from evolog.engine.evaluator import Concurrency, Evaluator
from evolog.engine.outcome import Outcome
from evolog.engine.state import events
from evolog.engine.state.ranking import Ranking
from evolog.engine.state.run import RunState
from evolog.engine.state.snapshot import Trial
from evolog.engine.storage.reader import load
from evolog.errors import ObjectiveError, UsageError
from evolog.evaluators.local import Inline, Launch, OnThread
from evolog.sklearn.fitting import ByFold, FitFold
from evolog.sklearn.spaces import relabelled
from evolog.space import Space

logger = logging.getLogger("evolog")

_ON_A_COPY = ContextVar("on a copy", default=False)


class FoldSearch:
    """One fit's search, which may first try itself on the runs that it could go on from."""

    def __init__(
        self,
        fit: FitFold,
        space: Space,
        options: Checked,
        target: str | None,
        evaluator: Evaluator,
        concurrency: Concurrency,
    ) -> None:
        self._fit, self._space, self._target = fit, space, target
        self._options = options | {"remarks": False}
        self._evaluator, self._concurrency = evaluator, concurrency
        self._checks: dict[int, list[Outcome]] = {}

    def holds(self, state: RunState) -> bool:
        """Whether a run's results are this search's too. It checks a copy in memory."""
        began, epoch = state.seq, state.objective().epoch
        if not any("folds" in (told.extras or ()) for told in state.results(epoch)):
            return False

        async def check(session: Session, options: Checked) -> None:
            await session.search(self._fit, options | {"trials": 0, "progress": False})

        # What the copy would say is of no run that the user has. Other threads' notices still pass.
        logger.addFilter(quiet := lambda _: not _ON_A_COPY.get())
        token = _ON_A_COPY.set(True)
        try:
            self._with_session({"state": state, "learn_from": None}, state, check)
        except (ObjectiveError, UsageError):  # as with another seed
            return False
        finally:
            _ON_A_COPY.reset(token)
            logger.removeFilter(quiet)
        if state.objective().epoch != epoch:
            return False
        self._checks = defaultdict(list)
        for x in state.every(events.Checked, after=began):
            self._checks[x.trial].append(Outcome(x.status, x.result, x.extras, x.error, x.duration))
        return True

    def run(self, log: Path | None, trials: int | None) -> History:
        """Search until this many trials count. Those that no longer do cost no budget."""

        async def search(session: Session, options: Checked) -> None:
            if session.history.trials:  # first settle which of those count
                await session.search(self._fit, options | {"trials": 0, "progress": False})
            history = session.history
            spent, inside = len(history.trials), len(counting(history))
            budget = sys.maxsize if trials is None else trials + spent - inside
            await session.search(self._fit, options | {"trials": budget})
            if len(session.history.trials) == spent:
                logger.warning(
                    "The log has %d trials in this space already, so nothing new was tried. Raise "
                    "`trials` to search on.",
                    inside,
                )

        return self._with_session(
            {"log": log}, load(log) if log and log.exists() else RunState(), search
        )

    def _with_session(
        self, where: Checked, state: RunState, work: Callable[[Session, Checked], Awaitable[Any]]
    ) -> History:
        options: Checked = self._options | where | {"space": relabelled(self._space, state)}
        in_turn, window = bool(options["pruner"]), options.get("ordered")

        async def main(on_caller: Launch) -> History:
            is_inline = isinstance(self._evaluator, Inline)
            evaluator = OnThread(on_caller) if is_inline else self._evaluator
            async with opened(options) as session, evaluator.open(self._concurrency) as workers:
                await workers.prepare(self._fit)
                by_fold = ByFold(workers, self._fit, self._target, in_turn, window)
                by_fold.checks = self._checks
                await work(session, options | {"evaluator": by_fold})
            return session.history

        return block_on(main)


def counting(history: History) -> list[Trial]:
    """The trials that are of the current problem."""
    state = history.run_state
    objective = state.objective(history.seq)
    covers = Ranking(state, objective).covers
    return [history.trials[x.trial] for x in state.asks(objective.epoch, history.seq) if covers(x)]
