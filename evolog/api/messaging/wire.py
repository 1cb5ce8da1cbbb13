"""Commands, answers and errors as strict JSON, to cross between processes. No code ever does.

    {"command": "tell", "trial": 3, "outcome": {"status": "done", "result": 0.31}}
    {"answer": {"id": 3, "params": {"x": 0.5}, "status": "done", ...}}
    {"error": "UnknownTrial", "message": "There is no trial 3: ..."}

`marks` spells the values that JSON lacks. A command's fields are checked by the run, and so alike
whether or not they came this way.
"""

from pathlib import Path
from typing import Any, TypeAlias

import msgspec
from msgspec.structs import asdict, astuple, replace

from evolog import checks, errors
from evolog.api import options as keywords
from evolog.api.messaging import marks
from evolog.engine.decide.commands import (
    Add,
    Adjust,
    Ask,
    Cancel,
    Change,
    Command,
    Enqueue,
    Import,
    Past,
    Pause,
    Report,
    Resume,
    Retract,
    Stop,
    Tell,
)
from evolog.engine.outcome import FAILURES, Outcome, Status, as_number
from evolog.engine.state.events import Origin
from evolog.engine.state.goals import metrics_of
from evolog.engine.state.snapshot import Snapshot, Trial
from evolog.errors import EvologError, MalformedResult, NothingToAsk, UsageError
from evolog.space import Choice, Point, Space
from evolog.space.choice import read_label
from evolog.space.given import as_params

Answer: TypeAlias = Trial | bool | None
"""The trial that a command concerns, or for a `Report` whether to stop work on it."""

COMMANDS: dict[str, type[Command]] = {
    cls.__name__.lower(): cls
    for cls in (
        Ask,
        Tell,
        Report,
        Add,
        Import,
        Retract,
        Adjust,
        Enqueue,
        Cancel,
        Pause,
        Resume,
        Stop,
        Change,
    )
}
"""Those that may come from outside."""

_ERRORS: dict[str, type[Exception]] = {
    cls.__name__: cls
    for cls in (*vars(errors).values(), ConnectionError)
    if isinstance(cls, type) and issubclass(cls, EvologError | ConnectionError)
}
_CODE = {"objective", "fingerprint"}


def encode_command(command: Command) -> bytes:
    """A command as a request."""
    fields = {name: x for name, x in asdict(command).items() if x is not None}
    if fields.keys() & _CODE:
        raise UsageError(
            "A function can't be sent to a run. Give a `tag` for the new objective, or change it "
            "in the process that has the run open."
        )
    for name in fields.keys() & _ENCODERS:
        fields[name] = _ENCODERS[name](fields[name])
    return marks.dumps({"command": type(command).__name__.lower(), **fields})


def decode_command(request: bytes) -> Command:
    """The command in a request. Raises a UsageError if there is none."""
    try:
        fields = dict(marks.loads(request))
        cls = COMMANDS[checks.one_of("command", fields.pop("command", None), *COMMANDS)]
        if fields.keys() & _CODE:
            raise UsageError("A command from outside can't hold an objective.")
        for name in fields.keys() & _DECODERS:
            fields[name] = _DECODERS[name](fields[name])
        return cls(**fields)
    except UsageError:
        raise
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError) as error:
        raise UsageError(f"The request is not a command: {error}.") from None


def encode_answer(answer: Answer) -> bytes:
    """A reply. A trial should be `labelled` first."""
    if not isinstance(answer, Trial):
        return marks.dumps({"answer": answer})
    folder = answer.folder and str(answer.folder)
    return marks.dumps({"answer": asdict(answer) | {"folder": folder}})


def encode_error(error: Exception) -> bytes:
    """A reply that raises. An error that is not evolog's own becomes an EvologError."""
    name = next((x.__name__ for x in type(error).__mro__ if _ERRORS.get(x.__name__) is x), None)
    message = str(error) if name else f"The run's process raised {error!r}."
    more = {"is_over": error.is_over} if isinstance(error, NothingToAsk) else {}
    return marks.dumps({"error": name or "EvologError", "message": message, **more})


