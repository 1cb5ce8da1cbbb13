"""Whether the objective is the one that the results are of: seen by fingerprint, then measured."""

import argparse
import os
import random
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris
from sklearn.tree import DecisionTreeClassifier

import evolog
from evolog import Choice, Float, Int, ObjectiveError, UsageError
from evolog.engine.decide.commands import Fingerprint
from evolog.evaluators import Command, CrossValidation
from evolog.strategies import DE, GA, Grid, Random
from evolog.testing.simulation import Simulation

SPACE = {"x": Float(-5, 5)}
CENTRE = 0


def checks(history):
    return sum(event.kind == "checked" for event in history.events)


def points(history):
    return [(trial.params, trial.value) for trial in history.trials]


def closure(c):
    return lambda p: (p["x"] - c) ** 2


def a_global(c):
    globals()["CENTRE"] = c
    return lambda p: (p["x"] - CENTRE) ** 2


def parsed(c):
    parser = argparse.ArgumentParser()
    parser.add_argument("--centre", type=float)
    arguments = parser.parse_args([f"--centre={c}"])
    return lambda p: (p["x"] - arguments.centre) ** 2


class Model:
    def __init__(self, centre):
        self.centre, self.calls = centre, 0

    def __call__(self, p):
        self.calls += 1
        return self.distance(p["x"]) ** 2

    def distance(self, x):
        return x - self.centre


def text_of_a_partial(c):
    return partial(lambda p, side: (p["x"] - float(side)) ** 2, side=str(c))


def another_cell(c):
    notebook = {"c": c}
    exec("def loss(p): return (p['x'] - c) ** 2", notebook)
    return notebook["loss"]


def split(c):
    part = np.array([2.0, 2.0, -2.0, -2.0])[:2] if c > 0 else np.array([2.0, 2.0, -2.0, -2.0])[2:]
    return lambda p: (p["x"] - part.mean()) ** 2


def frame(c):
    data = pd.DataFrame({"c": [c]})
    return lambda p: (p["x"] - data["c"].iloc[0]) ** 2


def named_file(c):
    Path("data.csv").write_text(str(c))
    return lambda p: (p["x"] - np.loadtxt("data.csv")) ** 2


def file_in_a_folder(c, name="data"):
    folder = Path(name).absolute()
    folder.mkdir(exist_ok=True)
    if not (folder / "c.txt").exists() or (folder / "c.txt").read_text() != str(c):
        (folder / "c.txt").write_text(str(c))
    return lambda p: (p["x"] - float((folder / "c.txt").read_text())) ** 2


def variable(c):
    os.environ["EVOLOG_TEST_CENTRE"] = str(c)
    return lambda p: (p["x"] - float(os.environ["EVOLOG_TEST_CENTRE"])) ** 2


def beside_a_tally(c):
    state = {"calls": 0, "c": c}

    def loss(p):
        state["calls"] += 1
        return (p["x"] - state["c"]) ** 2

    return loss


def a_default(c):
    return lambda p, c=c: (p["x"] - c) ** 2


def imported_inside(c):
    Path("evolog_test_helper.py").write_text(f"C = {c} ")
    sys.modules.pop("evolog_test_helper", None)

    def loss(p):
        from evolog_test_helper import C

        return (p["x"] - C) ** 2

    return loss


WAYS = [closure, a_global, parsed, Model, text_of_a_partial, another_cell, split, frame, named_file]
WAYS += [file_in_a_folder, variable, beside_a_tally, a_default, imported_inside]
WAYS += [pytest.param(partial(file_in_a_folder, name="."), id="beside the log")]


@pytest.mark.parametrize("make", WAYS)
def test_new_data_under_the_same_code_opens_an_epoch_and_the_same_data_costs_nothing(
    make, log, monkeypatch, caplog
):
    monkeypatch.chdir(log.parent)
    monkeypatch.syspath_prepend(log.parent)
    monkeypatch.setenv("EVOLOG_TEST_CENTRE", "")
    search = partial(evolog.minimize, space=SPACE, log=log, seed=0, strategy=DE())
    search(objective := make(2), trials=30)
    search(objective, trials=45)
    assert checks(search(make(2), trials=60)) == 0
    assert caplog.text == ""

    history = search(make(-2), trials=160)
    assert history.epoch == 1
    assert history.best.params["x"] == pytest.approx(-2, abs=0.05)
    assert history.best.value == pytest.approx((history.best.params["x"] + 2) ** 2)
    assert history.trials[60].origin == "check"
    assert "differs in: " in caplog.text
    assert "epoch 1 begins" in caplog.text
    assert evolog.verify(log).ok

    back = search(make(2), trials=160)
    assert (back.epoch, back.best) == (0, history.in_epoch(0).best)


