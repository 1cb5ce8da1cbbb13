import math

import numpy as np
import pytest

import evolog
from evolog import Choice, Float
from evolog.posterior import posterior, steps
from evolog.strategies import Bayes, Random
from evolog.testing import simulate

SPACE = {"x": Float(0, 10)}
XS = np.linspace(0, 10, 201)
GRID = [{"x": x} for x in XS]


def height(params):
    return 500 + 100 * math.sqrt(params["x"]) * math.sin(params["x"])


@pytest.fixture(scope="module")
def history():
    return simulate(Bayes(), height, SPACE, trials=14, goal="maximize")


def test_it_follows_the_objective_in_the_users_units_and_sign(history):
    truth, model = np.array([height(p) for p in GRID]), posterior(history, GRID)
    assert np.median(np.abs(model.mean - truth)) < 15
    assert np.mean((model.low - 1 <= truth) & (truth <= model.high + 1)) > 0.8
    assert (model.low <= model.mean).all()
    assert (model.mean <= model.high).all()

    known = posterior(history, [trial.params for trial in history.trials])
    assert known.mean == pytest.approx([trial.value for trial in history.trials], abs=5)
    assert known.deviation.max() < model.deviation.max()


def test_minimizing_the_negative_mirrors_it(history):
    mirror = posterior(simulate(Bayes(), lambda p: -height(p), SPACE, trials=14), GRID)
    model = posterior(history, GRID)
    assert (model.mean, model.low) == (pytest.approx(-mirror.mean), pytest.approx(-mirror.high))


def test_the_next_point_at_a_past_moment_is_the_one_that_came(history):
    asked = [event for event in history.events if event.kind == "asked"][8]
    assert posterior(history.at(asked.seq - 1), GRID).next == history.trials[8].params


def test_each_step_chose_the_peak_of_its_acquisition(history):
    chosen = [trial.params for trial in history.trials[5:10]]
    frames = list(steps(history, chosen + GRID, range(5, 10)))
    assert [frame.next for frame in frames] == chosen
    for index, frame in enumerate(frames):
        assert frame.acquisition[index] > 0.9 * frame.acquisition.max()
        assert len(history.at(frame.seq).trials) == 5 + index


def test_steps_pass_over_what_had_no_model(history):
    assert len(list(steps(history, GRID[:1]))) == 13
    assert not list(steps(simulate(Random(), height, SPACE, trials=5), GRID))


def test_it_reads_a_file_with_choices_and_conditions(tmp_path):
    space = {"kind": Choice([None, (1, 2)]), "x": Float(0, 1, when={"kind": None})}
    evolog.minimize(lambda p: p.get("x", 9.0), space, trials=8, log=tmp_path / "run.db", seed=0)
    points = [{"kind": None, "x": 0.5}, {"kind": (1, 2)}]
    model = posterior(evolog.replay(tmp_path / "run.db"), points)
    assert model.mean == pytest.approx([0.5, 9.0], rel=0.3)


def test_what_has_no_posterior_is_refused_with_the_cause(history):
    with pytest.raises(evolog.UsageError, match="the strategy is random"):
        posterior(simulate(Random(), height, SPACE, trials=5), GRID)
    with pytest.raises(evolog.UsageError, match="no result"):
        posterior(history.at(4), GRID)
    with pytest.raises(evolog.UsageError, match="11 is not a value of 'x'"):
        posterior(history, [{"x": 11}])
