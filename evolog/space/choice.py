"""Parameters that pick one of several values, and the labels that stand for those in the log."""

import ast
import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evolog.checks import MOST_HELD
from evolog.errors import UsageError
from evolog.space.parameter import (
    MOST_NUMBERS,
    NO_DEFAULT,
    Cells,
    Coordinate,
    Ruler,
    Scalar,
    Units,
    objects,
    plain,
)
from evolog.syntax import parse


class Choice(Scalar):
    """One of several values, in no order.

        Choice(["relu", "tanh"])
        Choice([None, (50,), (50, 50)])                  # each keeps its type
        Choice({"svm": SVC(), "tree": my_tree})          # a dict gives objects their labels

    The log holds a label, never a position or an object. Plain data is its own label. An object's
    label is its key in the dict, or else its name or its repr; a replay shows that in its place.
    `when` and `default` are as in `Float`.
    """

    size: int

    def __init__(
        self,
        values: Iterable[Any] | Mapping[str, Any],
        *,
        when: Mapping[str, Any] | None = None,
        default: Any = NO_DEFAULT,
    ) -> None:
        super().__init__(when)
        if isinstance(values, str | bytes | set | frozenset) or not isinstance(values, Iterable):
            raise UsageError(f"Choice takes a list or a dict of values, not {values!r}.")
        given: Iterable[Any] = values.values() if isinstance(values, Mapping) else values
        given = list(islice(given, MOST_HELD + 1))
        if len(given) > MOST_HELD:
            raise UsageError(f"Choice takes at most {MOST_HELD:,} values. For a range, use Int.")
        self.values = [value.item() if isinstance(value, np.generic) else value for value in given]
        names = list(values) if isinstance(values, Mapping) else [None] * len(self.values)
        self.labels = [_label(*pair) for pair in zip(self.values, names, strict=True)]
        self.captions = [
            label if name is None else str(name)
            for label, name in zip(self.labels, names, strict=True)
        ]
        """What to call each value in front of people."""
        self.size = len(self.labels)
        self._index = {label: index for index, label in enumerate(self.labels)}
        self._mutable = {
            label for label, value in zip(self.labels, self.values, strict=True) if is_copied(value)
        }
        if not self.size:
            raise UsageError("Choice has no values. Give it at least one.")
        if len(self._index) < self.size:
            ((twice, _),) = Counter(self.labels).most_common(1)
            raise UsageError(
                f"Choice has two values labelled {twice}. Drop one or, if they are different "
                "objects, pass a dict that gives each its own label."
            )
        self.set_default(default)

    def value(self, label: str) -> Any:
        """The value behind a label, or the label's own meaning if that value has been removed."""
        index = self._index.get(label)
        if index is None or label in self._mutable:
            return read_label(label)
        return self.values[index]

    def ruler(self) -> Ruler:
        return Ruler(0, self.size - 1, 0, self.size, step=1, size=self.size, stride=1)

    def from_units(self, units: Units) -> list[Any]:
        indices = np.minimum((units * self.size).astype(np.intp), self.size - 1)
        return [self.labels[index] for index in indices.tolist()]

    def to_unit(self, coordinate: str) -> float:
        return (self._index[coordinate] + 0.5) / self.size

    def pack(self, coordinate: str) -> tuple[int]:
        return (self._index[coordinate],)

    def unpack(self, cells: Cells) -> list[str]:
        return [self.labels[index] for index in cells[:, 0].astype(np.intp).tolist()]

    def can_unpack(self, cells: Cells) -> bool:
        return bool(np.isin(cells, np.arange(len(self.labels))).all())

    def column(self, cells: Cells) -> NDArray[Any]:
        return objects(self.each(cells))

    def each(self, cells: Cells) -> list[Any]:
        if self._mutable:
            return [*map(self.value, self.unpack(cells))]
        return [self.values[index] for index in cells[:, 0].astype(np.intp).tolist()]

    def at(self, index: int) -> str:
        return self.labels[index]

    def holds(self, coordinate: Coordinate) -> bool:
        return isinstance(coordinate, str) and coordinate in self._index

    def nearest(self, coordinate: Coordinate | None) -> Coordinate:
        return coordinate if coordinate is not None and self.holds(coordinate) else self.labels[0]

    def coordinate(self, value: Any) -> Coordinate | None:
        for label, known in zip(self.labels, self.values, strict=True):
            if known is value:
                return label
        text = _label_or_none(value)
        if text in self._index:
            return text
        if text in self.captions:
            return self.labels[self.captions.index(text)]
        given = _comparable(value)
        pairs = zip(self.labels, map(_comparable, self.values), strict=True)
        equal = [label for label, x in pairs if _literal(x) and _literal(given) and x == given]
        return equal[0] if len(equal) == 1 else None

    def to_data(self) -> dict[str, Any]:
        captions = {} if self.captions == self.labels else {"captions": self.captions}
        pairs = zip(self.labels, self.values, strict=True)
        nans = [label for label, x in pairs if not _literal(x) and _literal(_comparable(x))]
        nans = [label for label in nans if read_label(label, nan=True) != label]
        return {"choice": self.labels, **captions, **({"nans": nans} if nans else {})}

    def __repr__(self) -> str:
        when = f", when={self.when!r}" if self.when else ""
        return f"Choice({[read_label(label) for label in self.labels]!r}{when})"


