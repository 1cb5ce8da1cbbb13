"""No branch of a conditional space is written off on a few trials."""

from collections import Counter

import numpy as np
import pytest

from evolog import Choice, Float, Int
from evolog.space import Space
from evolog.strategies import Bayes
from evolog.strategies.bayes.branches import branches
from evolog.strategies.bayes.cube import Cube
from evolog.testing import simulate

MODELS = {
    "model": Choice(["linear", "tree", "net"]),
    "ridge": Float(0, 1, when={"model": "linear"}),
    "depth": Float(0, 1, when={"model": "tree"}),
    "rate": Float(0, 1, when={"model": "net"}),
    "decay": Float(0, 1, when={"model": "net"}),
}
NESTED = {
    "kind": Choice(["a", "b", "c", "d"]),
    "layers": Int(1, 300, log=True, when={"kind": ["a", "b"]}),
    "width": Float(0, 1, when={"layers": [2, 3]}),
    "free": Choice([0, 1]),
}


def loss(params):
    """The net is best, but nine random ones in ten are worse than any other model."""
    if params["model"] == "net":
        return 16 * ((params["rate"] - 0.7) ** 2 + (params["decay"] - 0.25) ** 2)
    return 0.3 + 0.2 * (params.get("ridge", 0) + (params.get("depth", 0) - 0.5) ** 2)


@pytest.mark.parametrize("seed", range(4))
def test_the_best_branch_is_found_though_it_starts_badly(seed):
    assert simulate(Bayes(), loss, MODELS, trials=50, seed=seed).best.value < 0.05


def test_values_that_open_the_same_parameters_are_one_branch_and_rows_snap_into_it():
    cube, rows = Cube(Space(NESTED)), np.random.default_rng(0).random((200, 4))
    found = []
    for branch in branches(cube):
        snapped = cube.within(branch).snap(rows)
        assert cube.inside(branch, snapped).all()
        points = [cube.decode(row) for row in snapped]
        kinds = "".join(sorted({point["kind"] for point in points}))
        found.append((kinds, *sorted({"width" in point for point in points})))
    assert sorted(found) == [("ab", False), ("ab", False, True), ("ab", True), ("cd", False)]


def test_a_branch_with_one_point_costs_one_trial():
    space = {"on": Choice([False, True]), "x": Float(0, 1, when={"on": True})}
    trials = simulate(Bayes(), lambda p: (p.get("x", 2) - 0.3) ** 2, space, trials=20).trials
    assert [trial.params["on"] for trial in trials].count(False) == 1
    assert {trial.origin for trial in trials[8:]} == {"strategy"}


def test_a_branch_that_always_fails_gets_a_small_share():
    def broken(params):
        return None if params["model"] == "tree" else loss(params)

    history = simulate(Bayes(), broken, MODELS, trials=45)
    assert Counter(trial.params["model"] for trial in history.trials)["tree"] <= 7


def test_a_branch_that_is_not_allowed_does_not_hold_up_the_others():
    history = simulate(Bayes(), loss, MODELS, trials=50, allow=lambda p: p["model"] != "linear")
    assert history.best.value < 0.05
