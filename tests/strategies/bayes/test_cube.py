import numpy as np
import pytest
from scipy.spatial.distance import pdist

from evolog import Choice, Float, Int
from evolog.space import Space
from evolog.strategies.bayes.cube import CHOICE_GAP, Cube, Embedding


def test_a_snapped_row_is_the_position_of_its_own_point():
    space = Space(
        {
            "kind": Choice(["a", "b", "c"]),
            "n": Int(1, 300, log=True, when={"kind": ["a", "b"]}),
            "share": Float(0, 1, step=0.1, when={"n": [1, 2, 3]}),
            "x": Float(1e-3, 1, log=True),
        }
    )
    cube = Cube(space)
    rows = cube.snap(np.random.default_rng(0).uniform(-0.1, 1.1, (300, 4)))
    points = [cube.decode(row) for row in rows]
    assert all(map(space.holds, points))
    assert {len(point) for point in points} == {2, 3, 4}
    np.testing.assert_allclose([cube.encode(point) for point in points], rows, atol=1e-12)


def test_choices_lie_equally_far_apart_tried_or_not():
    cube = Cube(Space({"kind": Choice(range(1000))}))
    rows = cube.cells[0][[0, 1, 500, 999], None]
    features = Embedding(cube, rows[:3])(rows)
    assert features.shape == (4, 4)
    assert pdist(features) == pytest.approx(CHOICE_GAP)


def test_an_inactive_parameter_makes_no_difference():
    cube = Cube(Space({"on": Choice([False, True]), "x": Float(0, 1, when={"on": True})}))
    rows = cube.snap(np.array([[0.1, 0.0], [0.2, 1.0]]))
    assert pdist(Embedding(cube, rows)(rows)) == 0


def test_an_inactive_number_is_not_taken_for_the_middle_of_its_range():
    cube = Cube(Space({"n": Int(1, 2), "x": Float(0, 1, when={"n": 2})}))
    rows = cube.snap(np.array([[0.1, 0.5], [0.9, 0.5]]))
    assert pdist(Embedding(cube, rows)(rows)[:, 1:]) > 0.3
