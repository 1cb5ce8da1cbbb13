"""A source's cells by column, whatever its format."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from types import NoneType
from typing import Any

from evolog.api.table import GAP
from evolog.engine.state.goals import Direction
from evolog.errors import UsageError
from evolog.space import Space
from evolog.tables import spelling

SPELLED = "evolog.spelled"
"""Among a data frame's `attrs`, the columns whose values are spelled as text."""

_SCALARS = {str, int, float, bool, NoneType, type(GAP)}


@dataclass(frozen=True)
class Table:
    """An empty cell is GAP, or in a spelled column blank text."""

    name: str
    columns: dict[str, Sequence[Any]]
    places: Sequence[int]
    """The number by which users find each row."""
    unit: str = "row"
    """What those numbers count."""
    spelled: Collection[str] = ()
    """The columns whose cells are text that stands for a value."""
    mark: str | None = "."
    """The decimal mark. None if nothing tells."""
    has_none: bool = False
    """Whether it can tell None from an empty cell."""
    space: Space | None = None
    directions: dict[str, Direction] = field(default_factory=dict)
    """By column, where the source knows them."""

    def __len__(self) -> int:
        return len(self.places)

    def each(self, column: str, convert: Callable[[Any], Any]) -> list[Any]:
        """Convert a column's cells. An error says which it was."""
        cells, done = self.columns[column], list[Any]()
        if {*map(type, cells)} <= _SCALARS:
            convert = lru_cache(maxsize=None, typed=True)(convert)
        try:
            done.extend(map(convert, cells))
        except UsageError as error:
            raise self.refusal(f"{error}", len(done), column) from None
        return done

    def floats(self, column: str) -> list[Any] | None:
        """A column of bare numbers and GAPs, at a tenth of the cost of `each`. Else None."""
        cells = self.columns[column]
        if column not in self.spelled:
            return [*cells] if {*map(type, cells)} <= {float, type(GAP)} else None
        text = "\0".join(cells)
        if self.mark is None or "_" in text or (self.mark == "," and "." in text):
            return None
        cells = cells if self.mark == "." else [cell.replace(",", ".") for cell in cells]
        try:
            return [float(cell) if cell else GAP for cell in cells]
        except ValueError:
            return None

    def values(self, column: str) -> Sequence[Any]:
        """A column's cells as the values that they stand for."""
        if column not in self.spelled:
            return self.columns[column]
        return self.each(column, lambda cell: spelling.value(cell, self.mark))

    def texts(self, column: str) -> list[str]:
        """A column's cells as text, which is empty for an empty one."""
        if column in self.spelled:
            return self.each(column, spelling.unquoted)
        return ["" if cell is GAP or cell is None else str(cell) for cell in self.columns[column]]

    def refusal(
        self, message: str, row: int | None = None, column: str | None = None
    ) -> UsageError:
        """The error for something that can't be imported."""
        where = "" if row is None else f", {self.unit} {self.places[row]}"
        where += "" if column is None else f", column {column!r}"
        return UsageError(f"{self.name}{where}: {message} Nothing was imported.")
