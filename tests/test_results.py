"""Whatever an objective returns or raises."""

import math
import sys
from decimal import Decimal

import numpy as np
import pytest

import evolog
from evolog import Float, ObjectiveError, UsageError
from evolog.inspect import population
from evolog.strategies import DE, GA, Random

SPACE = {"x": Float(-1, 1)}


class Tensor:
    """Converts as the tensors of TensorFlow do, with no `item`."""

    def __float__(self):
        return 1.5


def returning(result, log, **options):
    evolog.optimize(lambda _: result, SPACE, trials=1, log=log, strategy=Random(), **options)
    return evolog.replay(log).trials[0]


@pytest.mark.parametrize("strategy", [DE(population=6), GA(population=6)], ids=["DE", "GA"])
@pytest.mark.parametrize(
    ("bad", "reason"), [(math.nan, "NaN"), (None, "is None"), ("-5", "is '-5'"), ([1, 2], "[1, 2]")]
)
def test_what_is_no_number_fails_and_is_never_best_or_a_parent(strategy, bad, reason):
    history = evolog.minimize(
        lambda p: bad if p["x"] < 0 else p["x"], SPACE, trials=40, strategy=strategy, seed=0
    )
    failed = [trial for trial in history.trials if trial.params["x"] < 0]
    assert failed
    assert all(t.status == "failed" and t.value is None and reason in t.error for t in failed)
    assert history.best.params["x"] >= 0
    assert {trial.status for trial in population(history)} == {"done"}


@pytest.mark.parametrize(("goal", "worst"), [("minimize", math.inf), ("maximize", -math.inf)])
def test_the_worst_infinity_is_kept_and_the_best_one_fails(tmp_path, goal, worst):
    kept = returning(worst, tmp_path / "worst.db", goal=goal)
    assert (kept.status, kept.value) == ("done", worst)
    refused = returning(-worst, tmp_path / "best.db", goal=goal)
    assert (refused.status, refused.value) == ("failed", None)
    assert evolog.replay(tmp_path / "best.db").best is None


@pytest.mark.parametrize(
    "result",
    [np.float32(1.5), np.array(1.5), np.array([1.5]), np.longdouble(1.5), Tensor(), Decimal("1.5")],
    ids=type,
)
def test_a_number_in_any_wrapping_is_taken(log, result):
    value = returning(result, log).value
    assert (value, type(value)) == (1.5, float)


@pytest.mark.parametrize("result", [np.ma.masked, np.array("1.5"), np.complex64(1)], ids=type)
def test_what_only_looks_like_a_number_fails(log, result):
    assert returning(result, log).status == "failed"


def test_a_typo_in_the_goal_stops_a_resumed_run_early(log):
    options = {"log": log, "strategy": Random(), "tag": "v1"}
    evolog.optimize(lambda _: {"f1": 1}, SPACE, goal={"f1": "maximize"}, trials=5, **options)
    with pytest.raises(ObjectiveError, match="no number for 'F1'"):
        evolog.optimize(lambda _: {"f1": 1}, SPACE, goal={"F1": "maximize"}, trials=99, **options)
    with pytest.raises(UsageError, match=r"call evolog\.optimize"):
        evolog.maximize(lambda _: {"f1": 1}, SPACE, goal={"f1": "maximize"})


def test_all_metrics_are_kept_with_the_users_sign(log):
    result = {"f1": np.float64(0.5), "nan": math.nan, "path": "a.pt", "folds": np.arange(2)}
    trial = returning(result, log, goal={"f1": "maximize"})
    assert math.isnan(trial.metrics.pop("nan"))
    assert (trial.value, trial.metrics) == (0.5, {"f1": 0.5, "path": "a.pt", "folds": [0, 1]})


def test_an_oversized_result_fails_with_the_limit(log):
    assert "limit of 1,000,000" in returning({"value": 1, "blob": "x" * 2_000_000}, log).error


@pytest.mark.parametrize("fail", [lambda: 1 / 0, sys.exit, lambda: int("\ud800" * 10**5)])
def test_an_exception_fails_one_trial_and_keeps_its_traceback(log, fail):
    def objective(params, trial):
        return fail() if trial.id == 1 else params["x"]

    evolog.minimize(objective, SPACE, trials=4, log=log, strategy=Random())
    trials = evolog.replay(log).trials
    assert [trial.status for trial in trials] == ["done", "failed", "done", "done"]
    assert "in objective" in trials[1].error


@pytest.mark.parametrize("tag", [None, "v1"])
def test_a_typo_stops_the_run_early_and_it_resumes_after_the_fix(log, tag):
    options = {"trials": 200, "log": log, "strategy": DE(), "tag": tag}
    with pytest.raises(ObjectiveError, match=r"(?s)Traceback.*KeyError: 'y'"):
        evolog.minimize(lambda p: p["y"] ** 2, SPACE, **options)
    assert len(evolog.replay(log).trials) == 10
    history = evolog.minimize(lambda p: p["x"] ** 2, SPACE, **options)
    assert len(history.trials) == 200
    assert history.best.value < 1e-3
    assert evolog.verify(log).ok


def test_points_that_failed_through_a_typo_are_tried_again(log):
    space, options = {"n": evolog.Int(1, 3)}, {"trials": 20, "log": log, "tag": "v1"}
    evolog.minimize(lambda p: p["m"], space, strategy=Random(), **options)
    assert evolog.minimize(lambda p: p["n"], space, **options).best.value == 1


def test_an_objective_that_changes_its_params_changes_no_record():
    history = evolog.minimize(lambda p: p.pop("x"), SPACE, trials=3, strategy=Random())
    assert all(trial.params == {"x": trial.value} for trial in history.trials)


async def test_the_same_result_twice_has_no_effect_and_another_is_refused(log):
    async with evolog.open_run(log, SPACE, strategy=Random()) as run:
        trial = await run.ask()
        await run.tell(trial.id, 0.5)
        events = run.history.seq
        await run.tell(trial.id, np.float64(0.5))
        with pytest.raises(UsageError, match=r"already ended, with the result 0\.5.*retract"):
            await run.tell(trial.id, 0.6)
        assert (run.history.seq, run.history.best.value) == (events, 0.5)
