"""Arrays, permutations and shares, and parameters with one value, from end to end."""

import csv
import json
import pickle
import sys

import numpy as np
import pytest

import evolog
from evolog import Choice, Float, Int, Permutation, Shares, UsageError, plots, tables
from evolog.dashboard import details
from evolog.dashboard.table import Table
from evolog.evaluators import Command, Processes, Tasks
from evolog.plots.scene import Scene
from evolog.strategies import DE, GA, Bayes, Grid, Random, Tracker
from evolog.testing import simulate

SPACE = {
    "x": Float(-5, 5, shape=(2, 2)),
    "n": Int(0, [3, 9]),
    "steps": Permutation(["cut", "drill", "paint", 4]),
    "mix": Shares(3),
}
START = {
    "x": [[1.0, 2.0], [3.0, 4.0]],
    "n": [1, 2],
    "steps": [4, "cut", "paint", "drill"],
    "mix": [0.5, 0.5, 0.0],
}
STRATEGIES = [
    Random(),
    DE(),
    DE(variant="rand/1/bin", population=8),
    GA(population=8),
    Bayes(),
    Tracker(),
]


def loss(params):
    order = params["steps"].index("paint") + params["n"].sum()
    return float((params["x"] ** 2).sum() + order + abs(params["mix"][0] - 0.7))


def vandal(params):
    value = loss(params)
    params["steps"].clear()
    for name in ("x", "n", "mix"):
        params[name] *= 0
    return value


def told(history):
    return [(trial.to_dict()["params"], trial.value) for trial in history.trials]


@pytest.fixture(scope="module")
def history():
    return evolog.minimize(loss, SPACE, trials=16, seed=0, start_from=START, strategy=Bayes())


@pytest.mark.parametrize("strategy", STRATEGIES, ids=repr)
def test_every_strategy_resumes_exactly_whatever_the_objective_does_to_its_arrays(
    strategy, tmp_path
):
    trials = 14 if isinstance(strategy, Bayes) else 40
    options = {"strategy": strategy, "seed": 1, "tag": "same", "start_from": START}
    whole = evolog.minimize(loss, SPACE, trials=trials, **options)
    for part in (12, trials):
        resumed = evolog.minimize(vandal, SPACE, trials=part, log=tmp_path / "run.db", **options)
    assert told(resumed) == told(whole)
    assert told(whole)[0][0] == START
    assert all(trial.value == loss(trial.params) for trial in resumed.trials)
    replayed = evolog.replay(tmp_path / "run.db")
    assert replayed.trials == resumed.trials
    assert replayed.trials[0] != replayed.trials[1]
    assert evolog.verify(tmp_path / "run.db").ok


@pytest.mark.parametrize("strategy", [DE(), GA()], ids=repr)
def test_strategies_find_a_mixture_and_an_order(strategy):
    wanted, space = np.array([0.6, 0.0, 0.1, 0.3]), {"mix": Shares(4), "route": Permutation(5)}

    def miss(params):
        misplaced = np.abs(np.array(params["route"]) - [3, 1, 4, 0, 2]).sum()
        return float(((params["mix"] - wanted) ** 2).sum() + misplaced)

    assert simulate(strategy, miss, space, trials=1200, seed=0).best.value < 0.003


@pytest.mark.parametrize("strategy", [*STRATEGIES, Grid()], ids=repr)
def test_parameters_with_one_value_change_nothing(strategy):
    free = {"a": Float(-2, 2), "b": Float(-2, 2), "kind": Choice(["u", "v"])}
    fixed = {
        "c": Choice(["only"]),
        "f": Float(1, 1),
        "i": Int(3, 3, shape=200),
        "p": Permutation(1),
    }

    def values(space):
        trials = 9 if isinstance(strategy, Bayes) else 50
        run = simulate(
            strategy, lambda p: (p["a"] - p["b"] ** 2) ** 2, space, trials=trials, seed=0
        )
        return [trial.value for trial in run.trials]

    assert values(fixed | free) == values(free)
    alone = simulate(strategy, lambda params: 1.0, fixed, trials=5, seed=0)
    assert (len(alone.trials), alone.stop_reason) == (1, "exhausted")


