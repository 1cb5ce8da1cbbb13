"""The space of an Optuna study, which declares none: each trial has its own distributions."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain, combinations
from typing import Any

from evolog.space import Choice, Float, Int, Parameter, Space

MOST_VALUES = 32
"""A whole number with more values is not taken for what other parameters depend on."""
MOST_PARENTS = 2


def space_of(trials: Sequence[Any]) -> Space | None:
    """One that holds every distribution, with the conditions that the complete trials show."""
    seen = defaultdict[str, list[Any]](list)
    for trial in trials:
        for name, distribution in trial.distributions.items():
            if not seen[name] or distribution != seen[name][-1]:
                seen[name].append(distribution)
    whole = [trial.params for trial in trials if trial.state.name == "COMPLETE"]
    whole = whole or [trial.params for trial in trials]
    counts = Counter(chain.from_iterable(whole))
    parameters: dict[str, Parameter] = {}
    for name in sorted(counts, key=lambda name: -counts[name]):  # so a parent comes first
        when = _condition(name, parameters, whole) if counts[name] < len(whole) else None
        parameters[name] = _hull(seen[name], when)
    return Space(parameters) if parameters else None


def _hull(distributions: list[Any], when: Mapping[str, Any] | None) -> Parameter:
    """The smallest parameter that holds them all. Of choices and ranges, the later kind wins."""
    is_choice = hasattr(distributions[-1], "choices")
    alike = [x for x in distributions if hasattr(x, "choices") == is_choice]
    if is_choice:
        values = {repr(value): value for x in alike for value in x.choices}
        return Choice(values.values(), when=when)
    low, high = min(x.low for x in alike), max(x.high for x in alike)
    kind = Int if all(type(x.low) is int for x in alike) else Float
    hull = kind(low, high, log=alike[-1].log and low > 0, when=when)
    if step := alike[0].step if all(x.step == alike[0].step for x in alike) else None:
        stepped = kind(low, high, log=hull.log, step=step, when=when)
        return stepped if all(stepped.holds(x.low) for x in alike) else hull
    return hull


def _condition(
    name: str, earlier: Mapping[str, Parameter], trials: list[dict[str, Any]]
) -> dict[str, list[Any]] | None:
    """The simplest `when` that tells the trials with this parameter from those without."""
    parents = {n: p for n, p in earlier.items() if _may_be_a_parent(p)}
    present = [params for params in trials if name in params]
    absent = [params for params in trials if name not in params]
    values = {
        parent: {repr(x[parent]): x[parent] for x in present}
        for parent, parameter in parents.items()
        if all(parent in x for x in present)
    }
    tried = {parent: len({repr(x.get(parent)) for x in trials}) for parent in values}
    ranked = sorted(values, key=tried.__getitem__)  # with many values, it may fit by chance
    for chosen in chain(*(combinations(ranked, n) for n in range(1, MOST_PARENTS + 1))):
        if not any(all(p in x and repr(x[p]) in values[p] for p in chosen) for x in absent):
            return {
                p: _wanted(parents[p], values[p], [x[p] for x in absent if p in x]) for p in chosen
            }
    return None


def _may_be_a_parent(parameter: Parameter) -> bool:
    is_few = isinstance(parameter, Int) and (parameter.size or 0) <= MOST_VALUES
    return is_few or isinstance(parameter, Choice)


def _wanted(parent: Parameter, present: dict[str, Any], absent: list[Any]) -> list[Any]:
    """The values seen, and for a count such as that of layers, all above them."""
    seen = [value for value in present.values() if parent.coordinate(value) is not None]
    if isinstance(parent, Int) and seen and all(type(x) is int and x < min(seen) for x in absent):
        return [x for x in map(parent.at, range(parent.size or 0)) if x >= min(seen)]
    return seen
