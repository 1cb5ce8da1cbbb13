"""A scene's trials as a table that is filtered, sorted and read a page at a time."""

import math
import operator
from collections.abc import Callable, Iterable, Sequence
from itertools import chain, compress
from typing import Any, Literal, NamedTuple

from evolog.api.summary import brief
from evolog.dashboard.columns import Cell, columns
from evolog.dashboard.merit import Merit
from evolog.engine.state.snapshot import strict
from evolog.plots.scene import Scene

ROWS_PER_PAGE = 15
_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_NUMBER, _TEXT, _ARRAY, _EMPTY = range(4)
_KINDS: dict[type, int] = {int: _NUMBER, float: _NUMBER, tuple: _ARRAY, type(None): _EMPTY}


class Filter(NamedTuple):
    """A condition on a column. web/report.js has the same rules, for a page with no server."""

    column: str
    relation: Literal["is", "is not", "<", "<=", ">", ">=", "contains"]
    text: str

    def test(self) -> Callable[[Cell], bool]:
        """A number is what the table shows of it, too. No text stands for an empty cell."""
        text, number = self.text, _number(self.text)

        def equals(cell: Cell) -> bool:
            if isinstance(cell, float) and not cell.is_integer():
                return number in (cell, float(brief(cell)))
            return cell == number or (_shown(cell) if cell is not None else "") == text

        if compare := _COMPARISONS.get(self.relation):
            return lambda cell: isinstance(cell, int | float) and compare(cell, number)
        if self.relation == "contains":
            return lambda cell: isinstance(x := _shown(cell), str) and text.lower() in x.lower()
        return equals if self.relation == "is" else lambda cell: not equals(cell)


class Table:
    """It reads only the columns and the rows that it is asked for."""

    def __init__(self, scene: Scene) -> None:
        self.merit, self._ids = Merit(scene), range(len(scene.trials))
        self.columns = columns(scene, self.merit)

    def page(
        self,
        filters: Sequence[Filter] = (),
        sort: str = "trial",
        descending: bool = True,
        page: int = 0,
    ) -> dict[str, Any]:
        """Some rows, with each column that is filtered or sorted on."""
        groups = self.order(sort, self.matching(filters))
        ids = [*chain(*(group[::-1] if descending else group for group in groups))]
        first = max(min(page, (len(ids) - 1) // ROWS_PER_PAGE), 0) * ROWS_PER_PAGE
        used = {sort, *(each.column for each in filters)}
        keys = [key for key, column in self.columns.items() if column.is_shown or key in used]
        return {
            "columns": self.described(self.columns),
            "keys": keys,
            "rows": self.rows(keys, ids[first : first + ROWS_PER_PAGE]),
            "first": first,
            "total": len(ids),
        }

    def matching(self, filters: Iterable[Filter]) -> Sequence[int]:
        """The trials that pass all the filters. A column that the run lacks is empty."""
        ids: Sequence[int] = self._ids
        for each in filters:
            column = self.columns.get(each.column)
            cells = column.read(ids) if column else [None] * len(ids)
            ids = [*compress(ids, map(each.test(), cells))]
        return ids

    def order(self, key: str, ids: Sequence[int]) -> list[Sequence[int]]:
        """Groups that ascend. To descend, reverse each: the groups' own order is always the same.

        So empty cells come last, and under a goal nothing comes before the trials that can be best.
        """
        column = self.columns.get(key)
        if column is None or key == "trial":
            return [ids]
        cells = dict(zip(ids, column.read(ids), strict=True))
        tiers = self.merit.tiers.tolist() if column.goal else bytes(len(self._ids))
        if column is next((x for x in self.columns.values() if x.goal), None):
            # Ranks also know the other goals, and which of a noisy run's means are confirmed.
            ranks = (self.merit.ranks * (1 if column.goal == "minimize" else -1)).tolist()
            cells = {id: ranks[id] or cell for id, cell in cells.items()}
        groups: dict[tuple[int, int], list[int]] = {}
        for id, cell in cells.items():
            groups.setdefault((tiers[id], _KINDS.get(type(cell), _TEXT)), []).append(id)
        return [_ascending(groups[name], cells, name[1]) for name in sorted(groups)]

    def rows(self, keys: Iterable[str], ids: Sequence[int]) -> list[dict[str, Any]]:
        """These trials' cells in these columns."""
        cells = zip(*(map(_shown, self.columns[key].read(ids)) for key in keys), strict=True)
        return [
            {"id": id, "marks": self.merit.marks(id), "cells": strict(row)}
            for id, row in zip(ids, cells, strict=True)
        ]

    def described(self, keys: Iterable[str]) -> list[dict[str, Any]]:
        """What the page must know of columns to head them, and to offer filters on them."""
        return [
            {
                "key": x.key,
                "title": x.title,
                "isShown": x.is_shown,
                "options": x.options,
                "goal": x.goal,
            }
            for x in map(self.columns.__getitem__, keys)
        ]


def _ascending(ids: list[int], cells: dict[int, Any], kind: int) -> list[int]:
    if kind == _ARRAY:
        return sorted(ids, key=lambda id: [(isinstance(x, str), x) for x in cells[id]])
    return ids if kind == _EMPTY else sorted(ids, key=cells.__getitem__)


def _shown(cell: Cell) -> Cell:
    return brief(cell) if isinstance(cell, tuple) else cell


def _number(text: str) -> float:
    try:
        return int(text) if text.isdecimal() else float(text)
    except ValueError:
        return math.nan
