"""What can be known of each trial, as the columns of the page's table."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import chain, islice
from typing import Any, NamedTuple

from evolog.api.summary import brief, caption, printable
from evolog.dashboard.merit import Merit
from evolog.engine.outcome import Status, headline
from evolog.engine.state.events import Origin, Reported
from evolog.engine.state.goals import VALUE, Direction
from evolog.engine.state.lifecycle import Phase
from evolog.plots.axes import axis_names
from evolog.plots.scene import Scene, Standing
from evolog.space import Choice, Parameter, Point
from evolog.space.choice import read_label

Cell = int | float | str | tuple[Any, ...] | None
Reader = Callable[[Sequence[int]], list[Cell]]

SHOWN_PARAMETERS, SHOWN_METRICS = 30, 12
MAX_OF_A_KIND = 1000
MAX_OPTIONS = 100
MAX_ERROR = 300
METRICS_FROM = 200
"""The metrics are those of this many first and last trials."""
FEW = 100
"""So few points are quicker to look up one by one."""
YES, NO = "yes", "no"


class Column(NamedTuple):
    """`read` gives the cells of some trials. One that is not shown can still be filtered on."""

    key: str
    title: str
    read: Reader
    is_shown: bool = True
    options: Sequence[str] = ()
    """All that a cell can hold, if those are few."""
    goal: Direction | None = None


def columns(scene: Scene, merit: Merit) -> dict[str, Column]:
    """Every column by its key, from left to right."""
    statuses = [*map(str, Status), Phase.interrupted.value]
    first = [
        Column("trial", "trial", _each(int)),
        Column("status", "status", _each(lambda id: scene.conditions[id]), options=statuses),
        Column("rank", "rank", _each(lambda id: int(merit.ranks[id]) or None)),
    ]
    parts = first, _metrics(scene, merit), _parameters(scene), _rest(scene, merit)
    return {column.key: column for column in chain(*parts)}


def _each(read: Callable[[int], Cell]) -> Reader:
    return lambda ids: [*map(read, ids)]


def _metrics(scene: Scene, merit: Merit) -> Iterator[Column]:
    """The goals, then what the constraints bound, then the rest."""
    if not scene.objective:
        return
    state, goals, ids = scene.run_state, scene.objective.goals, range(len(scene.trials))

    def of(id: int) -> dict[str, Any]:
        if not (told := state.told(id, scene.seq)):
            return {}
        own = goals if len(scene.epochs) == 1 else scene.objective_for(state.manner(id).epoch).goals
        return own.named(told.metrics) | (told.extras or {})

    def read(name: str, id: int) -> Cell:
        mean = merit.means.get(id)
        x = (mean.metrics if mean and name in mean.metrics else of(id)).get(name)
        if x is None and name == VALUE and (told := state.told(id, scene.seq)):
            x = goals.metric(told.metrics, name, None)
        return x if x is None or (type(x) in (int, float) and x == x) else brief(x)

    ends = chain(ids[:METRICS_FROM], ids[METRICS_FROM:][-METRICS_FROM:])
    found = {name: x for id in ends for name, x in of(id).items()}
    numbers = [name for name, x in found.items() if isinstance(x, int | float)]
    # A goal that names no metric means the only one there is.
    alias = {VALUE: numbers[0]} if len(numbers) == 1 else {}
    directions = {alias.get(name, name): x for name, x in goals.directions.items()}
    names = dict.fromkeys([*directions, *(alias.get(x, x) for x in goals.constraints), *found])
    for place, name in enumerate(islice(names, MAX_OF_A_KIND)):
        reader, is_shown = _each(partial(read, name)), place < SHOWN_METRICS
        yield Column(f"metrics.{name}", brief(name), reader, is_shown, goal=directions.get(name))
    if scene.objective.noisy:
        samples = _each(lambda id: x.samples if (x := merit.means.get(id)) else None)
        yield Column("samples", "samples", samples)


def _parameters(scene: Scene) -> Iterator[Column]:
    """Each parameter, and then each element of the arrays and the permutations."""
    space = scene.space
    if not space:
        return
    for place, (name, parameter) in enumerate(islice(space.items(), MAX_OF_A_KIND)):
        captions = parameter.captions if isinstance(parameter, Choice) else []
        options = [*map(brief, captions)] if len(captions) <= MAX_OPTIONS else []
        reader = partial(_coordinates, scene, name, parameter, None)
        yield Column(f"params.{name}", brief(name), reader, place < SHOWN_PARAMETERS, options)
    for title, (name, index) in islice(axis_names(space).items(), MAX_OF_A_KIND):
        if title not in space:
            reader = partial(_coordinates, scene, name, space[name], index)
            yield Column(f"params.{title}", brief(title), reader, is_shown=False)


def _coordinates(
    scene: Scene, name: str, parameter: Parameter, index: int | None, ids: Sequence[int]
) -> list[Cell]:
    @cache
    def labelled(label: str) -> Cell:
        """A choice that reads as a number is one, and so sorts and compares as one."""
        text = caption(parameter, label)
        number = read_label(text)
        return number if type(number) in (int, float) and repr(number) == text else text

    cells: list[Any] = [point.get(name) for point in _points(scene, ids)]
    if index is not None:
        cells = [x[index] if isinstance(x, tuple) and index < len(x) else None for x in cells]
    return [labelled(x) if isinstance(x, str) else x for x in cells]


def _points(scene: Scene, ids: Sequence[int]) -> Iterator[Point]:
    state = scene.run_state
    if len(ids) < max(FEW, len(scene.trials) // 10):
        return map(scene.point, ids)
    stretches = state.stretches(scene.seq)
    every = [*chain(*(state.points(x, scene.objective_for(x.manner.epoch)) for x in stretches))]
    return map(every.__getitem__, ids)


def _rest(scene: Scene, merit: Merit) -> Iterator[Column]:
    state, seq = scene.run_state, scene.seq

    def seconds(id: int) -> Cell:
        duration = state.duration(id, seq)
        return duration and float(f"{duration:.3g}")

    def error(id: int) -> Cell:
        told = state.told(id, seq)
        return printable(headline(told.error))[:MAX_ERROR] if told and told.error else None

    def reported(read: Callable[[Reported], Cell]) -> Reader:
        return _each(lambda id: read(curve[-1]) if (curve := state.curve(id, seq)) else None)

    def feasible(id: int) -> Cell:
        is_scored = scene.standings[id] is not Standing.unscored
        return NO if merit.is_infeasible[id] else YES if is_scored else None

    if state.count(Reported):
        yield Column("step", "step", reported(lambda x: x.step))
        yield Column(
            "reported", "reported", reported(lambda x: x.value if x.value == x.value else "nan")
        )
    if scene.objective and len(scene.objective.goals.directions) > 1:
        front = _each(lambda id: YES if merit.is_on_front[id] else NO)
        yield Column("front", "front", front, False, (YES, NO))
    yield Column("feasible", "feasible", _each(feasible), False, (YES, NO))
    yield Column("epoch", "epoch", _each(lambda id: state.manner(id).epoch), len(scene.epochs) > 1)
    origin = _each(lambda id: state.manner(id).origin)
    yield Column("origin", "origin", origin, False, [*Origin])
    yield Column("seconds", "seconds", _each(seconds))
    yield Column("error", "error", _each(error))
