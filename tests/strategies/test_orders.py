from collections import Counter
from itertools import pairwise

import numpy as np
import pytest

from evolog import Choice, Float, Permutation
from evolog.engine.state.events import Asked
from evolog.space import Space
from evolog.strategies import GA
from evolog.strategies.ga import reordering
from evolog.strategies.ga.orders import OPERATORS, differences, spans_of
from evolog.testing import simulate


def families(count, times=200):
    rng = np.random.default_rng(count)
    return [(rng, *(rng.permutation(count).tolist() for _ in range(2))) for _ in range(times)]


def links(order):
    return {frozenset(pair) for pair in pairwise([*order, order[0]])}


def used(history, part=0):
    memos = (event.memo for event in history.events if isinstance(event, Asked))
    uses = (use for memo in memos if isinstance(memo, list) for use in memo[2:])
    return Counter(OPERATORS[operator] for number, operator in uses if number == part)


@pytest.mark.parametrize("count", [2, 3, 4, 30])
def test_every_operator_gives_an_order_and_leaves_its_parents_alone(count):
    for rng, first, second in families(count):
        parents = first.copy(), second.copy()
        moved = [move(rng, first) for move in reordering.MOVES.values()]
        crossed = [cross(rng, first, second) for cross in reordering.CROSSOVERS.values()]
        assert all(sorted(child) == list(range(count)) for child in moved + crossed)
        assert first not in moved
        assert (first, second) == parents
        assert all(cross(rng, first, first) == first for cross in reordering.CROSSOVERS.values())


def test_each_crossover_keeps_what_it_is_for():
    for rng, first, second in families(20):
        child = reordering.edge_crossover(rng, first, second)
        assert links(child) & links(second) - links(first)
        assert reordering.edge_crossover(rng, first, first[5::-1] + first[:5:-1]) == first
        child = reordering.cycle_crossover(rng, first, second)
        assert all(x in pair for x, *pair in zip(child, first, second, strict=True))
        places = np.argsort([first, second, reordering.order_crossover(rng, first, second)])
        one, other, own = places[:, :, None] < places[:, None, :]
        assert own[one & other].all()


def test_a_reversed_stretch_and_a_swap_are_both_small_differences():
    space = Space({"x": Float(0, 1), "p": Permutation(8)})
    orders = [(0, 1, 2, 3, 4, 5, 6, 7), (0, 6, 5, 4, 3, 2, 1, 7), (0, 5, 2, 3, 4, 1, 6, 7)]
    rows = np.array([space.encode({"x": 0.5, "p": order}) for order in orders])
    genes = space.encode({"x": 0.1, "p": orders[0]})
    assert differences(spans_of(space), rows, genes).tolist() == [1, 3, 3]


def test_each_permutation_comes_to_get_the_operators_that_suit_it():
    angles = np.linspace(0, 2 * np.pi, 25)[:-1]
    towns, seats = np.exp(1j * angles), np.random.default_rng(0).permutation(24)

    def cost(params):
        path = towns[params["tour"]]
        return float(abs(path - np.roll(path, 1)).sum() + (params["seats"] != seats).sum())

    space = {"tour": Permutation(24), "seats": Permutation(24)}
    history = simulate(GA(), cost, space, trials=5000, seed=0)
    assert history.best.value < 2 * np.pi + 2.5
    tour, seating = used(history, 0), used(history, 1)
    assert tour["inversion"] > 1.5 * tour["swap"]
    assert seating["swap"] > 1.5 * seating["inversion"]


def test_with_no_crossover_an_order_is_only_moved():
    history = simulate(
        GA(crossover=0), lambda p: p["p"].index(0), {"p": Permutation(9)}, trials=150, seed=0
    )
    assert set(used(history)) == set(reordering.MOVES)


@pytest.mark.parametrize("settings", [{}, {"crossover": 0, "mutation": 0}])
def test_a_small_space_with_an_order_that_may_be_absent_is_tried_in_full(settings):
    space = {"on": Choice([True, False]), "p": Permutation(4, when={"on": True})}
    history = simulate(
        GA(population=4, **settings), lambda p: p.get("p", [1])[0], space, trials=99, seed=0
    )
    assert (len(history.trials), history.stop_reason) == (25, "exhausted")


@pytest.mark.parametrize(
    "problem",
    [
        {"goal": {"a": "minimize", "b": "minimize"}},
        {"goal": {"a": "minimize"}, "constraints": {"b": (None, 9)}},
        {"goal": {"a": "minimize"}, "noisy": True},
    ],
)
def test_orders_are_bred_under_goals_constraints_and_noise(problem):
    def measure(params):
        order = np.array(params["p"])
        return {"a": float(abs(order - np.arange(8)).sum()), "b": order[-1]}

    history = simulate(
        GA(), measure, {"p": Permutation(8)}, trials=600, seed=0, in_flight=4, **problem
    )
    assert history.best.value == 0
