"""What the default DE notes about each trial. It is one integer, since every trial carries it.

A round's memo reads, in decimal: the round's number, one digit for the kind of trial, and six for
details. A local search's is negative: its number, and six digits for the probe's.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

SEED, SWEPT, STEERED, PLAIN, ROTATED = range(5)
"""The kinds. The last two are children crossed along the axes, and in the eigenbasis."""

DETAILS = 10**6
ROUND = 10 * DETAILS


def of_round(number: int, kind: int) -> int:
    return number * ROUND + kind * DETAILS


def of_children(number: int, kinds: NDArray[Any], shares: NDArray[Any]) -> list[int]:
    """`shares` has a row for each child: its parent's rank, F and CR, each from 0 to 1."""
    digits = np.rint(100 * shares).clip(1, 100).astype(np.int64) - 1
    return list((number * ROUND + kinds * DETAILS + digits @ (10_000, 100, 1)).tolist())


def child(memo: int) -> tuple[int, int, int, int]:
    """The kind, and then in percent the parent's rank, F and CR."""
    return memo // DETAILS % 10, memo // 10_000 % 100 + 1, memo // 100 % 100 + 1, memo % 100 + 1


def of_probe(search: int, probe: int) -> int:
    return -(search * DETAILS + probe)


def is_probe(memo: int | None) -> bool:
    return memo is not None and memo < 0


def probe(memo: int) -> tuple[int, int]:
    """The number of the local search, and of its probe."""
    return divmod(-memo, DETAILS)
