"""Looking inside a run: what its parameters did, and what its strategy held at any moment.

The search is built again from the log, so that needs the strategy's code, but never the objective.
Name in `strategies` any classes of your own that the run used.
"""

from evolog.inspect.effects import importance
from evolog.inspect.strategy import population, search_at, searches

__all__ = ["importance", "population", "search_at", "searches"]
