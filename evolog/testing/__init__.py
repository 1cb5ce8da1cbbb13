"""Tools for those who write a strategy."""

from evolog.testing.contract import check_strategy
from evolog.testing.simulation import simulate

__all__ = ["check_strategy", "simulate"]
