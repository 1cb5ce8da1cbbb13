import numpy as np
import pytest

from evolog.engine.state import dominance
from evolog.engine.state.goals import Score


@pytest.mark.parametrize(
    ("ours", "theirs", "verdict"),
    [
        ((0, 1, 2), (0, 1, 3), (True, False)),
        ((0, 1, 2), (0, 1, 2), (False, False)),
        ((0, 1, 3), (0, 2, 2), (False, False)),
        ((0, 9, 9), (1, 0, 0), (True, False)),
        ((2, 0, 0), (1, 0, np.inf), (False, True)),
    ],
)
def test_feasibility_comes_first_and_then_every_goal(ours, theirs, verdict):
    assert dominance.compare(ours, theirs) == verdict
    assert Score(ours[0], ours[1:]).dominates(Score(theirs[0], theirs[1:])) == verdict[0]


@pytest.mark.parametrize("goals", [1, 2, 3, 5])
@pytest.mark.parametrize("levels", [12, 10**6])
def test_the_front_is_what_comparing_all_pairs_gives(goals, levels):
    rng = np.random.default_rng(goals)
    losses = np.floor((rng.dirichlet(np.ones(goals), 1500) + rng.random((1500, 1)) / 9) * levels)
    losses[::97, -1] = np.inf
    beaten = [((losses <= r).all(axis=1) & (losses < r).any(axis=1)).any() for r in losses]
    assert dominance.front(losses).tolist() == [not x for x in beaten]
