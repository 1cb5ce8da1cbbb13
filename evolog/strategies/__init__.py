"""The search algorithms. docs/strategies.md says which to choose."""

from typing import TYPE_CHECKING

from evolog.lazy import exports

if TYPE_CHECKING:
    from evolog.strategies.bayes import Bayes
    from evolog.strategies.de import DE
    from evolog.strategies.ga import GA
    from evolog.strategies.grid import Grid
    from evolog.strategies.random import Random
    from evolog.strategies.tracker import Tracker
else:
    __getattr__ = exports(
        __name__,
        DE="strategies.de",
        GA="strategies.ga",
        Bayes="strategies.bayes",
        Grid="strategies.grid",
        Random="strategies.random",
        Tracker="strategies.tracker",
    )

__all__ = ["DE", "GA", "Bayes", "Grid", "Random", "Tracker"]
