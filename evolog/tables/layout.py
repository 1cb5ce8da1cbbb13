"""What each column of a table is: a parameter, a metric, or a field of the trial."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

from evolog.api.table import COLUMNS, GAP, REPORTS, SET_ASIDE
from evolog.engine.state.goals import VALUE, Bounds, Direction, Directions, Goals
from evolog.space import Space
from evolog.space.parameter import shown
from evolog.space.space import COLUMN
from evolog.tables.spelling import folded
from evolog.tables.table import Table

OURS, OPTUNAS, PLAIN = COLUMN, "params_", "param_"
"""What the names of parameters' columns begin with. scikit-learn's is optional."""

_OUR_FIELDS = (*COLUMNS, REPORTS, SET_ASIDE, "folder", "samples", "feasible")
_OPTUNAS_FIELDS = {"state": "status", "duration": "duration", "number": "id", REPORTS: REPORTS}
_OPTUNAS_OWN = ("datetime_", "distributions", "system_attrs", "user_attrs", "intermediate_values")
_COUNTERS = {"id", "#", "no", "no.", "nr", "index", "number", "trial", "run", "seed"}


@dataclass
class Layout:
    """Each dict gives the columns by what they hold."""

    prefix: str
    params: dict[str, str] = field(default_factory=dict)
    metrics: dict[str, str] = field(default_factory=dict)
    fields: dict[str, str] = field(default_factory=dict)
    steps: dict[int, str] = field(default_factory=dict)
    """Intermediate values."""
    values: dict[str, str | None] = field(default_factory=dict)
    """The columns of the source's own goals, each with the goal's name if it has one."""
    bounds: Bounds = field(default_factory=dict)
    """The source's own constraints."""

    @property
    def is_export(self) -> bool:
        """Whether it is evolog's own table, which says all there is to say of each trial."""
        return self.prefix == OURS and self.fields.keys() >= {"status", "epoch", "origin"}


def find(name: str, among: Collection[str]) -> str | None:
    """This name, or else the only one that is like it."""
    if name in among:
        return name
    alike = [other for other in among if folded(other) == folded(name)]
    return alike[0] if len(alike) == 1 else None


def is_parameter(column: str, space: Collection[str]) -> bool:
    """Whether a header's cell names a parameter."""
    name = column.partition("[")[0]
    return bool(_after(OURS, name) or _after(OPTUNAS, name) or find(name, space))


def arrange(table: Table, space: Space) -> Layout:
    """Tell evolog's tables and Optuna's from plain ones, and sort the columns."""
    others = [column for column in table.columns if column not in space]
    prefix = next((x for x in (OURS, OPTUNAS) if any(_after(x, c) for c in others)), PLAIN)
    layout = Layout(prefix)
    for column in table.columns:
        if name := _parameter(column, prefix, space):
            if name in layout.params:
                both = f"{layout.params[name]!r} and {column!r}"
                raise table.refusal(f"the columns {both} are both {name!r}. Rename one.")
            layout.params[name] = column
        elif not column.startswith("Unnamed: "):  # pandas's name for an index that it has read
            {OURS: _sort_ours, OPTUNAS: _sort_optunas, PLAIN: _sort_plain}[prefix](layout, column)
    if prefix == OURS and VALUE in layout.fields:
        layout.values = {layout.fields[VALUE]: _first_goal(table, layout)}
    return layout


def own_goal(table: Table, layout: Layout) -> Directions | None:
    """The goals that a source names, or that its ranks show."""
    if table.directions:
        ways = table.directions.items()
        return {layout.values[c] or (VALUE if len(ways) == 1 else c): way for c, way in ways}
    if not (layout.is_export and layout.values and "rank" in layout.fields):
        return None
    ((column, name),) = layout.values.items()
    pairs = zip(table.values(layout.fields["rank"]), table.values(column), strict=True)
    ranked = sorted(pair for pair in pairs if all(type(x) in (int, float) for x in pair))
    way: Direction = "maximize" if ranked and ranked[0][1] > ranked[-1][1] else "minimize"
    return {name or VALUE: way}


def goal_columns(
    table: Table, layout: Layout, goals: Goals, given: Sequence[str]
) -> dict[str, str]:
    """The column of each goal. `given` are the user's own, in the order of the goals."""
    names = list(goals.directions)
    if given and len(given) != len(names):
        raise table.refusal(f"the goals are {names}. Give one column for each, not {list(given)}.")
    if given:
        found = [_named(table, layout, name) for name in given]
    else:
        found = [
            _for_goal(table, layout, name, place, len(names)) for place, name in enumerate(names)
        ]
    for name, column in zip(names, found, strict=True):
        if table.directions.get(column, way := goals.directions[name]) != way:
            raise table.refusal(
                f"the study's goal is to {table.directions[column]} {column!r}, and the run's is "
                f"to {way} {name!r}. Give the run the study's goal."
            )
    return dict(zip(names, found, strict=True))