def test_grid_takes_every_order_and_every_level_or_says_why_not():
    space = {"route": Permutation(3), "x": Float([0, 2, 5], [1, 4, 5])}
    run = evolog.minimize(lambda params: 0, space, trials=99, strategy=Grid(levels=3))
    assert len({str(params) for params, _ in told(run)}) == len(run.trials) == 6 * 9
    assert told(run)[1][0] == {"route": [0, 1, 2], "x": [0, 3, 5]}
    for parameter in (Shares(3), Float(0, 1, shape=200)):
        with pytest.raises(UsageError, match=r"Grid .*'p'.*Random"):
            evolog.minimize(lambda params: 0, {"p": parameter}, trials=9, strategy=Grid())


def test_the_default_for_an_order_is_the_ga_and_elements_count_as_parameters(tmp_path):
    def default(space, trials=3, **options):
        return evolog.minimize(lambda p: 1.0, space, trials=trials, **options).strategy.name

    assert default({"x": Float(0, 1, shape=200)}) == "de"
    assert default({"x": Float(0, 1), "p": Permutation(1)}, log=tmp_path / "a.db") == "bayes"
    assert default({"x": Float(0, 1), "p": Permutation(5)}, 6, log=tmp_path / "a.db") == "ga"


def test_an_added_array_with_a_default_keeps_the_results_unless_checks_refute_it(tmp_path):
    def run(log, trials, **added):
        def objective(params):
            return params["a"] + float(np.sum(params.get("x", 0)))

        space = {"a": Float(0, 1), **added}
        return evolog.minimize(objective, space, trials=trials, log=log, strategy=Random(), seed=0)

    for log, default, kept in ((tmp_path / "a.db", 0, 12), (tmp_path / "b.db", 1, 2)):
        run(log, 10)
        after = run(log, 12, x=Float(0, 1, shape=3, default=default))
        assert len(after.ranked()) == len(evolog.replay(log).ranked()) == kept
        assert after.best.value == after.best.params["a"] + after.best.params["x"].sum()


def test_a_resume_with_other_items_keeps_what_still_holds(tmp_path):
    def run(items, trials):
        space = {"steps": Permutation(items), "x": Float(0, 1, shape=len(items))}
        log = tmp_path / "run.db"
        return evolog.minimize(
            lambda p: p["steps"].index("a") + p["x"][0], space, trials=trials, log=log, seed=0
        )

    first = run(["a", "b", "c"], 10)
    assert run(["c", "b", "a"], 10).best == first.best
    for items, trials in ((["a", "b", "z"], 15), (["a", "b", "y", "z"], 20)):
        changed = run(items, trials)
        assert min(changed.ranked()) == trials - 5
        assert told(changed)[:10] == told(first)
        for name in plots.CHARTS:
            plots.named(name)(changed).to_dict()
        table = Table(Scene.of(changed))
        assert len(table.order("params.steps", range(trials))[0]) == trials


def test_a_batch_has_a_row_of_each_for_each_point():
    def losses(batch):
        each = ({name: column[n] for name, column in batch.items()} for n in range(len(batch["x"])))
        return np.array([loss(params | {"steps": list(params["steps"])}) for params in each])

    run = evolog.minimize(losses, SPACE, trials=50, batch=20)
    assert [trial.value for trial in run.trials] == [loss(trial.params) for trial in run.trials]


def test_workers_and_retries_get_arrays_of_their_own():
    seen = []

    async def flaky(params):
        seen.append(vandal(params))
        if len(seen) % 2:
            raise ConnectionError
        return seen[-1]

    evolog.minimize(flaky, SPACE, trials=1, evaluator=Tasks(retries=1))
    assert seen[0] == seen[1]
    run = evolog.minimize(vandal, SPACE, trials=3, evaluator=Processes())
    assert all(trial.value == loss(trial.params) for trial in run.trials)