def decode_reply(reply: bytes) -> Answer:
    """The answer in a reply, unless it holds an error, which is raised."""
    match marks.loads(reply):
        case {"error": "NothingToAsk", "message": message, "is_over": is_over}:
            raise NothingToAsk(message, is_over)
        case {"error": name, "message": message}:
            raise _ERRORS.get(name, EvologError)(message)
        case {"answer": dict(fields)}:
            trial = Trial(**fields)
            status, origin = Status(trial.status), Origin(trial.origin)
            folder = trial.folder and Path(trial.folder)
            return replace(trial, status=status, origin=origin, folder=folder)
        case {"answer": bool() | None as answer}:
            return answer
    raise EvologError(f"This is not a reply from a run: {reply[:80]!r}")


def labelled(trial: Trial, history: Snapshot) -> Trial:
    """A trial with each object among its parameters as its label, as a replay shows it."""
    objects = [name for name, x in trial.params.items() if not marks.is_data(x)]
    if not objects:
        return trial
    point = history.point(trial.id)
    return replace(
        trial, params=trial.params | {name: read_label(str(point[name])) for name in objects}
    )


def with_objects(space: Space, own: Space) -> Space:
    """A space that came from outside, with a run's own objects behind the labels that it knows."""
    parameters, new, old = dict(space), space.to_data(), own.to_data()
    for name, parameter in space.items():
        known = own.get(name)
        if known and new[name] == old[name]:
            parameters[name] = known
        elif isinstance(parameter, Choice) and isinstance(known, Choice):
            pairs = zip(parameter.labels, parameter.values, strict=True)
            parameter.values = [
                known.value(label) if known.holds(label) else x for label, x in pairs
            ]
    return Space(parameters)


def _space_data(space: Space) -> dict[str, Any]:
    for name, parameter in space.items():
        if isinstance(parameter, Choice) and not marks.is_data(parameter.values):
            raise UsageError(
                f"The choices of {name!r} include objects, which can't be sent. Give their "
                f"labels, as in {parameter!r}: the run puts its own objects behind those it knows."
            )
    return space.to_data()


def _outcome(fields: dict[str, Any]) -> Outcome:
    """An outcome that is as sound as those that evaluators make."""
    given = Outcome(**fields)
    status = checks.one_of(
        "status", given.status, *map(str, (Status.done, Status.pruned, *FAILURES))
    )
    duration = None if given.duration is None else checks.number("duration", given.duration, 0)
    if status != Status.done:
        retry = given.retry if type(given.retry) is bool else checks.number("retry", given.retry, 0)
        failure = Outcome.failure(str(given.error or ""), duration, Status(status))
        extras = given.extras and Outcome.of(dict(given.extras)).extras
        return replace(failure, error=failure.error or None, extras=extras or None, retry=retry)
    is_dict = isinstance(given.result, dict) and given.extras
    outcome = Outcome.of(fields["result"] | given.extras if is_dict else given.result, duration)
    if outcome.status is not Status.done:
        raise MalformedResult(outcome.error)
    return outcome


def _rows(data: Any) -> list[Past]:
    """Trials that the log can hold, and read again."""
    try:
        rows = msgspec.convert(data, list[Past])
        msgspec.json.encode(rows)
        points = [row.point for row in rows]
        msgspec.json.decode(msgspec.json.encode(points), type=list[Point])  # NaN would be null
    except msgspec.MsgspecError as error:
        raise ValueError(error) from None
    for row in rows:
        checks.one_of("status", row.status, Status.done, Status.pruned, Status.abandoned, *FAILURES)
        checks.number("duration", row.duration or 0, 0)
        if None in map(as_number, metrics_of(row.result).values()):
            raise MalformedResult("A result is too large for a float.")
    return rows


_ENCODERS: dict[str, Any] = {
    "rows": lambda rows: [*map(astuple, rows)],
    "outcome": asdict,
    "params": lambda params: dict(as_params(params)),
    "space": _space_data,
}
_DECODERS: dict[str, Any] = {
    "rows": _rows,
    "outcome": _outcome,
    "space": Space.from_data,
    "tag": lambda tag: keywords.checked({"tag": tag}).get("tag"),
    "goal": lambda goal: keywords.checked({"goal": goal}).get("goal"),
    "constraints": lambda bounds: keywords.checked({"constraints": bounds}).get("constraints"),
}
