"""Rules that stop or pause a trial when its reports lag behind those of others."""

from evolog.engine.decide.pruning import Pruner
from evolog.pruners.freeze_thaw import FreezeThaw
from evolog.pruners.rules import Halving, Median

__all__ = ["FreezeThaw", "Halving", "Median", "Pruner"]