def test_a_program_gets_json_and_single_elements(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "deck.tmpl").write_text("{x[1][0]} {steps[1]} {v[0]}\n{off[0]}\n{mix}\n")
    seen = "[sys.argv[1:], open('deck').read(), input()]"
    code = f"import json, sys; print(json.dumps(dict(value=0, seen={seen})))"
    arguments = [sys.executable, "-c", code, "{x}", "--off", "{off[1]}", "{steps}", "{n[1]}"]
    space = SPACE | {"on": Choice([0, 1]), "off": Shares(2, when={"on": 1})}
    command = Command(arguments, templates={"deck": "deck.tmpl"})
    run = evolog.minimize(command, space, trials=1, start_from=START | {"on": 0}, log="run.db")
    given, deck, stdin = run.best.metrics["seen"]
    assert [*map(json.loads, given)] == [START["x"], START["steps"], 2]
    assert deck == "3.0 cut {v[0]}\n[0.5, 0.5, 0.0]\n"
    assert json.loads(stdin) == START | {"on": 0}
    for wrong in ("{n[2]}", "{x[0]}", "{x[0, 1]}", "{n[0]:.2f}"):
        with pytest.raises(UsageError, match=r"Use one from \{\w\[0\]"):
            evolog.minimize(Command([sys.executable, wrong]), SPACE, trials=1)


def test_every_table_holds_whole_arrays_that_can_start_another_run(history, tmp_path):
    pd = pytest.importorskip("pandas")
    for suffix in ("csv", "jsonl", "parquet"):
        tables.export(history, tmp_path / f"run.{suffix}")
    parquet = pd.read_parquet(tmp_path / "run.parquet")
    assert parquet["params.n"][0].tolist() == START["n"]
    for rows in (
        tables.to_dataframe(history),
        parquet,
        list(csv.DictReader((tmp_path / "run.csv").read_text().splitlines())),
        [*map(json.loads, (tmp_path / "run.jsonl").read_text().splitlines())],
    ):
        again = evolog.minimize(loss, SPACE, trials=16, start_from=rows)
        assert told(again) == told(history)


def test_charts_show_elements_and_weigh_whole_parameters(history):
    def spec(chart):
        return json.dumps(chart.to_dict())

    assert "x[0][1]" in spec(plots.landscape(history))
    assert "drill" in spec(plots.landscape(history, ["mix[2]", "steps[0]"]))
    assert "Showing 3 of 13" in spec(plots.slices(history, "mix"))
    assert "x[" not in spec(plots.importance(history))
    for name in ("x", "steps[1]", "mix[0]"):
        assert "Gaussian" in spec(plots.posterior(history, name, function=loss, frames=2))
    with pytest.raises(UsageError, match=r"x\[0\]\[0\]"):
        plots.slices(history, "x[9]")


def test_a_long_array_is_shown_in_short():
    run = evolog.minimize(lambda params: 0, {"x": Float(0, 1, shape=200)}, trials=1)
    table = Table(scene := Scene.of(run))
    assert table.rows(["params.x"], [0])[0]["cells"][0].endswith("... 200 in all]")
    ((_, in_full),) = details.details(scene, table.merit, 0)["params"]
    assert json.loads(in_full) == run.best.params["x"].tolist()


def test_the_search_estimator_takes_them():
    from sklearn.datasets import load_iris
    from sklearn.naive_bayes import GaussianNB

    from evolog.sklearn import EvologSearchCV

    space = [{"priors": Shares(3)}, {"var_smoothing": [1e-3]}]
    search = EvologSearchCV(GaussianNB(), space, trials=6, cv=2).fit(*load_iris(return_X_y=True))
    priors = search.cv_results_["param_priors"].compressed()
    assert [each.sum() for each in priors] == pytest.approx([1] * 5)
    assert pickle.loads(pickle.dumps(search)).best_score_ > 0.9
