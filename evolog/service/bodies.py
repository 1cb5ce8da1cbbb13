"""What requests and replies hold. The routes check these types, and OpenAPI describes them."""

from typing import Annotated, Any, Literal, Self

from msgspec import UNSET, Meta, Struct, UnsetType
from msgspec.structs import replace

from evolog.api.controls import as_outcome
from evolog.api.options import LONGEST_KEY
from evolog.engine.decide.commands import OUTAGE_SECONDS, Credentials
from evolog.engine.decide.desk import LONGEST_LEASE
from evolog.engine.decide.steer import MOST_SLOTS, MOST_TRIALS
from evolog.engine.outcome import Outcome, Status
from evolog.engine.state.goals import Bounds, Direction, Directions, Goals
from evolog.errors import MalformedResult
from evolog.space import Point

MAX_BYTES = 4_000_000
"""The largest request. A result may take a quarter of that."""
RUN_HEADER = "Evolog-Run"
"""Names the run in each reply. A request that names another is refused."""

Count = Annotated[int, Meta(ge=0, le=MOST_TRIALS)]
Seconds = Annotated[float, Meta(ge=0, le=LONGEST_LEASE)]
Lease = Annotated[float, Meta(ge=0.001, le=LONGEST_LEASE)]
Id = Annotated[int, Meta(examples=[0])]
Result = float | dict[str, Any] | None


class Request(Struct, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """A request that has a `key` which was seen before gets the same reply, and does nothing."""

    key: Annotated[str, Meta(min_length=1, max_length=LONGEST_KEY)] | None = None


class Ask(Request):
    """After `expires` seconds with no result and no report, the trial is offered again."""

    expires: Lease | None = None


class Tell(Request):
    """A number or an object of metrics, or else an `error`. A null result is a failure."""

    result: Result | UnsetType = UNSET
    error: str | None = None
    duration: Seconds | None = None

    @classmethod
    def of(cls, outcome: Outcome) -> Self:
        """The request that says whether an evaluation gave a result, and which."""
        result = outcome.result
        if outcome.status is not Status.done:
            return cls(error=outcome.error or outcome.status, duration=outcome.duration)
        result = result | (outcome.extras or {}) if isinstance(result, dict) else result
        return cls(result=result, duration=outcome.duration)

    def outcome(self) -> Outcome:
        """What it says, as an evaluator would."""
        if self.result is UNSET and self.error is None:
            raise MalformedResult('Send {"result": 0.31}, or {"error": "why it failed"}.')
        return replace(as_outcome(self.result, self.error), duration=self.duration)


class Report(Request):
    """A step with its value, or neither. `expires` sets this renewal's length: 0 hands it back."""

    step: Count | None = None
    value: float | None = None
    expires: Seconds | None = None


class Retract(Request):
    """Why a result is withdrawn."""

    reason: str = ""


class Enqueue(Request, kw_only=True):
    """A point. What it leaves out is drawn."""

    params: dict[str, Any]


class Add(Enqueue, kw_only=True):
    """A point with its result."""

    result: Result


class Adjust(Request):
    """The total of trials, and how many may be out at once."""

    trials: Count | None = None
    concurrency: Annotated[int, Meta(ge=1, le=MOST_SLOTS)] | None = None


class Change(Request):
    """What is left out stays. With nothing at all, a new epoch begins."""

    tag: str | None = None
    goal: Direction | Directions | None = None
    constraints: Bounds | None = None


class Asked(Struct):
    """A trial to evaluate. Its seed is below 2**32, and the same on every attempt."""

    id: int
    params: dict[str, Any]
    seed: int


class Standing(Struct):
    """Where a trial stands."""

    id: int
    status: Status


class Reported(Struct):
    """Whether to stop work on the trial, which has been pruned or cancelled, or has its result."""

    stop: bool


class Done(Struct):
    """It is on the disk."""


class Event(Struct):
    """One row of the log."""

    seq: int
    time: float
    kind: str
    version: int
    body: Any


class Refusal(Struct):
    """The error's class in Python, and its cause and remedy."""

    error: str
    message: str


class WorkerAsk(Ask, kw_only=True):
    """An ask that says which objective will evaluate the trial."""

    worker: Credentials


class Assignment(Struct):
    """A trial, with all that an evaluator needs. Its point has a label for each choice."""

    id: int
    point: Point
    seed: int
    goals: Goals
    step: int = 0
    retries: int = 0
    alone: bool = False


class Probe(Struct):
    """Points that are known to work, and what else bears on a worker's failures."""

    known: list[Assignment]
    unfinished: int
    asks: Literal["open", "paused", "spent"]


class Adopt(Request, kw_only=True):
    """A worker's objective, and the outcomes of the checks that the last round asked of it."""

    worker: Credentials
    outage: Seconds = OUTAGE_SECONDS
    round: int = 0
    outcomes: list[Tell] = []


class Round(Struct):
    """The checks to make next, by the name of their folder. Null once it is adopted."""

    number: int
    checks: dict[str, Assignment] | None
    epoch: int


class Folders(Struct):
    """The folder for the run's trials, and the one for this very run within that."""

    outer: str
    inner: str