SCRIPT = """
    import sys, evolog
    from dataclasses import dataclass
    VERBOSE = False

    @dataclass
    class Settings:
        centre: float = 1.0

    def loss(params):
        gap = params["x"] - Settings().centre
        if VERBOSE:
            print(gap)
        return gap**2 + 1

    evolog.minimize(loss, {"x": evolog.Float(-5, 5)}, trials=int(sys.argv[1]), log="run.db", seed=0,
                    strategy=evolog.strategies.DE())
"""


@pytest.mark.parametrize(
    ("edit", "part", "cost"),
    [
        (("        return gap", "        print(gap)\n        return gap"), "code of loss", 4),
        (("gap", "distance"), "code of loss", 4),
        (("= False", "= True"), "value of VERBOSE", 4),
        (("VERBOSE = False", "VERBOSE = False  # a comment"), None, 0),
    ],
)
def test_a_harmless_edit_keeps_every_result_and_the_search_goes_on_exactly(
    script, log, edit, part, cost
):
    assert script(SCRIPT, 12).communicate() == ("", "")
    _, notice = script(SCRIPT.replace(*edit), 60).communicate()
    whole = evolog.minimize(
        lambda p: (p["x"] - 1) ** 2 + 1, SPACE, trials=60, seed=0, strategy=DE()
    )
    history = evolog.replay(log)
    assert (history.epoch, checks(history), points(history)) == (0, cost, points(whole))
    assert notice == "" if part is None else f"in: {part}." in notice and "are kept" in notice


def test_an_edit_that_spares_the_best_but_not_another_choice_is_noticed(log):
    space = {**SPACE, "solver": Choice(list("abcde"))}
    options = {"log": log, "strategy": Random(), "seed": 0}
    evolog.minimize(lambda p: p["x"] ** 2 + ord(p["solver"]) * 99, space, trials=40, **options)
    edited = lambda p: p["x"] ** 2 + ord(p["solver"]) * 99 * (p["solver"] != "d")  # noqa: E731
    assert evolog.minimize(edited, space, trials=80, **options).best.params["solver"] == "d"


def test_an_old_result_is_checked_before_it_can_become_the_best(log, caplog):
    def make(fee):
        return lambda p: 1 + p["n"] + fee * (p["n"] == 5)

    options = {"log": log, "strategy": Grid()}
    assert evolog.minimize(make(0), {"n": Int(0, 9)}, **options).best.value == 1
    assert evolog.minimize(make(50), {"n": Int(0, 9)}, **options).epoch == 0
    assert evolog.minimize(make(50), {"n": Int(5, 9)}, **options).best.value == 7
    assert "Trial 5 would be the best" in caplog.text


def test_an_edit_that_is_undone_though_not_to_the_letter_brings_its_results_back(log):
    options = {"log": log, "strategy": Random()}
    first = evolog.minimize(lambda p: p["x"] ** 2, SPACE, trials=9, **options)
    evolog.minimize(lambda p: -p["x"], SPACE, trials=18, **options)
    assert evolog.minimize(lambda q: q["x"] ** 2, SPACE, trials=18, **options).best == first.best


def test_a_real_change_with_the_budget_spent_says_which_trials_to_pass(log):
    evolog.minimize(closure(2), SPACE, trials=20, log=log, strategy=Random())
    for _ in range(2):
        with pytest.raises(UsageError, match="pass trials=40"):
            evolog.minimize(closure(-2), SPACE, trials=20, log=log)
    assert evolog.replay(log).best is None
    history = evolog.minimize(closure(-2), SPACE, trials=40, log=log)
    assert (checks(history), history.trials[20].origin) == (2, "check")
    with pytest.raises(UsageError, match="pass trials=80"):
        evolog.minimize(closure(0), SPACE, trials=40, log=log, tag="v3")


