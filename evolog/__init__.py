"""An event-sourced, asynchronous optimization engine: searches that survive any crash.

history = evolog.minimize(loss, {"x": evolog.Float(-5, 5)}, trials=100, log="run.db")
"""

from typing import TYPE_CHECKING

from evolog.errors import EvaluatorError, EvologError, LogError, ObjectiveError, UsageError
from evolog.lazy import exports

# Every worker process imports this package, and most need next to none of it.
if TYPE_CHECKING:
    from evolog.api.history import History, Trial
    from evolog.api.optimize import maximize, minimize, open_run, optimize
    from evolog.api.past import fork, replay, verify
    from evolog.api.run import Run
    from evolog.engine.outcome import Status
    from evolog.space import Choice, Float, Int
else:
    __getattr__ = exports(
        __name__,
        **dict.fromkeys(["maximize", "minimize", "open_run", "optimize"], "api.optimize"),
        **dict.fromkeys(["History", "Trial"], "api.history"),
        **dict.fromkeys(["fork", "replay", "verify"], "api.past"),
        **dict.fromkeys(["Choice", "Float", "Int"], "space"),
        Status="engine.outcome",
        Run="api.run",
    )

__all__ = [
    "Choice",
    "EvaluatorError",
    "EvologError",
    "Float",
    "History",
    "Int",
    "LogError",
    "ObjectiveError",
    "Run",
    "Status",
    "Trial",
    "UsageError",
    "fork",
    "maximize",
    "minimize",
    "open_run",
    "optimize",
    "replay",
    "verify",
]


def __dir__() -> list[str]:
    return __all__
