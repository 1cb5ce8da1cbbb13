"""The steady-state genetic algorithm."""

from evolog.strategies.ga.strategy import GA

__all__ = ["GA"]
