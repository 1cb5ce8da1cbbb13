"""Values go in as users hold them, and come back as they went in."""

import json
import math

import numpy as np
import pandas as pd
import pytest

import evolog
from evolog import Choice, Float, Int, UsageError
from evolog.space import Space
from evolog.strategies import Grid, Random

SPACE = {
    "n": Int(16, 64),
    "alpha": Choice([0.0, 0.1]),
    "layers": Choice([None, (5, 5)]),
    "gain": Float(0, 0.3, when={"alpha": 0.1}),
}
POINT = {"n": 32, "alpha": 0.1, "layers": (5, 5), "gain": 0.3}


def first_points(start_from, trials=1, **options):
    history = evolog.minimize(
        lambda p: p["n"], SPACE, trials=trials, start_from=start_from, strategy=Random(), **options
    )
    return [trial.params for trial in history.trials if trial.origin == "start"]


@pytest.mark.parametrize(
    "given",
    [
        {"n": 32.0, "alpha": np.float32(0.1), "layers": [5, 5], "gain": np.float32(0.3)},
        {"n": np.array(32), "alpha": np.float64(0.1), "layers": np.array([5, 5]), "gain": 0.1 * 3},
        pd.Series(POINT),
        pd.DataFrame([POINT]),
        next(pd.DataFrame([POINT]).itertuples(index=False)),
    ],
    ids=type,
)
async def test_a_point_is_taken_in_any_form_that_has_one_meaning(given):
    assert repr(first_points(given)) == repr([POINT])
    async with evolog.open_run(None, SPACE) as run:
        assert (await run.add(given, pd.Series({"loss": 1.0}))).params == POINT


def test_a_number_is_taken_for_the_one_choice_that_equals_it():
    assert repr(first_points({"n": 16, "alpha": 0, "layers": None})[0]["alpha"]) == "0.0"
    with pytest.raises(UsageError, match="not a value"):
        Space({"c": Choice([1.0, True])}).point({"c": 1})


def test_another_runs_trials_and_rows_are_start_points():
    history = evolog.minimize(lambda p: p["n"], SPACE, trials=20, strategy=Random(), seed=0)
    top = [trial.params for trial in history.top(5)]
    frame = history.to_dataframe().nsmallest(5, "rank")
    assert first_points(history.top(5), 5) == first_points(frame, 5) == top
    assert first_points(history.best) == first_points(frame.iloc[0]) == top[:1]


def test_what_a_start_point_leaves_out_is_drawn_once_and_within_allow(log):
    for trials in (2, 4):
        (point,) = first_points({"alpha": 0.0}, trials, log=log, allow=lambda p: p["n"] > 62)
    assert (point["alpha"], point["n"] > 62) == (0.0, True)


@pytest.mark.parametrize(
    ("high", "step", "count"),
    [(math.pi, math.pi / 4, 5), (1, 1 / 11, 12), (1, np.float32(0.1), 11), (1, 1 / 3, 4)],
)
def test_a_step_that_divides_the_range_reaches_its_top(log, high, step, count):
    evolog.maximize(lambda p: p["x"], {"x": Float(0, high, step=step)}, strategy=Grid(), log=log)
    assert (len(evolog.replay(log).trials), evolog.replay(log).best.value) == (count, high)


def test_results_and_choices_come_back_as_they_went_in(log):
    result = {"loss": 1.5, "n": 2**60 + 1, "ok": True, "curve": [math.inf, "inf", {"a": -math.inf}]}
    space = {"fill": Choice([math.nan]), "pair": Choice([(1, math.nan)]), "text": Choice(["nan"])}
    live = evolog.optimize(lambda p: result, space, goal={"loss": "minimize"}, log=log)
    for history in (live, evolog.replay(log)):
        assert repr(history.best.metrics) == repr(result)
        assert repr(history.best.params) == "{'fill': nan, 'pair': (1, nan), 'text': 'nan'}"
        assert math.isnan(history.to_dataframe()["params.fill"][0])
        data = history.best.to_dict()
        assert json.loads(json.dumps(data, allow_nan=False)) == data


def test_tables_and_past_epochs_rank_by_the_rule_of_best(log):
    options = {"space": {"n": Int(0, 3)}, "log": log, "strategy": Grid()}
    old = evolog.minimize(lambda p: p["n"], **options)
    history = evolog.minimize(lambda p: 10 - p["n"], **options)
    for view, top in ((history, history.top(3)), (history.in_epoch(0), old.top(3))):
        frame = view.to_dataframe()
        assert frame.nsmallest(3, "rank")["id"].tolist() == [trial.id for trial in top]
        assert (frame["rank"].isna().sum(), view.best) == (4, top[0])
    with pytest.raises(UsageError, match="from 0 to 1"):
        history.in_epoch(2)
