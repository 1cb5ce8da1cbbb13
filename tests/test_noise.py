"""Noisy objectives, and changes that nobody announces."""

import itertools
import random
import statistics

import pytest

import evolog
from evolog import Choice, Float
from evolog.engine.state.events import Asked
from evolog.strategies import DE, GA, Random, Tracker
from evolog.testing import simulate

SPACE = {"x": Float(-5, 5), "y": Float(-5, 5)}


def drifting(at, noise=0.0, seed=0):
    """An objective whose optimum moves from +2 to -2 at this call."""
    calls, rng = iter(range(10**9)), random.Random(seed)

    def objective(params):
        optimum = 2 if next(calls) < at else -2
        return (params["x"] - optimum) ** 2 + params["y"] ** 2 + rng.gauss(0, noise)

    return objective


async def test_the_best_is_the_best_mean_and_not_the_luckiest_sample(log):
    async with evolog.open_run(log, {"c": Choice(["a", "b"])}, goal="maximize", noisy=True) as run:
        for choice, value in [("a", 0.9), ("b", 0.7), ("a", 0.1), ("b", 0.7)]:
            await run.add({"c": choice}, value)
    for best in (run.history.best, evolog.replay(log).best):
        assert (best.params, best.value, best.samples) == ({"c": "b"}, 0.7, 2)


@pytest.mark.parametrize("strategy", [DE(), GA(), Random()], ids=type)
def test_contenders_are_evaluated_again_so_the_best_value_is_honest(strategy):
    def optimism(noisy, seed):
        best = simulate(
            strategy, drifting(10**9, 1.0, seed), SPACE, trials=400, noisy=noisy, seed=seed
        ).best
        assert (best.samples > 1) == noisy
        return (best.params["x"] - 2) ** 2 + best.params["y"] ** 2 - best.value

    honest, lucky = (statistics.fmean(optimism(n, s) for s in range(5)) for n in (True, False))
    assert honest < 0.7 * lucky


def test_repeats_get_seeds_of_their_own_and_resume_exactly(log):
    def objective(params, trial):
        return params["x"] + random.Random(trial.seed).gauss(0, 1)

    options = {"noisy": True, "strategy": GA(population=6), "seed": 0, "watch": 7}
    whole = evolog.minimize(objective, SPACE, trials=60, **options)
    for trials in (9, 31, 60):
        parts = evolog.minimize(objective, SPACE, trials=trials, log=log, **options)
    assert [(t.params, t.value) for t in parts.trials] == [
        (t.params, t.value) for t in whole.trials
    ]
    assert len({trial.value for trial in whole.trials}) == 60
    assert evolog.verify(log).ok


@pytest.mark.parametrize("strategy", [DE(), GA(), Tracker()], ids=type)
def test_watch_notices_a_change_and_opens_an_epoch(log, strategy, caplog):
    history = evolog.minimize(
        drifting(at=205), SPACE, trials=600, watch=20, log=log, strategy=strategy, seed=0
    )
    assert history.epoch == 1
    assert 205 < next(trial.id for trial in history.trials if trial.epoch == 1) <= 226
    assert history.best.params["x"] == pytest.approx(-2, abs=0.3)
    assert "epoch 1 begins" in caplog.text
    assert evolog.verify(log).ok
    assert evolog.minimize(drifting(at=0), SPACE, trials=650, watch=20, log=log).epoch == 1


async def test_watch_is_not_fooled_by_a_retraction_or_a_rounded_result():
    async with evolog.open_run(None, SPACE, strategy=DE(), seed=0, watch=10, tag="v1") as run:
        await run.add({"x": 2.0001, "y": 0}, 0.0)
        await run.optimize(drifting(at=999), trials=60)
        await run.retract(0)
        await run.retract([e.repeats for e in run.history.run_state.every(Asked) if e.repeats][-1])
        history = await run.optimize(drifting(at=999), trials=90)
    assert history.epoch == 0
    assert "watch" in [trial.origin for trial in history.trials[60:]]


def test_watch_is_not_fooled_by_an_objective_that_uses_its_seed():
    def objective(params, trial):
        return params["x"] + random.Random(trial.seed).random()

    history = evolog.minimize(objective, SPACE, trials=100, watch=5, strategy=DE())
    assert history.epoch == 0
    assert sum(trial.origin == "watch" for trial in history.trials) >= 15


@pytest.mark.parametrize("in_flight", [1, 4])
def test_watch_tolerates_noise_and_still_notices_a_change(in_flight):
    def epochs(at):
        options = {"trials": 600, "noisy": True, "watch": 10, "in_flight": in_flight}
        runs = (simulate(DE(), drifting(at, 0.3, s), SPACE, seed=s, **options) for s in range(5))
        return [history.epoch for history in runs]

    assert epochs(at=10**9) == [0] * 5
    assert epochs(at=300) == [1] * 5


def sliding(distance, seed):
    calls, rng = itertools.count(), random.Random(seed)
    return lambda p: (
        10 - ((p["x"] - 30 - distance * next(calls) / 400) / 10) ** 2 + rng.gauss(0, 0.3)
    )


@pytest.mark.parametrize("strategy", [DE(), GA(), Random(), Tracker()], ids=type)
def test_watch_follows_a_slow_drift_and_opens_no_epoch_without_one(strategy):
    def runs(distance):
        options = {"trials": 400, "goal": "maximize", "noisy": True, "watch": 10}
        space = {"x": Float(0, 100)}
        return [
            simulate(strategy, sliding(distance, s), space, seed=s, **options) for s in range(8)
        ]

    moving = runs(40)
    assert all(history.epoch > 0 for history in moving)
    assert sum(abs(history.best.params["x"] - 70) < 10 for history in moving) >= 7
    assert [history.epoch for history in runs(0)] == [0] * 8