def read_label(label: str, nan: bool = False) -> Any:
    """The plain data that a label spells, or else the label as text. Runs no code.

    With `nan`, that word and `inf` stand for numbers. Only the caller knows if they do.
    """
    try:
        tree = parse(label.lstrip(" \t"), "eval")
        return ast.literal_eval(_Nans().visit(tree) if nan else tree)
    except (SyntaxError, ValueError, TypeError, MemoryError, RecursionError):
        return label


class _Nans(ast.NodeTransformer):
    def visit_Name(self, node: ast.Name) -> ast.AST:
        return ast.Constant(float(node.id)) if node.id in ("nan", "inf") else node


def _comparable(value: Any) -> Any:
    """A value without the distinctions that tables and JSON lose: of lists, and of NaN and None."""
    value = plain(value)
    if type(value) in (list, tuple):
        return tuple(map(_comparable, value))
    if type(value) is dict:
        return {key: _comparable(x) for key, x in value.items()}
    return None if is_missing(value) else value


def is_missing(value: Any) -> bool:
    """Whether this is how a table marks an empty cell."""
    return (isinstance(value, float) and math.isnan(value)) or type(value).__name__ == "NAType"


def is_plain(value: Any) -> bool:
    """Whether this is data that its label spells in full."""
    return _literal(value) is not None


def is_copied(value: Any) -> bool:
    """Whether each trial gets its own copy of this choice, in case it changes it."""
    return type(value) in (list, dict) and is_plain(value)


def is_own(value: Any) -> bool:
    """Whether this may have been made for one trial: a list, a dict or a small array of numbers."""
    if type(value) is np.ndarray:
        return value.size <= MOST_NUMBERS and value.dtype.kind in "if"
    return is_copied(value)


def name_of(value: Any) -> str:
    """What an object is called, where no dict gives it a label."""
    return " ".join(str(getattr(value, "__name__", None) or repr(value)).split())


def _label(value: Any, name: Any) -> str:
    label = _label_or_none(value if name is None or _literal(value) else str(name))
    if label is None:
        raise UsageError(
            f"The choice {value!r} has no name that would be the same after a restart. "
            "Label it with a dict: Choice({'name': value, ...})."
        )
    return label


def _label_or_none(value: Any) -> str | None:
    if not isinstance(value, str):
        if literal := _literal(value):
            return literal
        value = name_of(value)
        if value == "<lambda>" or re.search(r"\bat 0x[0-9a-f]+", value, re.IGNORECASE):
            return None
    text = str.__str__(value)
    # Text goes unquoted unless it could be taken for something else: "relu", but "'1'".
    return text if text.isprintable() and read_label(text) == text else repr(text)


def _literal(value: Any) -> str | None:
    """Python source for plain data, or None for any other object."""
    if isinstance(value, np.generic):
        value = value.item()
    if type(value) is float and not math.isfinite(value):
        return {math.inf: "1e999", -math.inf: "-1e999"}.get(value)
    if value is None or type(value) in (bool, int, float, str, bytes):
        return repr(value)
    if type(value) not in (tuple, list, dict):
        return None
    flat = [part for pair in value.items() for part in pair] if type(value) is dict else value
    parts = [literal for part in flat if (literal := _literal(part))]
    if len(parts) < len(flat):
        return None
    if type(value) is dict:
        return "{" + ", ".join(map("{}: {}".format, parts[::2], parts[1::2])) + "}"
    inner = ", ".join(parts)
    return f"[{inner}]" if type(value) is list else f"({inner}{',' * (len(parts) == 1)})"
