"""Ways to make an order from one or two others.

Each keeps something else of its parents: which items are neighbours, as a tour needs; which come
before which, as a schedule does; or where each one stands, as an assignment does.
"""

from collections.abc import Callable
from typing import TypeAlias

from numpy.random import Generator

Order: TypeAlias = list[int]
"""The numbers from 0 in some order: at least two of them."""

LONGEST_CHAIN = 8
"""The most inversions in one edge crossover."""


def inversion(rng: Generator, order: Order) -> Order:
    """Reverse a stretch. On a tour this is a 2-opt move."""
    start, last = sorted(_two(rng, len(order)))
    return order[:start] + order[start : last + 1][::-1] + order[last + 1 :]


def insertion(rng: Generator, order: Order) -> Order:
    """Move one item."""
    source, target = _two(rng, len(order))
    child = order.copy()
    child.insert(target, child.pop(source))
    return child


def or_opt(rng: Generator, order: Order) -> Order:
    """Move a block, which is reversed half the time (Or, 1976). Most are short; any can be long."""
    draw, flip = rng.random(2)
    length = min(round(2 * (len(order) / 2) ** (draw**2)), len(order) - 1)
    source, target = _two(rng, len(order) - length + 1)
    block, rest = order[source : source + length], order[:source] + order[source + length :]
    return rest[:target] + block[:: -1 if flip < 0.5 else 1] + rest[target:]


def swap(rng: Generator, order: Order) -> Order:
    """Let two items change places."""
    one, other = _two(rng, len(order))
    child = order.copy()
    child[one], child[other] = child[other], child[one]
    return child


def edge_crossover(rng: Generator, first: Order, second: Order) -> Order:
    """Bring in the second's neighbours by a chain of inversions (Tao and Michalewicz, 1998).

    Each inversion makes one wanted link and one by chance, which the next one breaks again.
    """
    count, places = len(first), _places(first)
    partners = second if rng.random() < 0.5 else second[::-1]
    following = dict(zip(partners, partners[1:] + partners[:1], strict=True))
    lacking = [a for a, b in following.items() if 1 < abs(places[a] - places[b]) < count - 1]
    if not lacking:
        return first
    child, item = first.copy(), lacking[int(rng.random() * len(lacking))]
    for _ in range(LONGEST_CHAIN):
        here, there = child.index(item), child.index(following[item])
        if not 1 < abs(here - there) < count - 1:
            break
        start, end = (here + 1, there + 1) if here < there else (there, here)
        child[start:end] = child[start:end][::-1]
        item = following[item]
    return child


def order_crossover(rng: Generator, first: Order, second: Order) -> Order:
    """Put the items of one stretch in the order that they have in the second."""
    start, last = sorted(_two(rng, len(first)))
    stretch = sorted(first[start : last + 1], key=_places(second).__getitem__)
    return first[:start] + stretch + first[last + 1 :]


def block_crossover(rng: Generator, first: Order, second: Order) -> Order:
    """Take a stretch of the second whole, and put it where its leading item stood."""
    start, last = sorted(_two(rng, len(first)))
    block = second[start : last + 1]
    inside, at = set(block), first.index(block[0])
    before, after = ([x for x in part if x not in inside] for part in (first[:at], first[at:]))
    return before + block + after


def cycle_crossover(rng: Generator, first: Order, second: Order) -> Order:
    """Take some items' places from the second, so that each stands where a parent had it."""
    differing = [place for place, item in enumerate(first) if item != second[place]]
    if not differing:
        return first
    child, places = first.copy(), _places(first)
    place = differing[int(rng.random() * len(differing))]
    while child[place] != second[place]:
        child[place] = second[place]
        place = places[second[place]]
    return child


MOVES: dict[str, Callable[[Generator, Order], Order]] = {
    "inversion": inversion,
    "insertion": insertion,
    "or-opt": or_opt,
    "swap": swap,
}
CROSSOVERS: dict[str, Callable[[Generator, Order, Order], Order]] = {
    "edge": edge_crossover,
    "order": order_crossover,
    "block": block_crossover,
    "cycle": cycle_crossover,
}


def _two(rng: Generator, count: int) -> tuple[int, int]:
    """Two different numbers below `count`."""
    one, gap = divmod(int(rng.random() * count * (count - 1)), count - 1)
    return one, (one + 1 + gap) % count


def _places(order: Order) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)
