"""Everything that can be done to a run. Each method, command line and evaluator sends one of these.

A command is a wish, which the core may refuse. What comes of it is recorded as events.
"""

from collections.abc import Callable
from typing import Any, ClassVar, Literal

from msgspec import Struct, json

from evolog.engine.call import Function
from evolog.engine.decide.proposals import Plan
from evolog.engine.decide.pruning import Pruner
from evolog.engine.evaluator import Job
from evolog.engine.outcome import Outcome, Status
from evolog.engine.state.events import Excerpt, Planned, Result
from evolog.engine.state.goals import Bounds, Directions
from evolog.engine.strategy import Strategy
from evolog.space import Point, Space

OUTAGE_SECONDS = 600.0


class Fingerprint(Struct, frozen=True):
    """Digests of what a search is about to evaluate."""

    parts: dict[str, str] | None
    """Of each part of the objective. None if a tag stands for it, or if it stays as it is."""
    choices: dict[str, dict[str, str]] = {}
    """Of each object among the choices, by parameter and label."""


class Credentials(Struct, frozen=True):
    """What a worker says that it evaluates."""

    fingerprint: Fingerprint
    tag: str | None
    space: dict[str, str]
    """A digest of each parameter's definition."""

    def __post_init__(self) -> None:
        json.encode(self)  # which refuses text that the log couldn't store


class Command(Struct, frozen=True, kw_only=True, tag=True, omit_defaults=True):
    """A message to the core."""

    key: str | None = None
    """If one with this key has been carried out, this one gets the same answer and does nothing."""

    waits: ClassVar[bool] = True
    """Whether it would undermine a decision that is being made on a thread, and so waits for it."""


class Open(Command, frozen=True, kw_only=True):
    """Begin or resume the run. What is None is taken from the log."""

    space: Space | None = None
    goal: Directions | None = None
    constraints: Bounds | None = None
    noisy: bool | None = None
    strategy: Strategy | None = None
    seed: int | None = None
    tag: str | None = None
    learn_from: list[Excerpt] | None = None
    new_seed: int = 0
    """The seed to use if there is none, given or logged."""
    environment: dict[str, str] = {}


class Visit(Command, frozen=True):
    """In place of `Open`, for one who has only commands and none of the run's code."""

    meet: Callable[[Any], None]
    """Is given the planner, which it may spare some work with that of an earlier visit."""


class Close(Command, frozen=True):
    """Let the run go."""

    waits = False


class Start(Command, frozen=True, kw_only=True):
    """Evaluate trials until there is a reason to stop. The reply comes then."""

    objective: Function
    budget: int
    slots: Callable[[], int]
    """How many trials may be in flight just now."""
    batch: int | None = None
    """How many trials share a slot and a call, which then gets arrays."""
    plan: Plan = Plan()
    pruner: Pruner | Literal[False] | None = None
    """False for none, and None for the logged one."""
    outage: float = OUTAGE_SECONDS
    tag: str | None = None
    fingerprint: Fingerprint | None = None
    """With none, nobody asks whether the objective has changed."""
    planned: Planned | None = None
    """What to tell the log's readers of this search."""


class Offer(Command, frozen=True, kw_only=True):
    """Set the terms on which `Ask` hands out trials."""

    plan: Plan
    planned: Planned | None = None
    """For a served run, whose asks are its search: they keep to this budget and the stop rules."""
    pruner: Pruner | Literal[False] | None = None


class Adjust(Command, frozen=True):
    """Set the budget or the concurrency, in place of the call's own."""

    waits = False
    trials: int | None = None
    concurrency: int | None = None


class Enqueue(Command, frozen=True):
    """Have a point tried next. What it leaves out is drawn."""

    waits = False
    params: Any


class Cancel(Command, frozen=True):
    """End an unfinished trial as abandoned, and stop its work. The reply is its id."""

    waits = False
    trial: int


class Pause(Command, frozen=True):
    """Let no trial begin."""

    waits = False


class Resume(Command, frozen=True):
    """Lift a pause or a stop."""

    waits = False


class Stop(Command, frozen=True):
    """End the search once the trials in flight have ended."""

    waits = False


class Interrupt(Command, frozen=True):
    """End the search at once, ahead of the queue, and keep the results that have arrived."""

    error: BaseException | None = None
    """Why, unless its caller wished it."""


class Finish(Command, frozen=True, gc=False):
    """An evaluator's answer to a job."""

    waits = False
    job: Job
    outcome: Outcome


class Decided(Command, frozen=True):
    """The end of a slow decision."""

    waits = False
    decision: Callable[[], Any]
    """Returns it, or raises what it raised."""


class Ask(Command, frozen=True, kw_only=True):
    """Hand out a trial, to be evaluated elsewhere. The reply is its id."""

    expires: float | None = None
    """The seconds without a result or a `Report` after which it is offered again."""
    trials: int | None = None
    """The caller's own budget, which an adjusted one overrides."""


class WorkerAsk(Ask, frozen=True, kw_only=True):
    """An ask that is refused unless its sender has the run's objective."""

    worker: Credentials


class Adopt(Command, frozen=True, kw_only=True):
    """Make a worker's objective the run's. The reply is a `Round` of checks, or None at the end."""

    worker: Credentials
    outage: float = OUTAGE_SECONDS
    round: int = 0
    outcomes: list[Outcome] = []
    """Those of that round's checks, in their order."""


class Report(Command, frozen=True):
    """Renew a trial's lease, perhaps with a value. The reply says whether to stop work on it."""

    waits = False
    trial: int
    step: int | None = None
    value: float | None = None
    expires: float | None = None
    """How long this renewal lasts, if not as long as the lease. 0 hands the trial back."""


class Tell(Command, frozen=True):
    """Give a trial that was handed out its result."""

    waits = False
    trial: int
    outcome: Outcome


class Add(Command, frozen=True):
    """Record a trial that was evaluated elsewhere. The reply is its id."""

    params: Any
    outcome: Outcome


class Past(Struct, frozen=True, array_like=True, gc=False):
    """A trial that has ended elsewhere. Its point need not be in the space."""

    point: Point
    status: Status
    result: Result = None
    extras: dict[str, Any] | None = None
    error: str | None = None
    duration: float | None = None
    curve: list[tuple[int, float]] | None = None
    epoch: int = 0
    """As its source counts them."""
    retraction: str | None = None
    """If it was retracted, the reason, which may be empty."""
    is_set_aside: bool = False
    """Whether its source knows that the result doesn't hold in its epoch."""


class Import(Command, frozen=True):
    """Record those of these trials that the run doesn't have yet, in one commit."""

    rows: list[Past]
    epoch: int = 0
    """The epoch that their source is in."""


class Retract(Command, frozen=True):
    """Withdraw a result, or give up a trial that has none."""

    trial: int
    reason: str = ""


class Change(Command, frozen=True, kw_only=True):
    """Go on with another problem. What is None stays."""

    objective: Function | None = None
    tag: str | None = None
    fingerprint: Fingerprint | None = None
    space: Space | None = None
    goal: Directions | None = None
    constraints: Bounds | None = None
