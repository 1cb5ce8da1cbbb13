"""What an objective that is an object may tell the engine about itself."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from evolog.engine.call import Function
from evolog.engine.evaluator import Evaluator

if TYPE_CHECKING:  # workers import this module, and have no use for these
    from evolog.engine.state.snapshot import Snapshot
    from evolog.space import Space


class Objective(ABC):
    """The base of objectives that need more than to be called. Any plain function will do without.

    >>> import evolog
    >>> class Simulator(evolog.Objective):
    ...     def warm_up(self):
    ...         import scipy.integrate  # slow, so not on a trial's clock
    ...
    ...     def __call__(self, params):
    ...         return abs(params["gain"] - 2)
    >>> evolog.minimize(Simulator(), {"gain": evolog.Int(1, 3)}).best.params
    {'gain': 2}

    Only subclasses have these hooks: a method of the same name on another object is left alone.
    """

    evaluator: Evaluator | None = None
    """Where it runs when the call names no evaluator."""

    expects_failures: bool = False
    """Whether the search should go on however many of its trials fail."""

    takes_batches: bool = True
    """Whether it may be called with `batch`."""

    @abstractmethod
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Evaluate `params`, with `trial` if it names that. It may be async."""

    def identity(self) -> Mapping[str, Any] | None:
        """All that a score depends on, by name. By default, whatever `__call__` can reach."""
        return None

    def check_space(self, space: "Space") -> None:  # noqa: B027
        """Raise a UsageError if it can't take these parameters. Called before any trial."""

    def warm_up(self) -> None:  # noqa: B027
        """Called once in each worker process, before the first trial's clock starts."""

    def review(self, history: "Snapshot") -> None:  # noqa: B027
        """Called on a thread with what is committed: as results come, and when the search ends."""


class _Plain(Objective):
    def __call__(self) -> None:
        raise TypeError("This stands for the hooks of a function, and is no objective itself.")


_PLAIN = _Plain()


def hooks(objective: Function) -> Objective:
    """An objective's hooks, which for anything but an Objective do nothing."""
    return objective if isinstance(objective, Objective) else _PLAIN
