"""The keywords of a run and of a search, and the one check that each gets on its way in."""

import math
import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, TypedDict

from msgspec.structs import replace

from evolog import checks
from evolog.api.learning import Source, as_sources
from evolog.engine.call import Function
from evolog.engine.decide.commands import Add, Ask, Cancel, Command, Enqueue, Report, Retract, Tell
from evolog.engine.decide.desk import LONGEST_LEASE
from evolog.engine.decide.proposals import Plan, StopRule
from evolog.engine.decide.pruning import Pruner
from evolog.engine.decide.registry import describe
from evolog.engine.decide.starts import completed
from evolog.engine.decide.steer import MOST_SLOTS, MOST_TRIALS
from evolog.engine.evaluator import Concurrency, Evaluator
from evolog.engine.objective import hooks
from evolog.engine.outcome import as_number, storable
from evolog.engine.state.goals import Constraints, bounds, directions
from evolog.engine.state.snapshot import Trial
from evolog.engine.strategy import Strategy
from evolog.errors import MalformedResult, UnknownTrial, UsageError
from evolog.space import Space
from evolog.space.given import as_many

LONGEST_KEY = 1000

Checked = dict[str, Any]
"""Keywords in their plain form. Those that were None are left out."""


class AskOptions(TypedDict, total=False):
    """The keywords that shape asks. `open_run` takes them too, for `ask` and as defaults."""

    start_from: Any
    allow: Callable[[dict[str, Any]], bool] | Literal[False] | None
    watch: int | None


class SearchOptions(AskOptions, total=False):
    """The keywords of `Run.optimize`."""

    trials: int | None
    concurrency: Concurrency
    batch: int | None
    evaluator: Evaluator | None
    ordered: bool | int
    tag: str | None
    pruner: Pruner | Literal[False] | None
    outage: float | None
    stop: StopRule | Iterable[StopRule] | None
    progress: bool
    on_trial: Callable[[Trial], object] | Iterable[Callable[[Trial], object]] | None
    folders: str | os.PathLike[str] | None


class Options(SearchOptions, total=False):
    """The keywords of `optimize`, `minimize` and `maximize`, besides `goal`."""

    log: str | os.PathLike[str] | None
    strategy: Strategy | None
    seed: int | None
    constraints: Constraints | None
    noisy: bool | None
    learn_from: Source | Iterable[Source] | Literal[False] | None


def checked(given: Mapping[str, Any], known: type | None = None, /, **more: Any) -> Checked:
    """Check keywords, before anything is logged. Those in `given` must be among `known`'s."""
    for name in given.keys() - known.__annotations__.keys() if known else ():
        raise UsageError(
            f"There is no keyword {name!r}. Choose from {sorted(known.__annotations__)}."
        )
    options = {
        n: _CHECKS[n](n, value) for n, value in {**given, **more}.items() if value is not None
    }
    if options.get("concurrency") == "auto" and options.get("ordered") is True:
        raise UsageError(
            'With concurrency="auto", ordered=True would make the run depend on the machine. Give '
            "the window as a number, as in ordered=16."
        )
    if "batch" in options and options.get("pruner"):
        raise UsageError("A batch makes no reports, so it can't be pruned. Leave one of them out.")
    return options


def checked_command(command: Command) -> Command:
    """Check those of a command's fields that the core takes on trust."""
    key = command.key
    if key is not None and not (isinstance(key, str) and 0 < len(key) <= LONGEST_KEY):
        raise checks.refusal("key", key, f"text of 1 to {LONGEST_KEY} characters")
    if key is not None and key != storable(key):
        command = replace(command, key=storable(key))
    if isinstance(command, Tell | Cancel | Retract | Report):
        _check_id(command.trial)
    if isinstance(command, Enqueue | Add) and command.params is None:
        raise checks.refusal("params", None, "a dict of parameter values")
    if isinstance(command, Ask):
        checks.whole_or_none("trials", command.trials, 0)
    if isinstance(command, Report):
        if command.expires is not None:
            checks.number("expires", command.expires, 0, LONGEST_LEASE)
        if (value := as_number(command.value)) is None and command.value is not None:
            raise MalformedResult(f"A report's value is a number, not {command.value!r}.")
        step = command.step
        step = None if step is None else checks.whole("step", step, 0, most=MOST_TRIALS)
        return replace(command, step=step, value=value)
    return command


