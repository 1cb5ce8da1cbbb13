"""First points from earlier runs, for any strategy."""

from evolog.strategies.guide.advice import Guide
from evolog.strategies.guide.opening import guided

__all__ = ["Guide", "guided"]
