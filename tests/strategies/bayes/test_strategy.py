"""Bayes's settings, what an ask and a resume cost, and how it gets on with the engine."""

import threading

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import evolog
from evolog import Float
from evolog.engine.decide.commands import Add
from evolog.engine.outcome import Outcome
from evolog.inspect import search_at
from evolog.posterior import posterior
from evolog.pruners import Halving
from evolog.strategies import Bayes
from evolog.strategies.bayes import model
from evolog.strategies.bayes.evidence import CAPACITY
from evolog.strategies.schedules import Exponential, Inverse
from evolog.testing import check_strategy, simulate
from evolog.testing.simulation import Simulation

SQUARE = {"x": Float(0, 1), "y": Float(0, 1)}


def bowl(params):
    return (params["x"] - 0.3) ** 2 + (params["y"] - 0.6) ** 2


def after_many(results):
    run = Simulation(Bayes(), SQUARE)
    for x, y in np.random.default_rng(0).random((results, 2)).tolist():
        run.send(Add({"x": x, "y": y}, Outcome.of(bowl({"x": x, "y": y}))))
    return run


@pytest.fixture
def fits(monkeypatch):
    """For each fit of a kernel: its number of results and its thread."""
    calls, fit = [], model.fit

    def recording(kernel, start, data):
        calls.append((len(data.targets), threading.current_thread()))
        return fit(kernel, start, data)

    monkeypatch.setattr(model, "fit", recording)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    with threadpool_limits(1):  # or the fits would be a helper process's
        yield calls


def test_it_keeps_the_contract():
    check_strategy(Bayes(initial=4, xi=Inverse(0.1, 0.0, 1.0)), trials=18)


@pytest.mark.parametrize(
    "setting",
    [{"acquisition": "pi"}, {"kernel": "linear"}, {"xi": -1}, {"initial": 1}, {"kappa": "big"}],
    ids=str,
)
def test_bad_settings_are_refused_by_name(setting):
    with pytest.raises(evolog.UsageError, match=f"Bayes's {next(iter(setting))}="):
        Bayes(**setting)


@pytest.mark.parametrize(("acquisition", "name"), [("ei", "xi"), ("ucb", "kappa")])
def test_a_schedule_moves_it_from_exploring_to_exploiting(acquisition, name):
    def late_losses(rate):
        strategy = Bayes(acquisition=acquisition, initial=5, **{name: rate})
        history = simulate(strategy, bowl, SQUARE, trials=20)
        return np.median([trial.value for trial in history.trials[-5:]]), search_at(history)

    schedule = Exponential(30.0, 0.0, 3.0)
    (constant, _), (falling, search) = late_losses(30.0), late_losses(schedule)
    assert search.rates() == {name: schedule.at(4)}
    assert falling < constant / 10


def test_a_long_history_is_digested_to_a_bounded_size_that_keeps_the_best(fits):
    run = after_many(2000)
    before = run.history.best.value
    assert run.search(bowl, 2003).best.value < before
    assert 100 < max(size for size, _ in fits) <= CAPACITY


def test_a_resume_fits_once_at_most(fits):
    history = simulate(Bayes(), bowl, SQUARE, trials=25)
    assert len(fits) > 10
    fits.clear()
    run = Simulation(Bayes(), SQUARE, events=history.events)
    run.run(bowl, 26)
    assert len(fits) <= 2  # one to recover the last block, and one for the new ask


def test_the_number_of_blas_threads_changes_no_bit():
    def points(threads):
        with threadpool_limits(threads):
            run = after_many(200)
            run.run(bowl, 203)
            belief = posterior(run.history, [{"x": 0.5, "y": 0.5}])
        return [trial.params for trial in run.history.trials[200:]], belief.mean.tolist()

    assert points(1) == points(4)


async def test_it_never_fits_on_the_event_loop(fits):
    async def objective(params):
        return bowl(params)

    async with evolog.open_run(None, SQUARE, strategy=Bayes()) as run:
        await run.optimize(objective, trials=10, concurrency=2)
        await run.ask()
    assert fits
    assert threading.current_thread() not in [thread for _, thread in fits]


@pytest.mark.parametrize("start", [5.0, -5.0], ids=["above the end", "below the end"])
def test_pruned_trials_inform_the_model_wherever_the_curves_start(start, tmp_path):
    async def train(params, trial):
        for step in range(1, 5):
            trial.report(step, bowl(params) + start / step)
        return bowl(params)

    history = evolog.minimize(
        train, SQUARE, trials=30, seed=0, pruner=Halving(), log=tmp_path / "run.db"
    )
    pruned = [trial.params for trial in history.trials if trial.status == "pruned"]
    expected = posterior(history, pruned).mean
    assert len(pruned) >= 4
    assert np.corrcoef(expected, [bowl(params) for params in pruned])[0, 1] > 0.8
    assert history.best.value < min(1e-3, expected.min())
    assert evolog.verify(tmp_path / "run.db").ok
