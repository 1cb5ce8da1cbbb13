"""What a strategy is told of earlier runs, where spaces and goals differ."""

import math
from typing import ClassVar

import numpy as np
import pytest

from evolog import Choice, Float, Int, Permutation, Shares
from evolog.engine.decide.commands import Change, Retract
from evolog.engine.state.events import Learned
from evolog.engine.state.excerpts import MOST_NUMBERS, MOST_POINTS
from evolog.engine.storage.codec import encode
from evolog.pruners import FreezeThaw
from evolog.space import Space
from evolog.space.translation import ELSEWHERE, translated
from evolog.strategies import DE, Random
from evolog.testing import simulate
from evolog.testing.simulation import Simulation

LINE = {"x": Float(0, 1)}


class Spy(Random, frozen=True):
    learns: ClassVar[bool] = True
    seen: ClassVar[list] = []

    def start(self, problem):
        self.seen[:] = problem.lessons
        return super().start(problem)


def run(objective, space=LINE, trials=12, **options):
    return simulate(Random(), objective, space, trials=trials, **options)


def lesson_of(earlier, space=LINE, result=0.0, **problem):
    simulate(Spy(), lambda _: result, space, trials=1, learn_from=earlier, **problem)
    (lesson,) = Spy.seen
    return lesson


@pytest.mark.parametrize(
    ("theirs", "value", "ours", "position"),
    [
        (Float(0, 100), 10.0, Float(1, 100, log=True), [0.5]),
        (Float(1, 100, log=True), 10.0, Float(0, 40), [0.25]),
        (Float(0, 9), 3.0, Float(0, 2), [1 + math.log(1.5)]),
        (Float(0, 9), 2.2, Int(1, 4), [0.375]),
        (Choice([8, 16]), 16, Float(0, 64), [0.25]),
        (Int(1, 99), 30, Choice([16, 32]), [0.75]),
        (Choice(["b", "a"]), "b", Choice(["a", "b"]), [0.75]),
        (Float(0, 2, shape=2), [1, 2], Float(0, 4, shape=3), [0.25, 0.5, math.nan]),
        (Permutation([*"abcd"]), [*"dcba"], Permutation([*"ab"]), [0.75, 0.25]),
        (Shares(3), [0.25, 0.25, 0.5], Shares(2), [1 - 1 / math.e] * 2),
    ],
)
def test_a_value_keeps_its_meaning_on_another_scale(theirs, value, ours, position):
    source = Space({"x": theirs})
    units, shared = translated([source.point({"x": value})], source, Space({"x": ours}))
    assert shared == ["x"]
    np.testing.assert_allclose(units, [position])


def test_what_the_new_space_has_no_place_for_lies_elsewhere():
    source = Space({"kind": Choice([*"abz"]), "rate": Float(0, 1, when={"kind": ["a", "z"]})})
    target = Space(
        {
            "kind": Choice([*"ab"]),
            "rate": Float(0.01, 1, log=True),
            "usual": Float(0, 4, default=1),
            "new": Float(0, 1),
        }
    )
    points = [{"kind": "z", "rate": 0.0}, {"kind": "b"}, {"kind": "a", "rate": 0.1}]
    units, shared = translated(points, source, target)
    assert shared == ["kind", "rate"]
    expected = [[ELSEWHERE, ELSEWHERE], [0.75, math.nan], [0.25, 0.5]]
    np.testing.assert_allclose(units, [[*row, 0.25, math.nan] for row in expected])


def test_a_parameter_that_is_fixed_now_counts_from_its_fixed_value():
    earlier = run(lambda p: p["x"], LINE | {"y": Float(0, 2)})
    lesson = lesson_of(earlier, LINE | {"y": Float(0.5, 0.5)})
    ys = [trial.params["y"] for trial in earlier.top(12)]
    np.testing.assert_allclose(lesson.others[:, 0], (np.array(ys) - 0.5) / 2)


def metrics(params):
    return {"score": 100 * params["x"], "cost": params["x"] ** 2}