def test_an_edit_that_breaks_the_objective_costs_nothing(log):
    before = evolog.minimize(closure(2), SPACE, trials=9, log=log, strategy=Random())
    with pytest.raises(ObjectiveError, match=r"(?s)Every result is kept.*KeyError: 'y'"):
        evolog.minimize(lambda p: p["y"], SPACE, trials=20, log=log)
    assert (evolog.replay(log).trials, evolog.replay(log).best) == (before.trials, before.best)
    assert evolog.minimize(closure(2), SPACE, trials=20, log=log).epoch == 0


def test_an_edit_that_fixes_the_failures_has_their_points_tried_again(log):
    options = {"space": {"n": Int(0, 5)}, "log": log, "strategy": Grid()}
    assert evolog.minimize(lambda p: p["n"] * p["n"] / p["n"], **options).best.value == 1
    history = evolog.minimize(lambda p: p["n"], **options)
    assert (history.best.value, history.epoch, len(history.trials)) == (0, 0, 7)


def test_a_tag_is_the_users_word_and_leaving_it_out_is_measured(log):
    evolog.minimize(closure(2), SPACE, trials=9, log=log, tag="v1", strategy=Random())
    assert (
        checks(evolog.minimize(lambda p: (p["x"] - 2) ** 2, SPACE, trials=9, log=log, tag="v1"))
        == 0
    )
    assert evolog.minimize(closure(2), SPACE, trials=9, log=log).epoch == 0


def version(code, **data):
    return Fingerprint({"code of loss": code} | {f"value of {n}": str(x) for n, x in data.items()})


@pytest.mark.parametrize("error", [ConnectionError, RuntimeError])
@pytest.mark.parametrize("first", [1, 2, 3])
@pytest.mark.parametrize("shift", [0, 1])
def test_an_outage_during_the_checks_is_waited_for_and_sways_no_verdict(error, first, shift):
    def loss(p):
        calls.append(run.now)
        if len(calls) > first and run.now < calls[first] + 50:
            raise error
        return p["x"] ** 2 + shift

    run, calls = Simulation(DE(), SPACE, strict=True), []
    before = run.search(closure(0), 40, fingerprint=version("old"))
    history = run.search(loss, 60, fingerprint=version("new"))
    assert (history.epoch, {t.status for t in history.trials}) == (shift, {"done"})
    assert history.in_epoch(0).best.value <= before.best.value


def test_checks_wait_for_a_service_no_longer_than_outage():
    def loss(p):
        raise ConnectionError

    run = Simulation(DE(), SPACE, strict=True)
    before, began = run.search(closure(0), 40, fingerprint=version("old")), run.now
    with pytest.raises(ObjectiveError, match="didn't recover in outage=100 s"):
        run.search(loss, 60, fingerprint=version("new"), outage=100)
    assert (run.history.best, 100 < run.now - began < 120) == (before.best, True)


def test_an_outage_during_a_labels_checks_sets_none_of_its_trials_aside():
    def loss(p):
        if p["k"] == "a" and down and down.pop():
            raise ConnectionError
        return p["x"] ** 2 + (p["k"] == "b")

    run, down = Simulation(DE(), {**SPACE, "k": Choice(["a", "b"])}, strict=True), []
    before = run.search(loss, 30, fingerprint=Fingerprint(None, {"k": {"a": "1"}}))
    down += [True] * 4
    history = run.search(loss, 30, fingerprint=Fingerprint(None, {"k": {"a": "2"}}))
    assert (len(history.top(99)), history.best, down) == (30, before.best, [])


def test_a_typo_for_one_label_sets_nothing_aside(log):
    def search(fees):
        space = {**SPACE, "k": Choice(["a", "b"])}
        loss = lambda p: p["x"] ** 2 + fees[p["k"]]  # noqa: E731
        return evolog.minimize(loss, space, trials=30, log=log, strategy=DE(), seed=0)

    before = search({"a": 1, "b": 2})
    with pytest.raises(ObjectiveError, match=r"(?s)Every result is kept.*KeyError: 'b'"):
        search({"a": 1, "B": 2})
    assert evolog.replay(log).top(99) == before.top(99) == search({"a": 1, "b": 2}).top(99)
    with pytest.raises(UsageError, match="pass trials=60"):  # a score that differs is a change
        search({"a": 7})