def _after(prefix: str, column: str) -> str | None:
    return column[len(prefix) :] if column[: len(prefix)].lower() == prefix else None


def _parameter(column: str, prefix: str, space: Space) -> str | None:
    """The parameter that a column is of, or the element, as in x[3]. It may not be in the space."""
    rest = _after(prefix, column)
    for name in filter(None, [column, rest] if prefix == PLAIN else [rest]):
        base, bracket, index = name.partition("[")
        if found := find(name, space):
            return found
        if bracket and (found := find(base, space)):
            return found + bracket + index
    return None if prefix == PLAIN else rest


def _sort_ours(layout: Layout, column: str) -> None:
    if name := find(column, _OUR_FIELDS):
        layout.fields[name] = column
    else:
        layout.metrics[_after("metrics.", column) or column] = column


def _sort_optunas(layout: Layout, column: str) -> None:
    kind, _, name = column.partition("_")
    if known := find(column, _OPTUNAS_FIELDS):
        layout.fields[_OPTUNAS_FIELDS[known]] = column
    elif kind.lower() in (VALUE, "values"):
        layout.values[column] = None if not name or name.isdecimal() else name
        layout.metrics[layout.values[column] or column] = column
    elif (rest := _after("system_attrs_constraints", column)) is not None:
        name = rest.removeprefix(":") or "constraints"
        layout.metrics[name], layout.bounds[name] = column, (None, 0.0)
    elif (step := _after("intermediate_values_", column)) and step.isdecimal():
        layout.steps[int(step)] = column
    elif attribute := _after("user_attrs_", column):
        layout.metrics[column if attribute in layout.metrics else attribute] = column
    elif not column.lower().startswith(_OPTUNAS_OWN):
        layout.metrics[column] = column


def _sort_plain(layout: Layout, column: str) -> None:
    if folded(column) in ("status", "state") and "status" not in layout.fields:
        layout.fields["status"] = column
    elif folded(column) == VALUE:
        layout.metrics[VALUE], layout.values[column] = column, None
    else:
        layout.metrics[column] = column


def _first_goal(table: Table, layout: Layout) -> str | None:
    """The metric that the column `value` repeats, unless that is a bare number."""
    values = table.values(layout.fields[VALUE])
    rows = [row for row, x in enumerate(values) if x is not GAP and x is not None]
    for name in sorted(layout.metrics, key=lambda name: name != VALUE) if rows else ():
        own = table.values(layout.metrics[name])
        if own[rows[-1]] is not GAP and all(_is_same(own[row], values[row]) for row in rows):
            return None if name == VALUE else name
    return None


def _is_same(metric: Any, value: Any) -> bool:
    return metric is GAP or (isinstance(metric, int | float) and metric == value)


def _named(table: Table, layout: Layout, name: str) -> str:
    metric = find(name, layout.metrics)
    column = layout.metrics[metric] if metric else find(name, table.columns)
    if column is None or column in layout.params.values():
        raise table.refusal(f"it has no column of results {name!r}. {_choices(table, layout)}")
    return column


def _for_goal(table: Table, layout: Layout, name: str, place: int, goals: int) -> str:
    """The column of that name, or else the source's goal in that place, or the only numbers."""
    if name != VALUE and (metric := find(name, layout.metrics)):
        return layout.metrics[metric]
    if len(layout.values) == goals:
        column, own = [*layout.values.items()][place]
        if own is None or name == VALUE:
            return column
    if name == VALUE and len(layout.values) > 1:
        raise table.refusal(
            f"it has the goals {[*layout.values]}. Give the run as many, as in goal = "
            '{ a = "minimize", b = "maximize" }, or pick one with --value (in Python, value=).'
        )
    numeric = _numeric(table, layout) if name == VALUE else []
    if len(lone := [x for x in numeric if folded(x) not in _COUNTERS]) == 1:
        return lone[0]
    raise table.refusal(
        f"it has no column {name!r}. Name the one with the results: --value COLUMN (in Python, "
        f"value=). {_choices(table, layout)}"
    )


def _numeric(table: Table, layout: Layout) -> list[str]:
    """The metrics' columns that have a number."""
    return [c for c in layout.metrics.values() if {int, float} & {*map(type, table.values(c))}]


def _choices(table: Table, layout: Layout) -> str:
    if numeric := _numeric(table, layout):
        return f"Those with numbers are {shown(numeric)}."
    return f"Its columns are {shown([*table.columns])}, and only parameters have numbers."
