"""An event-sourced, asynchronous optimization engine: searches that survive any crash.

history = evolog.minimize(loss, {"x": evolog.Float(-5, 5)}, trials=100, log="run.db")
"""

from typing import TYPE_CHECKING

from evolog import moved
from evolog.errors import (
    ConflictingResult,
    EvaluatorError,
    EvologError,
    LogError,
    MalformedResult,
    NothingToAsk,
    ObjectiveError,
    Retry,
    UnknownTrial,
    UsageError,
)
from evolog.lazy import exports

# Every worker process imports this package, and most need next to none of it.
if TYPE_CHECKING:
    from evolog.api.history import History
    from evolog.api.optimize import maximize, minimize, optimize
    from evolog.api.past import fork, replay, verify
    from evolog.api.remote.connection import Connection, connect
    from evolog.api.run import Run, open_run
    from evolog.engine.objective import Objective
    from evolog.engine.outcome import Status
    from evolog.engine.state.snapshot import Trial
    from evolog.space import Choice, Float, Int, Permutation, Shares
else:
    __getattr__ = exports(
        __name__,
        **dict.fromkeys(["maximize", "minimize", "optimize"], "api.optimize"),
        **dict.fromkeys(["Run", "open_run"], "api.run"),
        **dict.fromkeys(["Connection", "connect"], "api.remote.connection"),
        **dict.fromkeys(["fork", "replay", "verify"], "api.past"),
        **dict.fromkeys(["Choice", "Float", "Int", "Permutation", "Shares"], "space"),
        Status="engine.outcome",
        History="api.history",
        Objective="engine.objective",
        Trial="engine.state.snapshot",
    )

__all__ = [
    "Choice",
    "ConflictingResult",
    "Connection",
    "EvaluatorError",
    "EvologError",
    "Float",
    "History",
    "Int",
    "LogError",
    "MalformedResult",
    "NothingToAsk",
    "Objective",
    "ObjectiveError",
    "Permutation",
    "Retry",
    "Run",
    "Shares",
    "Status",
    "Trial",
    "UnknownTrial",
    "UsageError",
    "connect",
    "fork",
    "maximize",
    "minimize",
    "open_run",
    "optimize",
    "replay",
    "verify",
]

moved.register()


def __dir__() -> list[str]:
    return __all__
