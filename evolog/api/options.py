"""The keywords of `optimize`, and checks on what users pass for them."""

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypedDict

from evolog.engine.decide.proposals import Plan, StopRule
from evolog.engine.decide.pruning import Pruner
from evolog.engine.evaluator import Concurrency, Evaluator, Objective
from evolog.engine.state.goals import Constraints
from evolog.engine.strategy import Strategy
from evolog.errors import UsageError
from evolog.space import Space


class AskOptions(TypedDict, total=False):
    """The keywords that shape asks. `open_run` takes them too, for `ask` and as defaults."""

    start_from: Iterable[Mapping[str, Any]] | Mapping[str, Any] | None
    """Points to try first. Each is tried once in an epoch."""
    allow: Callable[[dict[str, Any]], bool] | None
    """A cheap check on the parameters. A point that it refuses costs no trial."""
    watch: int | None
    """Check a known point every so many trials, and open a new epoch if its score has moved."""


class SearchOptions(AskOptions, total=False):
    """The keywords of `Run.optimize`."""

    trials: int | None
    """The total for the run, over all its restarts. With none, only a stop rule ends it."""
    concurrency: Concurrency
    evaluator: Evaluator | None
    ordered: bool | int
    """Apply results in trial order, so that a seed reproduces a parallel run. A number sets the
    window, which is otherwise the concurrency: ask n sees the results up to n minus the window."""
    tag: str | None
    """The objective's version. The default is a fingerprint of its code."""
    pruner: Pruner | None
    stop: StopRule | Iterable[StopRule] | None
    progress: bool


class Options(SearchOptions, total=False):
    """The keywords of `optimize`, `minimize` and `maximize`, besides `goal`."""

    log: Any
    """The path of the run's SQLite file. None keeps the events in memory."""
    strategy: Strategy | None
    seed: int | None
    constraints: Constraints | None
    noisy: bool


def accept(options: Mapping[str, object], known: type) -> dict[str, Any]:
    """The keywords, with iterators read out so that they serve twice. Refuses unknown ones."""
    for name in options.keys() - known.__annotations__.keys():
        raise UsageError(
            f"There is no keyword {name!r}. Choose from {sorted(known.__annotations__)}."
        )
    return {name: list(x) if isinstance(x, Iterator) else x for name, x in options.items()}


def check_search(objective: Objective, space: Space, options: SearchOptions) -> None:
    """Refuse bad keywords for a search, before anything is logged."""
    check_objective(objective, space)
    whole("trials", options.get("trials"), 0)
    if (concurrency := options.get("concurrency", 1)) != "auto":
        whole("concurrency", "None" if concurrency is None else concurrency, 1, ', or "auto"')
    elif options.get("ordered") is True:
        raise UsageError(
            'With concurrency="auto", ordered=True would make the run depend on the machine. Give '
            "the window as a number, as in ordered=16."
        )
    for name, kind, example in (
        ("evaluator", Evaluator, "evolog.evaluators.Processes()"),
        ("pruner", Pruner, "evolog.pruners.Halving()"),
    ):
        if not isinstance(value := options.get(name), kind | None):
            raise UsageError(f"{name}={value!r} must be an instance, such as {example}.")
    plan(space, options, slots=1)


def check_objective(objective: Objective, space: Space) -> None:
    """Refuse what is no function, or says that it can't take this space."""
    if not callable(objective):
        raise UsageError(f"The objective must be a function of the parameters, not {objective!r}.")
    if hasattr(objective, "check_space"):
        objective.check_space(space)


def plan(space: Space, options: SearchOptions, slots: int) -> Plan:
    """The plan that these keywords describe."""
    ordered, allow = options.get("ordered") or False, options.get("allow")
    start, stop = options.get("start_from") or (), options.get("stop") or ()
    rules = list(stop) if isinstance(stop, Iterable) else [stop]
    if not all(callable(rule) and not isinstance(rule, type) for rule in rules):
        raise UsageError(f"stop={stop!r} must be a rule such as evolog.stop.Time(60), or a list.")
    if not isinstance(start, Iterable):
        raise UsageError(f"start_from={start!r} must be a list of points, such as [{{'x': 0.5}}].")
    if allow is not None and not callable(allow):
        raise UsageError(f"allow={allow!r} must be a function of the parameters.")
    return Plan(
        window=max(slots, 1)
        if ordered is True
        else whole("ordered", ordered or None, 1, ", or True"),
        watch=whole("watch", options.get("watch"), 2),
        start_from=[space.point(p) for p in ([start] if isinstance(start, Mapping) else start)],
        stop=rules,
        allow=allow,
    )


def whole(name: str, value: Any, least: int, alternative: str = "") -> int | None:
    """A whole number from `least`, as a plain int. None passes."""
    if value is None:
        return None
    if isinstance(value, bool) or not hasattr(value, "__index__") or value < least:
        raise UsageError(f"{name}={value!r} must be a whole number from {least}{alternative}.")
    return operator.index(value)
