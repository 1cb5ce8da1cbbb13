"""A strategy for optima that keep moving."""

from evolog.strategies.tracker.search import Tracker

__all__ = ["Tracker"]
