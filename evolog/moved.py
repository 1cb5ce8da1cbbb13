"""Where the names in users' pickles are now.

A pickle of a History or of a fitted search estimator names each class by its module. Those of
release 0.1 must go on loading, so their modules are registered as stand-ins.
"""

import sys
from types import ModuleType

from evolog.lazy import exports

_EVENTS = (
    *("Asked", "Closed", "Forked", "ObjectiveSet", "Opened", "Origin", "Reported", "Retracted"),
    *("Retried", "RuledOut", "Stopped", "StrategySet", "Told"),
)
_MOVED: dict[str, dict[str, str]] = {
    "engine.events": dict.fromkeys(_EVENTS, "engine.state.events"),
    "engine.goals": {"Goals": "engine.state.goals"},
    "engine.history": {"_restore": "api.history", "Trial": "engine.state.snapshot"},
    "evaluators.isolation": {},
    "evaluators.isolation.limits": {"Limits": "evaluators.pool.limits"},
}


def register() -> None:
    """Make the old modules importable. They import nothing until a name is asked of them."""
    for name, members in _MOVED.items():
        module = sys.modules[f"evolog.{name}"] = ModuleType(f"evolog.{name}")
        vars(module)["__getattr__"] = exports(None, **members)