@pytest.mark.parametrize(("low", "high"), [(1, 5), (1, 2)])
def test_new_data_that_spares_the_best_leaves_no_false_front(log, low, high):
    def make(fee):
        return lambda p: {
            "a": p["x"] ** 2 + 1,
            "b": (p["x"] - 3) ** 2 + fee * (low < p["x"] < high),
        }

    options = {"goal": {"a": "minimize", "b": "minimize"}, "log": log, "strategy": DE(), "seed": 0}
    evolog.optimize(make(0), SPACE, trials=40, **options)
    history = evolog.optimize(make(5), SPACE, trials=60, **options)
    assert history.epoch == 1
    assert all(t.metrics == make(5)(t.params) for t in history.pareto_front)


def test_new_data_that_makes_another_choice_the_winner_is_noticed(log):
    scores, space = {"a": 1, "b": 2, "c": 3}, {"k": Choice(list("abc"))}
    for scores["b"], winner in ((2, "a"), (2.5, "a"), (0.5, "b")):
        history = evolog.minimize(lambda p: scores[p["k"]], space, log=log, strategy=Grid())
        assert history.best.params == {"k": winner}


def test_data_that_differs_in_every_call_to_no_effect_comes_to_cost_one_check():
    run, loss = Simulation(Random(), SPACE), closure(1)
    totals = [checks(run.search(loss, 20, fingerprint=version("", now=n))) for n in range(5)]
    assert totals == [0, 4, 8, 9, 10]
    assert checks(run.search(loss, 20, fingerprint=version("", now=5, fee=1))) == 14


def weighted(p):
    return (p["x"] - 2) ** 2 + 1 + p.get("w", 0)


@pytest.mark.parametrize("noisy", [False, True])
def test_a_wrong_default_is_caught_and_the_right_one_brings_the_results_back(log, caplog, noisy):
    def search(trials, **default):
        space = SPACE | ({"w": Float(0, 1, **default)} if default else {})
        options = {"log": log, "strategy": DE(), "seed": 0, "noisy": noisy}
        return evolog.minimize(weighted, space, trials=trials, **options)

    before = search(40)
    wrong = search(50, default=1.0)
    assert (wrong.best.id >= 40, wrong.best.value) == (True, weighted(wrong.best.params))
    assert "With w=1.0, earlier trials don't score as they did, so 40 of them" in caplog.text
    right = search(50, default=0.0)
    assert (right.epoch, right.best.value) == (0, before.best.value)
    assert right.best.params == before.best.params | {"w": 0}
    assert checks(search(55, default=0.0)) == checks(right)
    assert evolog.verify(log).ok


def test_a_default_is_not_checked_under_a_tag(log):
    for space in (SPACE, {**SPACE, "w": Float(0, 1, default=0.0)}):
        history = evolog.minimize(weighted, space, trials=9, log=log, tag="v1", strategy=Random())
    assert (checks(history), len(history.top(99))) == (0, 9)


@pytest.mark.parametrize(
    ("away", "back"),
    [
        ({**SPACE, "w": Float(0.5, 1)}, {**SPACE, "w": Float(0, 1, default=0.0)}),
        ({"x": Float(6, 7)}, {"x": Float(-5, 7)}),
    ],
)
@pytest.mark.parametrize("shift", [0, 10])
def test_results_that_cannot_be_checked_are_judged_once_they_can(log, away, back, shift):
    options = {"log": log, "strategy": DE(), "seed": 0}
    before = evolog.minimize(weighted, SPACE, trials=40, **options)
    edited = lambda q: weighted(q) + shift  # noqa: E731
    evolog.minimize(edited, away, trials=45, **options)
    history = evolog.minimize(edited, back, trials=45, **options)
    assert sorted(t.id for t in history.top(99)) == [*range(40 if shift else 0, 45)]
    assert all(t.value == edited(t.params) for t in history.top(99))
    assert evolog.minimize(weighted, SPACE, trials=45, **options).best == before.best
    assert evolog.verify(log).ok


def test_checks_outlast_a_kill(script, log):
    source = """
        import os, sys, evolog
        def loss(params):
            with open("calls", "a") as file:
                file.write(".")
            if os.path.getsize("calls") == 12:
                os.kill(os.getpid(), 9)
            return {}
        evolog.minimize(loss, {{"x": evolog.Float(0, 1)}}, trials=9, log="run.db",
                        strategy=evolog.strategies.Random())
    """
    ends = [script(source.format(x)).wait() for x in ("params['x']", *["params['x'] + 0"] * 2)]
    assert (ends, (log.parent / "calls").read_text()) == ([0, -9, 0], "." * (9 + 4 + 1))


