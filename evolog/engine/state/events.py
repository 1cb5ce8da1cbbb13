"""Everything that can happen in a run. docs/log-format.md describes how these are stored."""

from collections.abc import Iterator
from enum import StrEnum
from typing import Any, ClassVar, Literal

from msgspec import Struct
from msgspec.structs import replace

from evolog.engine.outcome import Status
from evolog.engine.state.goals import Goals, metrics_of
from evolog.engine.state.goals import Result as Result
from evolog.space import Point, Space


class Origin(StrEnum):
    """Who chose a trial's point."""

    strategy = "strategy"
    start = "start"
    """The user, through `start_from`."""
    added = "added"
    """The user, through `add`."""
    enqueued = "enqueued"
    """The user, through `enqueue`."""
    imported = "imported"
    """Whoever made the table or the study that it was imported from."""
    lead = "lead"
    """The engine, because the point was among the best before a change."""
    repeat = "repeat"
    """The engine, to average out noise."""
    watch = "watch"
    """The engine, to see whether the objective has moved."""
    check = "check"
    """The engine: the check that showed a change is also a first result of the new epoch."""


class Event(Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """One entry of the log."""

    kind: ClassVar[str]
    seq: int = 0
    """The position in the log, from 1, with no gaps."""
    time: float = 0.0
    """Seconds since 1970."""

    @property
    def last(self) -> int:
        """The seq of the last event that it stands for. Only a block stands for several."""
        return self.seq

    def events(self) -> Iterator["Event"]:
        """The events that it stands for."""
        yield self


class Opened(Event, frozen=True):
    """A writer took the run. If the one before it never stopped or closed, that one crashed."""

    kind = "opened"
    seed: int
    environment: dict[str, str]
    visit: bool = False
    """Whether it came only for a command, found the run crashed, and left it so."""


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
    excluded: list[int] = []
    """The epoch's trials that `allow` has come to refuse."""
    outdated: dict[str, list[int]] = {}
    """Those that no longer hold, by the parameter whose choice is another object now, or by ""."""
    refuted: list[Point] = []
    """Defaults of added parameters, with which the earlier trials don't score as they did."""

    def poses_same_problem(self, other: "ObjectiveSet") -> bool:
        """Whether the two differ in nothing but the epoch and the tag."""
        return (
            list(self.space.items()) == list(other.space.items())
            and (self.goals, self.noisy) == (other.goals, other.noisy)
            and (self.excluded, self.outdated) == (other.excluded, other.outdated)
            and self.refuted == other.refuted
            and list(self.goals.directions) == list(other.goals.directions)
        )


class Identified(Event, frozen=True):
    """The fingerprint of the objective whose results an epoch holds."""

    kind = "identified"
    epoch: int
    parts: dict[str, str] | None
    """A digest of each part of the objective. None where a tag stands for it."""
    choices: dict[str, dict[str, str]] = {}
    """A digest of each object among the choices, by parameter and label."""
    first: list[int] = []
    """The seq of each check that is to become a trial of this epoch."""
    forgives: bool = False
    """Whether a point that failed works now, so that the earlier failures deserve another try."""


class RulesSet(Event, frozen=True):
    """The settings from here on that are code, as far as the log can hold them."""

    kind = "rules_set"
    allow: bool = False
    """Whether the run has an `allow`."""
    pruner: str | None = None
    settings: dict[str, Any] | None = None
    """The pruner's, if it is one of evolog's."""


class StrategySet(Event, frozen=True):
    """The strategy from here on."""

    kind = "strategy_set"
    name: str
    settings: dict[str, Any]
    revision: int
    automatic: bool = False
    """Whether evolog chose it, and so may choose again."""
    batch: int = 1
    """How many trials are evaluated in one call."""


class Excerpt(Struct, frozen=True, omit_defaults=True):
    """Some trials of an earlier run, best first, in that run's own terms."""

    space: dict[str, dict[str, Any]]
    goals: Goals
    points: list[Point]
    results: list[dict[str, float | list[float]] | None]
    """The metrics at each point. None for a failure."""
    sources: list[str] = []
    """The files that it was read from, as paths from the log's folder."""

    def __post_init__(self) -> None:
        try:
            rows = [*map(Space.from_data(self.space).row, self.points)]
        except (LookupError, AttributeError, ArithmeticError) as error:
            raise ValueError(f"its space is not valid ({error!r})") from None
        if not 0 < len(rows) == len(self.results):
            raise ValueError("it needs a result for each point")


class Learned(Event, frozen=True):
    """The earlier runs that steer the search from here on. Their scores are never this run's."""

    kind = "learned"
    runs: list[Excerpt]


class Planned(Event, frozen=True):
    """How far searches are to go from here on, and where their trials' folders are."""

    kind = "planned"
    folders: str
    """A path from the log's folder, or an absolute one."""
    chosen: bool = False
    """Whether the user gave that path, so that it applies when left out."""
    trials: int | None = None
    seconds: float | None = None
    """From this event."""
    concurrency: int | Literal["auto"] | None = None

    def is_news_after(self, last: "Planned | None") -> bool:
        """Whether the log needs this one too."""
        return bool(self.seconds or not last or replace(last, seq=0, time=0.0) != self)


class Steered(Event, frozen=True):
    """Someone changed the course of the run. `steering` says what follows from these."""


class Adjusted(Steered, frozen=True):
    """The budget or the concurrency was set, in place of the call's own."""

    kind = "adjusted"
    trials: int | None = None
    concurrency: int | None = None


class Enqueued(Steered, frozen=True):
    """A point is to be tried next."""

    kind = "enqueued"
    point: Point


class Paused(Steered, frozen=True):
    """No trial is to begin."""

    kind = "paused"


class Stopping(Steered, frozen=True):
    """No trial is to begin, and the search is to end once those in flight have."""

    kind = "stopping"


class Resumed(Steered, frozen=True):
    """A pause or a stop was lifted."""

    kind = "resumed"


class Keyed(Event, frozen=True):
    """A command that came with a key was carried out, and is not to be again."""

    kind = "keyed"
    key: str
    trial: int | None = None
    """Its answer."""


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
    """For a repeat, a watch or a check, the trial whose point this is."""
    enqueued: int | None = None
    """For an enqueued point, the seq of that event."""


class Asked(Proposed, frozen=True, kw_only=True):
    """A trial began."""

    kind = "asked"
    trial: int
    epoch: int
    ordered: bool = False
    """Whether the search hears its result only after those of earlier ordered trials."""
    outside: bool = False
    """Whether its result comes through `tell`, so that no evaluator may run it."""
    seed: int | None = None
    """Its seed, if that is not the one that follows from its id."""
    folder: str | None = None
    """Its folder's name, if that is not its id."""
    moved: int | None = None
    """If its point stands in for a proposal that `allow` refused, a checksum of the two."""
    beyond: bool = False
    """Whether it was imported with a point outside the space, or a result that was set aside."""


class RuledOut(Proposed, frozen=True):
    """`allow` refused a given point, or a proposal that no stand-in was found for."""

    kind = "ruled_out"


class Retried(Event, frozen=True):
    """An interrupted trial began again, or one whose lease had run out was handed out again."""

    kind = "retried"
    trial: int
    alone: bool = False
    """Whether it runs with no other beside it, as it is suspected of crashing the process."""
    lost: bool = False
    """Whether the lease before ran out in silence, and was not handed back."""


class Frozen(Event, frozen=True):
    """A trial was paused at its last report. It has no slot, and may be taken up again."""

    kind = "frozen"
    trial: int
    duration: float | None = None
    """Seconds spent in the objective since it began, or was last taken up."""


class Thawed(Retried, frozen=True):
    """A paused trial was taken up again."""

    kind = "thawed"
    until: int | None = None
    """The step from which a report pauses it again. None lets it finish."""
    heard: int = 0
    """As for an ask."""
    ordered: bool = False
    final: bool = False
    """Whether it is the leader of a search that a stop rule has ended."""


class Leased(Event, frozen=True):
    """A trial that was just handed out is offered again after this long without a sign of life.

    With 0 seconds, it has been handed back.
    """

    kind = "leased"
    trial: int
    seconds: float
    served: bool = False
    """Whether a server gave it, so that it can be renewed only while there is one."""


class Requeued(Event, frozen=True):
    """A trial is to run again, as its failure was not its point's fault."""

    kind = "requeued"
    trial: int
    error: str | None = None
    """The failure. None if that was told already, and is hereby taken back."""


class Reported(Event, frozen=True):
    """A running trial gave an intermediate value."""

    kind = "reported"
    trial: int
    step: int
    value: float


class Evaluated(Event, frozen=True):
    """An evaluation ended."""

    trial: int
    status: Status
    result: Result = None
    extras: dict[str, Any] | None = None
    error: str | None = None
    duration: float | None = None

    @property
    def metrics(self) -> dict[str, float]:
        """The result's numbers, by name."""
        return metrics_of(self.result)


class Told(Evaluated, frozen=True):
    """A trial ended."""

    kind = "told"
    cancelled: bool = False
    """Whether the user ended it, so that its point is not to be proposed again."""


class Checked(Evaluated, frozen=True):
    """An ended trial's point was evaluated again, to test the objective. That is no trial."""

    kind = "checked"
    fingerprint: str | None = None
    """A digest of the objective in question. None if the question was whether it works at all."""
    folder: str | None = None
    """Its folder's name."""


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
        *(Opened, Forked, ObjectiveSet, Identified, RulesSet, StrategySet, Learned, Planned),
        *(Asked, RuledOut, Retried, Requeued, Reported, Told, Checked, Retracted),
        *(Frozen, Thawed),
        *(Adjusted, Enqueued, Paused, Stopping, Resumed, Keyed, Leased, Stopped, Closed),
    )
}