def _check_id(trial: object) -> None:
    if isinstance(trial, Trial):
        raise UnknownTrial(f"Give the trial's id, `trial.id`, and not trial {trial.id} itself.")
    if isinstance(trial, bool) or not hasattr(trial, "__index__"):
        raise UnknownTrial(f"There is no trial {trial!r}: an id is a whole number.")


def plan(options: Checked, space: Space, seed: int = 0) -> Plan:
    """The plan for asks that these keywords describe."""
    ordered = options.get("ordered")
    calls = options.get("concurrency", 1) if ordered is True else ordered or 0
    plan = Plan(
        window=calls * options.get("batch", 1) or None,
        watch=options.get("watch"),
        stop=options.get("stop", ()),
        allow=options.get("allow"),
    )
    starts = [completed(x, space, plan, seed) for x in options.get("start_from", ())]
    return replace(plan, start_from=starts)


def check_objective(objective: Function, space: Space) -> None:
    """Refuse what is no function, or says that it can't take this space."""
    if not callable(objective):
        raise UsageError(f"The objective must be a function of the parameters, not {objective!r}.")
    hooks(objective).check_space(space)


def as_path(log: Any) -> Path:
    """The path that a user gave for a run."""
    if not isinstance(log, str | os.PathLike) or log in ("", ":memory:"):
        raise checks.refusal("log", log, "the path of a file, or None for a run in memory")
    try:
        path = Path(log).expanduser()
        with suppress(FileNotFoundError):
            path.stat()
    except (OSError, ValueError, RuntimeError) as error:  # as for a NUL, or a loop of links
        raise checks.refusal("log", log, f"the path of a file ({error})") from None
    return path


def _concurrency(name: str, value: Any) -> Concurrency:
    return "auto" if value == "auto" else checks.whole(name, value, 1, ', or "auto"', MOST_SLOTS)


def _ordered(name: str, value: Any) -> bool | int:
    return checks.whole(name, value, 1, ", or True") if value and value is not True else bool(value)


def _tag(name: str, value: Any) -> str:
    if not isinstance(value, str):
        raise checks.refusal(name, value, "text, such as 'v2'")
    return storable(value)


def _strategy(name: str, value: Any) -> Any:
    describe(checks.instance(name, value, Strategy, "evolog.strategies.DE()"))
    return value


def _rules(name: str, value: Any) -> list[StopRule]:
    rules = list(value) if isinstance(value, Iterable) else [value]
    if not all(callable(rule) and not isinstance(rule, type) for rule in rules):
        raise checks.refusal(name, value, "a rule such as evolog.stop.Time(60), or a list")
    return rules


def _hooks(name: str, value: Any) -> list[Any]:
    hooks = list(value) if isinstance(value, list | tuple) else [value]
    if not all(map(callable, hooks)):
        raise checks.refusal(name, value, "a function that takes a Trial, or a list of them")
    return hooks


def _folder(name: str, value: Any) -> Path:
    with suppress(TypeError, ValueError, OSError, RuntimeError):
        path = Path(value).expanduser().resolve()
        if next(x for x in (path, *path.parents) if x.exists()).is_dir():
            return path
    raise checks.refusal(name, value, "the path of a folder")


def _allow(name: str, value: Any) -> Any:
    if not callable(value) and value is not False:
        raise checks.refusal(name, value, "a function of the parameters, or False")
    return value


_CHECKS: dict[str, Callable[[str, Any], Any]] = {
    "log": lambda _, value: as_path(value).absolute(),
    "space": lambda _, value: Space(value),
    "goal": lambda _, value: directions(value),
    "constraints": lambda _, value: bounds(value),
    "noisy": lambda _, value: bool(value),
    "strategy": _strategy,
    "seed": lambda name, value: checks.whole(name, value, 0),
    "tag": _tag,
    "start_from": as_many,
    "learn_from": as_sources,
    "allow": _allow,
    "watch": lambda name, value: checks.whole(name, value, 2),
    "trials": lambda name, value: checks.whole(name, value, 0),
    "concurrency": _concurrency,
    "batch": lambda name, value: checks.count(name, value, 1),
    "evaluator": lambda name, x: checks.instance(name, x, Evaluator, "evolog.evaluators.Threads()"),
    "ordered": _ordered,
    "pruner": lambda n, x: (
        x is not False and checks.instance(n, x, Pruner, "evolog.pruners.Median()")
    ),
    "outage": lambda name, x: math.inf if x == math.inf else checks.number(name, x, 0),
    "stop": _rules,
    "on_trial": _hooks,
    "folders": _folder,
    "progress": lambda _, value: bool(value),
}
