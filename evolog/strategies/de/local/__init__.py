"""Local searches for continuous spaces: a survey of the objective, and the methods to suit it."""

from evolog.strategies.de.local.search import LocalSearch, suits

__all__ = ["LocalSearch", "suits"]