@pytest.mark.parametrize("tag", [None, "v1"])
def test_a_label_that_gets_another_object_loses_its_scores_and_the_others_keep_theirs(log, tag):
    def search(centre, trials):
        space = {**SPACE, "model": Choice({"mine": Model(centre), "base": np.hypot})}

        def loss(p):
            return (
                p["model"](p["x"], 3) if p["model"] is np.hypot else abs(p["model"].centre - p["x"])
            )

        return evolog.minimize(loss, space, trials=trials, log=log, tag=tag, strategy=GA(), seed=0)

    first = search(2, 60)
    assert checks(search(2, 60)) == 0
    changed = search(99, 60)
    others = [t for t in first.trials if t.params["model"] is np.hypot]
    assert (changed.epoch, len(changed.top(99))) == (0, len(others))
    assert changed.best.id == min(others, key=lambda t: t.value).id == evolog.replay(log).best.id
    assert search(2, 60).best.id == first.best.id
    assert search(99, 80).best.value >= 3
    assert evolog.verify(log).ok


def test_a_commands_input_file_is_part_of_it(tmp_path, log):
    (tmp_path / "sim.sh").write_text("echo $(( ($1 - $(cat centre)) * ($1 - $(cat centre)) ))")
    command = Command(["sh", "sim.sh", "{n}"], cwd=tmp_path)
    for epoch, centre in enumerate((1, 3)):
        (tmp_path / "centre").write_text(str(centre))
        history = evolog.minimize(command, {"n": Int(0, 4)}, log=log, strategy=Grid())
        assert (history.epoch, history.best.params) == (epoch, {"n": centre})


def test_cross_validation_keeps_its_scores_through_a_setting_that_changes_none(log):
    def search(columns, **settings):
        X, y = load_iris(return_X_y=True)
        model = DecisionTreeClassifier(random_state=0, **settings)
        objective = CrossValidation(model, X[:, columns], y, cv=2)
        return evolog.maximize(objective, {"max_depth": Int(1, 4)}, log=log, strategy=Grid())

    first = search([2, 3])
    assert checks(search([2, 3])) == 0
    assert search([2, 3], max_leaf_nodes=999).trials == first.trials
    assert search([0, 1]).best.value < 0.9 < first.best.value


@pytest.mark.parametrize(("shift", "fewest", "most"), [(0, 0, 5), (5, 95, 100), (-5, 95, 100)])
@pytest.mark.parametrize("noisy", [False, True])
def test_noise_is_told_from_a_shift_of_five_deviations(shift, fewest, most, noisy):
    def epochs(seed):
        noise, run = random.Random(seed), Simulation(DE(), SPACE, seed=seed, noisy=noisy)
        for trials, code, offset in ((60, "old", 0), (61, "new", shift)):
            loss = partial(lambda p, offset: p["x"] ** 2 + noise.gauss(offset, 1), offset=offset)
            history = run.search(loss, trials, fingerprint=Fingerprint({"code of loss": code}))
        return history.epoch

    assert fewest <= sum(map(epochs, range(100))) <= most


def test_unseeded_training_keeps_its_results_through_an_edit_and_costs_nothing_without(log):
    noise = random.Random(0)
    options = {"log": log, "strategy": DE(), "seed": 0}
    for trials in (30, 40):
        history = evolog.minimize(
            lambda p: p["x"] + noise.gauss(0, 1), SPACE, trials=trials, **options
        )
    assert checks(history) == 0
    edited = evolog.minimize(lambda q: q["x"] + noise.gauss(0, 1), SPACE, trials=40, **options)
    assert (edited.epoch, edited.best) == (0, history.best)


@pytest.mark.parametrize("noise", [0, 0.01])
@pytest.mark.parametrize(("limits", "epoch"), [([1, 3], 0), ([3, 1], 1), ([1, 3, 0], 1)])
def test_an_array_constraint_is_checked_element_by_element(log, limits, epoch, noise):
    draws = np.random.default_rng(0)

    def search(limits, note, trials):
        def loss(p):
            over = np.array([p["x"], -p["x"], 0][: len(limits)]) - limits
            return {"value": -p["x"], "over": over + draws.normal(0, noise, len(over)), "by": note}

        bounds = {"over": (None, 0)}
        options = {"strategy": Random(), "seed": 0, "constraints": bounds, "log": log}
        return evolog.minimize(loss, SPACE, trials=trials, **options)

    search([1, 3], "first", 20)
    assert search(limits, "second", 40).best.epoch == epoch
