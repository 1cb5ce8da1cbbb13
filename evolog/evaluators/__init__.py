"""Where and how an objective runs. See docs/evaluators.md."""

from typing import TYPE_CHECKING

from evolog.lazy import exports

if TYPE_CHECKING:
    from evolog.evaluators.command import Command
    from evolog.evaluators.cross_validation import CrossValidation
    from evolog.evaluators.dask import Dask
    from evolog.evaluators.keras import Keras
    from evolog.evaluators.local import Inline, Tasks, Threads
    from evolog.evaluators.processes import Processes
else:
    __getattr__ = exports(
        __name__,
        **dict.fromkeys(["Inline", "Tasks", "Threads"], "local"),
        Command="command",
        CrossValidation="cross_validation",
        Dask="dask",
        Keras="keras",
        Processes="processes",
    )

__all__ = ["Command", "CrossValidation", "Dask", "Inline", "Keras", "Processes", "Tasks", "Threads"]