@pytest.mark.parametrize(
    ("theirs", "ours", "slopes"),
    [
        ({"score": "maximize"}, "minimize", [-1]),
        ({"score": "maximize"}, {"error": "minimize"}, [-1]),
        ({"score": "maximize"}, {"score": "minimize"}, [1]),
        ({"score": "maximize"}, {"cost": "minimize"}, [1]),
        ({"score": "maximize", "cost": "minimize"}, {"cost": "minimize", "f": "maximize"}, [1, -1]),
        ({"score": "maximize"}, {"time": "minimize", "score": "maximize"}, [math.nan, -1]),
    ],
)
def test_goals_match_by_name_and_else_in_order(theirs, ours, slopes):
    result = dict.fromkeys(ours, 0.0) if isinstance(ours, dict) else 0.0
    lesson = lesson_of(run(metrics, goal=theirs), result=result, goal=ours)
    rising = lesson.losses[lesson.units[:, 0].argsort()]
    np.testing.assert_array_equal(np.sign(np.diff(rising, axis=0)), [slopes] * 11)


@pytest.mark.parametrize(
    ("ours", "edge"), [({"cost": (None, 0.09)}, 0.3), ({"price": (0, 1)}, 0.7), ({}, 1)]
)
def test_feasible_is_by_the_new_bounds_where_the_metric_is_known(ours, edge):
    earlier = run(metrics, trials=30, goal={"score": "maximize"}, constraints={"cost": (0, 0.49)})
    result = {"score": 0.0} | dict.fromkeys(ours, 0.0)
    lesson = lesson_of(earlier, result=result, goal={"score": "maximize"}, constraints=ours)
    assert lesson.feasible.tolist() == (lesson.units[:, 0] <= edge).tolist()


def test_failures_come_last_and_pruned_trials_are_no_better_than_typical():
    def objective(params, trial):
        if params["x"] < 0.2:
            trial.report(1, -5.0)
            trial.prune()
        return params["x"] if params["x"] < 0.8 else 1 / 0

    lesson = lesson_of(run(objective, trials=30))
    x, losses = lesson.units[:, 0], lesson.losses[:, 0]
    assert (losses == math.inf).tolist() == (x >= 0.8).tolist() == (~lesson.feasible).tolist()
    finished = sorted(x[(x >= 0.2) & (x < 0.8)])
    assert {*losses[x < 0.2]} == {finished[len(finished) // 2]}


def test_paused_trials_are_part_of_the_lesson():
    def train(params, trial):
        for step in range(trial.step + 1, 10):
            trial.report(step, params["x"] + 1 / step)
        return params["x"] + 1 / 9

    earlier = run(train, pruner=FreezeThaw(steps=9))
    assert any(trial.status == "paused" for trial in earlier.trials)
    lesson = lesson_of(earlier)
    assert np.isfinite(lesson.losses[:, 0]).tolist() == [True] * 12


@pytest.mark.parametrize(("width", "points"), [(2, MOST_POINTS), (400, MOST_NUMBERS // 400)])
def test_a_long_run_leaves_a_short_excerpt_with_its_best_and_its_breadth(width, points):
    space = {"x": Float(-1, 1, shape=width)}
    earlier = simulate(DE(), lambda p: float(p["x"] @ p["x"]), space, trials=600, in_flight=16)
    later = simulate(Spy(), lambda _: 0.0, space, trials=1, learn_from=[earlier])
    (lesson,) = Spy.seen
    assert len(lesson.units) == points
    assert lesson.losses[0, 0] == earlier.best.value
    assert np.ptp(lesson.units, axis=0).mean() > 0.5
    assert len(encode(later.run_state.latest(Learned))[-1]) < 25 * MOST_NUMBERS


def test_earlier_epochs_are_lessons_less_what_is_retracted():
    simulation = Simulation(Spy(), LINE)
    best = simulation.search(lambda p: p["x"], 8).best
    assert Spy.seen == []
    simulation.send(Change(tag="two"))
    simulation.search(lambda p: 5.0, 9)
    assert [x.losses[0, 0] for x in Spy.seen] == [best.value]
    simulation.send(Retract(best.id))
    history = simulation.search(lambda p: 5.0, 10)
    assert [x.losses[0, 0] for x in Spy.seen] == [history.best_by_epoch[0].value]
    assert not history.run_state.count(Learned)


@pytest.mark.parametrize(("added", "sizes"), [(Float(0, 1), [8]), (Float(0, 1, default=0), [])])
def test_trials_that_a_new_parameter_leaves_outside_the_space_are_a_lesson(added, sizes):
    simulation = Simulation(Spy(), LINE)
    simulation.search(lambda p: p["x"], 8)
    simulation.send(Change(space=Space(LINE | {"y": added})))
    assert simulation.search(lambda p: p["x"], 10).epoch == 0
    assert [len(lesson.units) for lesson in Spy.seen] == sizes
