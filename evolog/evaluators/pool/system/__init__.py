"""All that differs between POSIX and Windows. `base.System` is the interface."""

import sys

from evolog.evaluators.pool.system.base import Keeper, Program, System

if sys.platform == "win32":
    from evolog.evaluators.pool.system.windows import Windows as _Native
else:
    from evolog.evaluators.pool.system.posix import Posix as _Native

__all__ = ["SYSTEM", "Keeper", "Program"]

SYSTEM: System = _Native()
