"""Strategies by name: how their settings go into the log and come back."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import msgspec

from evolog.engine.decide.pruning import Pruner
from evolog.engine.state.events import StrategySet
from evolog.engine.strategy import Strategy
from evolog.errors import UsageError
from evolog.space import Space


class Registry(NamedTuple):
    """What the engine is told about strategies and pruners, since it imports none."""

    find: Callable[[str], type[Strategy] | None]
    """The built-in strategy of this name."""
    pruners: Mapping[str, type[Pruner]]
    """The built-in pruners, by name."""
    choose: Callable[[Space, int, int, str | None], Strategy | None]
    """The default for a space and so many goals and trials, given the name of the last default.

    None keeps that one.
    """

    def rebuild(self, event: StrategySet, own: tuple[type[Strategy], ...] = ()) -> Strategy:
        """The strategy that an event describes, from among `own` and the built-in ones."""
        cls = {name_of(cls): cls for cls in own}.get(event.name) or self.find(event.name)
        if cls is None:
            raise UsageError(
                f"The run's strategy {event.name!r} is not one of evolog's, and a log holds no "
                "code. Pass it yourself."
            )
        return from_settings(cls, event.settings)


def name_of(cls: type[Strategy]) -> str:
    """A strategy's name in the log and in TOML."""
    return cls.__name__.lower()


def describe(strategy: Strategy, automatic: bool = False) -> StrategySet:
    """The event that sets this strategy."""
    try:
        encoded = msgspec.json.encode(strategy, enc_hook=lambda number: number.item())
    except (TypeError, AttributeError):
        raise UsageError(f"The settings of {strategy!r} must be data that JSON can hold.") from None
    settings = msgspec.json.decode(encoded)
    return StrategySet(name_of(type(strategy)), settings, strategy.revision, automatic)


def from_settings(cls: type[Strategy], settings: Mapping[str, Any]) -> Strategy:
    """A strategy from settings in the log or in a TOML file."""
    try:
        return msgspec.convert(settings, cls)
    except msgspec.ValidationError as error:
        raise UsageError(f"The settings of {cls.__name__} are wrong: {error}") from None
