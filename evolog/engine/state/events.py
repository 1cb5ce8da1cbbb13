"""Everything that can happen in a run. docs/log-format.md describes how these are stored."""

from enum import StrEnum
from typing import Any, ClassVar

from msgspec import Struct

from evolog.engine.outcome import Status
from evolog.engine.state.goals import VALUE, Goals
from evolog.space import Point


class Origin(StrEnum):
    """Who chose a trial's point."""

    strategy = "strategy"
    start = "start"
    """The user, through `start_from`."""
    added = "added"
    """The user, through `add`."""
    lead = "lead"
    """The engine, because the point was among the best before a change."""
    repeat = "repeat"
    """The engine, to average out noise."""
    watch = "watch"
    """The engine, to see whether the objective has moved."""


class Event(Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """One row of the log."""

    kind: ClassVar[str]
    seq: int = 0
    """The position in the log, from 1, with no gaps."""
    time: float = 0.0
    """Seconds since 1970."""


class Opened(Event, frozen=True):
    """A writer took the run. If the one before it never stopped or closed, that one crashed."""

    kind = "opened"
    seed: int
    environment: dict[str, str]


class Forked(Event, frozen=True):
    """The events so far were copied from another run. The seed may change until the next ask."""

    kind = "forked"
    source: str


class ObjectiveSet(Event, frozen=True):
    """The problem from here on. Scores compare only within one epoch."""

    kind = "objective_set"
    epoch: int
    tag: str | None
    space: dict[str, dict[str, Any]]
    goals: Goals
    noisy: bool = False
    noticed: bool = False
    """Whether `watch` made this change, not the user."""

    def poses_same_problem(self, other: "ObjectiveSet") -> bool:
        """Whether the two differ in nothing but the epoch and the tag."""
        return (
            list(self.space.items()) == list(other.space.items())
            and (self.goals, self.noisy) == (other.goals, other.noisy)
            and list(self.goals.directions) == list(other.goals.directions)
        )


class StrategySet(Event, frozen=True):
    """The strategy from here on."""

    kind = "strategy_set"
    name: str
    settings: dict[str, Any]
    revision: int
    automatic: bool = False
    """Whether evolog chose it, and so may choose again."""


class Proposed(Event, frozen=True, kw_only=True):
    """A point was chosen, with what it takes to derive that choice again."""

    point: Point
    origin: Origin = Origin.strategy
    memo: Any = None
    heard: int = 0
    """How many results the search had been told since it started."""
    block: int | None = None
    """For a strategy's point, the number of points chosen before its block was proposed."""
    repeats: int | None = None
    """For a repeat or a watch, the trial whose point this is."""


class Asked(Proposed, frozen=True, kw_only=True):
    """A trial began."""

    kind = "asked"
    trial: int
    epoch: int
    ordered: bool = False
    """Whether the search hears its result only after those of earlier ordered trials."""
    outside: bool = False
    """Whether its result comes through `tell`, so that no evaluator may run it."""


class RuledOut(Proposed, frozen=True):
    """The `allow` check refused a point, which therefore is no trial."""

    kind = "ruled_out"


class Retried(Event, frozen=True):
    """An interrupted trial began again."""

    kind = "retried"
    trial: int
    alone: bool = False
    """Whether it runs with no other beside it, as it is suspected of crashing the process."""


class Reported(Event, frozen=True):
    """A running trial gave an intermediate value."""

    kind = "reported"
    trial: int
    step: int
    value: float


class Told(Event, frozen=True):
    """A trial ended."""

    kind = "told"
    trial: int
    status: Status
    result: float | dict[str, float] | None = None
    extras: dict[str, Any] | None = None
    error: str | None = None
    duration: float | None = None

    @property
    def metrics(self) -> dict[str, float]:
        """The result's numbers, by name."""
        return {VALUE: self.result} if isinstance(self.result, float) else self.result or {}


class Retracted(Event, frozen=True):
    """A result was withdrawn."""

    kind = "retracted"
    trial: int
    reason: str = ""


class Stopped(Event, frozen=True):
    """A call of `optimize` ended. Trials that are still unfinished were interrupted, not lost."""

    kind = "stopped"
    reason: str
    failing: bool = False
    """Whether nothing has worked yet, so that the points that failed deserve another try."""


class Closed(Event, frozen=True):
    """The writer let the run go."""

    kind = "closed"


KINDS: dict[str, type[Event]] = {
    cls.kind: cls
    for cls in (
        *(Opened, Forked, ObjectiveSet, StrategySet),
        *(Asked, RuledOut, Retried, Reported, Told, Retracted),
        *(Stopped, Closed),
    )
}
