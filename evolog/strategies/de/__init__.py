"""Steady-state differential evolution: an adaptive default, and the classic variants."""

from evolog.strategies.de.strategy import DE

__all__ = ["DE"]
