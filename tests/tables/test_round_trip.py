"""evolog's own tables come back whole."""

import math
from functools import cache

import pandas as pd
import pytest

import evolog
from evolog import Choice, Float, Int, Permutation, Shares, tables
from evolog.api.table import GAP, TIMES, as_columns
from evolog.strategies import Random
from tests.plots import runs

FORMATS = ("csv", "jsonl", "parquet", "frame")
TEXTS = ["=1+1", "'=1", "-1'", "12", "50%", "TRUE", "None", "", " a ", "a\nb", "a\tb\x1b", "C:\\t"]
ODD = {
    "c": Choice([1, "1", 1.0, None, "None", True, "True", "", (5, 5), "=x", "'=x", math.inf]),
    "digits": Choice(["1", "01", "-1"]),
    "model": Choice({"mine": object(), "max": max}),
    "w": Float(-1, 1, shape=(2, 2)),
    "bits": Int(0, 1, shape=3, when={"digits": "1"}),
    "route": Permutation(["a", 2, (3, 4)]),
    "mix": Shares(3),
    "seed": Int(0, 2**80),
    "depth": Choice([None, 3], when={"digits": "01"}),
}


def odd(params, trial):
    trial.report(1, trial.id / 3)
    if trial.id % 9 == 1:
        raise ValueError(TEXTS[trial.id % len(TEXTS)])
    if trial.id % 9 == 2:
        trial.prune()
    extras = {"text": TEXTS[trial.id % len(TEXTS)], "list": [1, {"a": -math.inf}], "nothing": None}
    numbers = {"n": trial.id, "ok": trial.id > 5, "-any": [1, 1.5, True, "1"][trial.id % 4]}
    return {"gain": math.inf * -1 if trial.id == 3 else params["w"].sum(), **numbers, **extras}


@cache
def original(name):
    if name != "odd":
        return runs.run(name)
    options = {"goal": {"gain": "maximize"}, "strategy": Random(), "seed": 0, "progress": False}
    return evolog.optimize(odd, ODD, trials=60, **options)


def source(history, form, folder):
    if form == "frame":
        return history.to_dataframe()
    tables.export(history, folder / f"trials.{form}")
    return folder / f"trials.{form}"


def content(history):
    """Each finished trial's cells, with their types. Its origin and times are the import's."""
    columns = {n: x for n, x in as_columns(history).items() if n not in (*TIMES, "origin")}
    rows = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
    return [
        # An earlier epoch's whole number becomes a float, if the parameter is one now.
        {n: repr(x) if row["epoch"] == history.epoch else x for n, x in row.items() if is_set(x)}
        for row in rows
    ]


def is_set(cell):
    return cell is not GAP and cell == cell


def problem(history):
    goals = history.objective.goals
    return {"space": history.space, "goal": goals.directions, "constraints": goals.constraints}


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("name", ["odd", "mixed", "eventful", "hostile"])
def test_an_export_comes_back_whole_and_only_once(name, form, tmp_path, log):
    history = original(name)
    table = source(history, form, tmp_path)
    copy = tables.load(table, log, **problem(history))
    assert content(copy) == content(history)
    assert (copy.epoch, copy.best.id) == (history.epoch, history.best.id)
    assert content(evolog.replay(log)) == content(history)
    assert tables.load(source(history, "csv", tmp_path), log).seq == copy.seq


def test_an_export_shows_its_goal_also_after_pandas_has_read_it(tmp_path, log):
    history = original("odd")
    space = {name: ODD[name] for name in ("digits", "model", "w", "bits", "route", "mix")}
    frame = pd.read_csv(source(history, "csv", tmp_path), dtype={"params.digits": str})
    copy = tables.load(frame.drop(columns=["params.c", "params.seed", "params.depth"]), log, space)
    assert copy.objective.goals.directions == {"gain": "maximize"}
    assert copy.ranked() == history.ranked()


SPACE = {"x": Float(-5, 5)}


def search(log, centre, trials, **options):
    options = {"strategy": Random(), "seed": 0, "progress": False, **options}
    return evolog.minimize(lambda p: abs(p["x"] - centre), SPACE, trials=trials, log=log, **options)


def test_a_run_gains_nothing_from_its_own_export(tmp_path, log):
    history = search(log, 1, 10)
    before = log.read_bytes()
    tables.load(source(history, "csv", tmp_path), log)
    assert log.read_bytes() == before


def test_a_copy_follows_its_original_through_a_new_epoch_a_retraction_and_back(tmp_path, log):
    copy = log.with_stem("copy")

    def follow():
        history = evolog.replay(log)
        followed = tables.load(source(history, "csv", tmp_path), copy, SPACE)
        assert (content(followed), followed.epoch) == (content(history), history.epoch)

    search(log, 1, 5, tag="a")
    follow()
    best = search(log, -1, 10, tag="b").best
    follow()
    with evolog.connect(log) as run:
        run.retract(best.id, "a fluke")
    follow()
    search(log, 1, 15, tag="a")
    follow()


def test_another_runs_earlier_epochs_stay_apart_from_this_ones(tmp_path, log):
    search(other := log.with_stem("other"), 1, 5, tag="a")
    table = source(search(other, -1, 10, tag="b"), "csv", tmp_path)
    search(log, -1, 3, seed=1)
    history = tables.load(table, log)
    assert [trial.epoch for trial in history.trials] == [0] * 3 + [1] * 5 + [0] * 5
    assert history.epoch == 0


@pytest.mark.parametrize("form", FORMATS)
def test_results_that_were_set_aside_stay_so(form, tmp_path, log):
    def run(size, trials):
        space = {"model": Choice({"a": range(size), "b": range(5)}), "x": Float(0, 1)}
        options = {"trials": trials, "log": log, "strategy": Random(), "seed": 0, "progress": False}
        return evolog.minimize(lambda p: len(p["model"]) + p["x"], space, **options)

    run(1, 6)
    history = run(9, 8)
    copy = tables.load(source(history, form, tmp_path), log.with_stem("copy"), history.space)
    assert min(trial.value for trial in copy.trials) < copy.best.value == history.best.value
