"""What a resume takes from the log, and what becomes of old results when the problem grows."""

import random
from functools import partial

import pytest

import evolog
from evolog import Choice, Float, Int, UsageError
from evolog.pruners import Halving, Median
from evolog.stop import Patience
from evolog.strategies import DE, GA, Bayes, Grid, Random, Tracker

SPACE = {"x": Float(-5, 5)}


@pytest.fixture
def search(log):
    return partial(evolog.optimize, space=SPACE, log=log, seed=0)


def curve(params, trial):
    loss = params["x"] ** 2 + 100 * ("extra" in params) * (params.get("extra") != 0)
    for step in range(1, 5):
        trial.report(step, loss + 1 / step)
    return loss


def pruned(history, first):
    return [trial.status for trial in history.trials[first:]].count("pruned")


def test_constraints_apply_until_they_are_turned_off(search):
    search = partial(search, lambda p: {"loss": p["x"], "size": -p["x"]}, strategy=DE())
    search(trials=30, goal={"loss": "minimize"}, constraints={"size": (None, 1)})
    history = search(trials=60)
    assert history.best.value >= -1
    assert [t.feasible for t in history.trials] == [t.value >= -1 for t in history.trials]
    assert search(trials=60, constraints={}).best.value < -1


def test_noise_applies_until_it_is_turned_off(search):
    noise = random.Random(0)
    search = partial(search, lambda p: p["x"] + noise.gauss(0, 1), strategy=DE())
    search(trials=30, noisy=True)
    assert search(trials=60).best.samples > 1
    assert search(trials=60, noisy=False).best.samples == 1


def test_a_built_in_pruner_applies_until_it_is_turned_off(search):
    search = partial(search, curve, strategy=Random())
    search(trials=10, pruner=Halving(first=2, factor=2))
    whole = search(trials=30, pruner=Halving(first=2, factor=2), log=None)
    assert [t.reports for t in search(trials=30).trials] == [t.reports for t in whole.trials]
    assert pruned(whole, 10) > 0
    search(trials=40, pruner=False)
    assert pruned(search(trials=50), 30) == 0


async def test_allow_is_asked_for_by_name_before_a_point_is_chosen(search, log):
    search = partial(search, lambda p: p["x"], strategy=Random())
    search(trials=5, allow=lambda p: True)
    with pytest.raises(UsageError, match=r"`allow`.*allow=False"):
        search(trials=9)
    async with evolog.open_run(log) as run:
        with pytest.raises(UsageError, match="`allow`"):
            await run.ask()
    assert len(run.history.trials) == 5
    search(trials=7, allow=False)
    assert len(search(trials=9).trials) == 9


@pytest.mark.parametrize("trials", [30, 40])
def test_a_stricter_allow_gives_a_best_that_keeps_it(search, log, trials):
    search = partial(search, lambda p: p["x"], strategy=GA())
    loose = search(trials=30, allow=lambda p: p["x"] > -4)
    assert search(trials=trials, allow=lambda p: p["x"] > 0).best.value > 0
    assert evolog.replay(log).best.value > 0
    assert search(trials=trials, allow=lambda p: p["x"] > -4).best == loose.best
    assert evolog.verify(log).ok


def test_bare_numbers_count_for_the_goal_that_is_named_next_and_for_no_other(search):
    first = search(lambda p: p["x"] ** 2, trials=20, strategy=Random())
    named = partial(search, lambda p: {"loss": p["x"] ** 2, "size": 1}, trials=20)
    best = named(goal={"loss": "minimize"}).best
    assert (best.id, best.metrics) == (first.best.id, {"loss": first.best.value})
    assert named(goal={"size": "minimize"}).best is None


@pytest.mark.parametrize("strategy", [DE(), GA(), Bayes(), Tracker(), Random()], ids=type)
def test_a_parameter_with_a_default_keeps_the_old_results(search, log, strategy):
    first = search(lambda p: p["x"] ** 2, trials=12, strategy=strategy)

    def loss(p):
        return p["x"] ** 2 + p["decay"] + (p["act"] is not None) + p.get("gain", 0)

    for trials, default in ((12, 0.0), (20, 0.05)):  # old trials keep the first default
        added = {
            "decay": Float(0, 0.1, default=default),
            "act": Choice([None, "relu"], default=None),
            "gain": Int(0, 3, when={"act": "relu"}, default=1),
        }
        history = search(loss, space={**SPACE, **added}, trials=trials)
        assert history.epoch == 0
        assert first.best.id in [trial.id for trial in history.top(99)]
        assert all(loss(trial.params) == trial.value for trial in history.trials)
    assert evolog.replay(log).trials == history.trials
    assert history.to_dataframe()["params.decay"][0] == 0
    assert evolog.verify(log).ok


def test_curves_from_before_a_parameter_with_no_default_prune_nothing(search):
    search(curve, trials=20, strategy=Random(), pruner=Median(trials=10))
    history = search(curve, space={**SPACE, "extra": Int(1, 9)}, trials=30)
    assert (pruned(history, 20), history.best.value >= 100) == (0, True)


def test_a_trial_that_goes_through_its_steps_for_each_fold_is_judged_on_the_first(search):
    def folds(params, trial):
        for offset in (0, 9, 0):
            for epoch in range(1, 6):
                trial.report(epoch, (params["n"] - 7) ** 2 + offset)
        return (params["n"] - 7) ** 2

    for pruner in (Halving(), Median()):
        history = search(folds, space={"n": Int(0, 11)}, strategy=Grid(), pruner=pruner, log=None)
        assert (history.best.value, pruned(history, 0) > 0) == (0, True)


def test_patience_starts_again_in_a_wider_space(search):
    search = partial(search, lambda p: p["x"], strategy=Random(), stop=Patience(10))
    spent = len(search(trials=999).trials)
    assert len(search(trials=999).trials) == spent
    assert len(search(space={"x": Float(-50, 5)}, trials=999).trials) >= spent + 10


def test_a_strategy_that_ran_nothing_gets_no_credit(search, caplog):
    search(lambda p: p["x"], trials=5, strategy=Random())
    assert search(lambda p: p["x"], trials=5, strategy=GA()).strategy.name == "random"
    (line,) = caplog.messages
    assert "budget is spent" in line


def test_toml_takes_the_logged_settings_and_turns_them_off(tmp_path, start):
    (tmp_path / "f.py").write_text("f = lambda p: {'a': p['x'], 'b': p['x']}\nok = lambda p: True")

    def run(settings):
        head = "objective = 'f.py:f'\ngoal = {a = 'minimize'}\ntrials = 3\nstrategy = 'grid'\n"
        (tmp_path / "s.toml").write_text(
            f"{head}{settings}\n[space]\nx = {{int = [0, 2], default = 1}}"
        )
        status = start("-m", "evolog", "run", "s.toml").wait()
        return status, evolog.replay(tmp_path / "s.db").best.value

    assert run("constraints = {b = {min = 1}}\nallow = 'f.py:ok'\npruner = 'median'") == (0, 1)
    assert run("") == (2, 1)
    assert run("allow = false\npruner = false\noutage = 5") == (0, 1)
    assert run("constraints = {}") == (0, 0)
