"""Where and how an objective runs. See docs/evaluators.md."""

from typing import TYPE_CHECKING

from evolog.lazy import exports

if TYPE_CHECKING:
    from evolog.evaluators.dask.client import Dask
    from evolog.evaluators.local import Inline, Tasks, Threads
    from evolog.evaluators.processes import Processes
    from evolog.objectives.command import Command
    from evolog.objectives.cross_validation import CrossValidation
    from evolog.objectives.keras import Keras
else:
    __getattr__ = exports(
        __name__,
        **dict.fromkeys(["Inline", "Tasks", "Threads"], "evaluators.local"),
        Command="objectives.command",
        CrossValidation="objectives.cross_validation",
        Dask="evaluators.dask.client",
        Keras="objectives.keras",
        Processes="evaluators.processes",
    )

__all__ = ["Command", "CrossValidation", "Dask", "Inline", "Keras", "Processes", "Tasks", "Threads"]
