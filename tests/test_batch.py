"""`batch=`: many trials in one call, each of them still a trial."""

import asyncio
import weakref

import numpy as np
import pytest

import evolog
from evolog import Choice, Float, Int, ObjectiveError, Permutation, UsageError
from evolog.evaluators import Command, Processes, Threads
from evolog.pruners import Median
from evolog.strategies import DE, GA, Bayes, Grid, Random, Tracker
from evolog.strategies.de.classic import ClassicRound
from evolog.testing import simulate
from evolog.testing.simulation import Simulation

SPACE = {"x": Float(-5, 5, shape=3), "n": Int(1, 9)}


def bowl(params):
    return (params["x"] ** 2).sum(axis=-1) + params["n"]


async def async_bowl(params):
    await asyncio.sleep(0)
    return bowl(params)


def recording(sizes, function=bowl):
    def objective(params):
        sizes.append(len(params["n"]))
        return function(params)

    return objective


def is_true(history):
    return all(x.value == pytest.approx(bowl(x.params)) for x in history.trials if x.value)


def points(history):
    return [history.point(id) for id in range(len(history.trials))]


@pytest.mark.parametrize(
    "strategy", [DE(), DE(variant="rand/1/bin"), GA(), Random(), Grid(), Tracker()], ids=repr
)
def test_every_strategy_fills_its_batches_and_each_row_is_a_trial(strategy, log):
    options = {"strategy": strategy, "log": log, "tag": "a", "seed": 0}
    history = evolog.minimize(recording(sizes := []), SPACE, trials=250, batch=100, **options)
    assert (sizes, is_true(history)) == ([100, 100, 50], True)
    assert evolog.replay(log).trials == history.trials
    assert evolog.verify(log).ok


def test_a_strategy_that_thinks_on_a_thread_fills_its_batches_too():
    evolog.minimize(recording(sizes := []), SPACE, trials=12, batch=4, strategy=Bayes(initial=4))
    assert sizes == [4, 4, 4]


@pytest.mark.parametrize(
    ("objective", "evaluator"), [(async_bowl, None), (bowl, Threads()), (bowl, Processes())]
)
def test_batches_run_side_by_side_on_each_evaluator(objective, evaluator):
    options = {"batch": 32, "concurrency": 2, "evaluator": evaluator, "strategy": DE()}
    history = evolog.minimize(objective, SPACE, trials=200, **options)
    assert [trial.status for trial in history.trials] == ["done"] * 200
    assert is_true(history)


def test_the_objective_gets_an_array_for_each_kind_of_parameter():
    space = {
        "kind": Choice([None, (1, 2), len]),
        "depth": Int(1, 3, when={"kind": [None]}),
        "order": Permutation(4),
    }
    seen = []
    history = evolog.minimize(
        lambda params: seen.append(params) or np.zeros(40), space, trials=40, batch=40
    )
    (params,) = seen
    for row, trial in enumerate(history.trials):
        assert params["kind"][row] == trial.params["kind"]
        assert params["order"][row].tolist() == trial.params["order"]
        assert np.nan_to_num(params["depth"][row]) == trial.params.get("depth", 0)


@pytest.mark.parametrize("shape", [dict, lambda columns: columns | {"x": np.ones((50, 2))}])
def test_a_dict_of_arrays_serves_goals_and_constraints(shape):
    def measure(params):
        return shape({"loss": bowl(params), "n": params["n"], "first": params["x"][:, 0]})

    goal, constraints = {"loss": "minimize", "n": "maximize"}, {"first": (1, None)}
    history = evolog.optimize(
        measure, SPACE, goal=goal, constraints=constraints, trials=1500, batch=50, seed=0
    )
    front = history.pareto_front
    assert [trial.metrics["n"] for trial in front] == list(range(1, 10))
    assert all(1 <= trial.params["x"][0] < 3 and type(trial.metrics["n"]) is int for trial in front)


def test_a_nan_fails_its_own_row_and_causes_no_probe():
    objective = recording(sizes := [], lambda p: np.where(p["n"] < 6, np.nan, bowl(p)))
    history = evolog.minimize(objective, SPACE, trials=400, batch=100, strategy=Random())
    assert sizes == [100] * 4
    assert all((x.status == "failed") == (x.params["n"] < 6) for x in history.trials)


def test_a_point_that_raises_fails_alone():
    def objective(params):
        if (params["x"][:, 0] > 4.8).any():
            raise ArithmeticError("too far")
        return bowl(params)

    history = evolog.minimize(objective, SPACE, trials=300, batch=64, strategy=Random(), seed=0)
    failed = [trial.id for trial in history.trials if trial.status != "done"]
    assert failed == [trial.id for trial in history.trials if trial.params["x"][0] > 4.8] != []


def test_an_objective_that_never_works_is_stopped_and_its_batch_is_kept(log):
    with pytest.raises(ObjectiveError, match="No trial has worked"):
        evolog.minimize(recording(sizes := [], lambda _: 1 / 0), SPACE, batch=256, log=log)
    assert len(sizes) < 40
    history = evolog.minimize(bowl, SPACE, trials=256, batch=256, log=log)
    assert sum(trial.status == "done" for trial in history.trials) == 246


@pytest.mark.parametrize("error", [ConnectionError("down"), evolog.Retry(after=1)])
def test_an_outage_costs_no_row(error):
    run = Simulation(DE(), SPACE, strict=True)

    def objective(params):
        if 5 < run.now < 60:
            raise error
        return bowl(params)

    history = run.search(objective, 600, in_flight=2, batch=20)
    assert (run.now > 60, [x.status for x in history.trials]) == (True, ["done"] * 600)


@pytest.mark.parametrize(
    "slip",
    [lambda p: (p["x"] ** 2).sum(), lambda p: p["x"], lambda p: {"a": 1.0}, lambda p: None],
)
def test_a_result_of_the_wrong_shape_is_named_and_costs_no_trial(slip, log):
    with pytest.raises(ObjectiveError, match=r"for a batch of 10\. .*axis=1"):
        evolog.minimize(slip, SPACE, trials=30, batch=10, log=log, strategy=DE())
    history = evolog.minimize(bowl, SPACE, trials=30, batch=10, log=log)
    assert [trial.status for trial in history.trials] == ["done"] * 30


@pytest.mark.parametrize("strategy", [DE(), DE(variant="best/1/exp"), GA()], ids=repr)
@pytest.mark.parametrize("options", [{}, {"in_flight": 3, "ordered": True}], ids=str)
def test_it_resumes_exactly_from_any_event(strategy, options):
    whole = simulate(strategy, bowl, SPACE, trials=120, batch=24, **options)
    for cut in range(4, whole.seq, 17):
        run = Simulation(strategy, SPACE, events=whole.events[:cut])
        assert points(run.search(bowl, 120, batch=24, **options)) == points(whole)


def test_an_edit_is_checked_and_a_change_of_batch_keeps_the_results(log):
    evolog.minimize(bowl, SPACE, trials=64, batch=32, log=log, strategy=DE())
    assert evolog.minimize(lambda p: bowl(p) + 0, SPACE, trials=90, batch=8, log=log).epoch == 0
    assert evolog.minimize(bowl, SPACE, trials=95, log=log).epoch == 0
    assert evolog.minimize(lambda p: -bowl(p), SPACE, trials=120, batch=8, log=log).epoch == 1
    assert evolog.verify(log).ok


def test_start_points_allow_noise_and_stop_rules_work_within_batches():
    history = evolog.minimize(
        recording(sizes := []), SPACE, batch=16, strategy=DE(), noisy=True,
        start_from=[{"n": 2}], allow=lambda p: p["n"] != 1, stop=lambda x: x.trials >= 70,
    )  # fmt: skip
    assert (sizes, history.trials[0].origin) == ([16, 16, 16, 16, 6], "start")
    assert all(trial.params["n"] != 1 for trial in history.trials)


async def test_one_row_can_be_cancelled():
    began, gate = asyncio.Event(), asyncio.Event()

    async def objective(params):
        began.set()
        await gate.wait()
        return bowl(params)

    async with evolog.open_run(None, SPACE, strategy=Random(), tag="a") as run:
        search = asyncio.create_task(run.optimize(objective, trials=4, batch=4))
        await began.wait()
        await run.cancel(0)
        gate.set()
        assert [x.status for x in (await search).trials] == ["abandoned", "done", "done", "done"]


@pytest.mark.parametrize(
    ("objective", "options"),
    [(bowl, {"batch": 0}), (bowl, {"batch": 10**9}), (bowl, {"batch": 5, "pruner": Median()})],
)
def test_what_cannot_work_is_refused(objective, options):
    with pytest.raises(UsageError, match="batch"):
        evolog.minimize(objective, SPACE, trials=5, **options)


@pytest.mark.posix
def test_a_program_takes_no_batches():
    with pytest.raises(UsageError, match="Command takes one point a call"):
        evolog.minimize(Command(["true"]), SPACE, trials=5, batch=5)


def test_a_cornered_search_is_not_asked_for_a_block_for_each_row(monkeypatch, log):
    calls, propose = [], ClassicRound.propose
    monkeypatch.setattr(ClassicRound, "propose", lambda *x: calls.append(1) or propose(*x))
    stuck = DE(variant="rand/1/bin", F=0)  # whose children are copies
    options = {"strategy": stuck, "batch": 100, "log": log, "seed": 0}
    history = evolog.minimize(lambda p: p["n"], {"n": Int(0, 9999)}, trials=400, **options)
    assert (len({x.params["n"] for x in history.trials}), len(calls) < 50) == (400, True)
    assert evolog.verify(log).ok


def test_a_large_batch_is_asked_in_parts_and_evaluated_whole():
    options = {"strategy": DE(variant="rand/1/bin"), "trials": 1500, "batch": 1500}
    history = evolog.minimize(recording(sizes := []), SPACE, **options)
    asks = [x for x in history.run_state.records() if x.kind == "asked"]
    assert (sizes, len(asks)) == ([1500], 2)


def test_a_resume_that_leaves_batch_out_says_so(log, caplog):
    for trials, batch in ((10, 5), (20, 10)):
        evolog.minimize(bowl, SPACE, trials=trials, batch=batch, log=log, strategy=Random())
    assert "batch=" not in caplog.text
    evolog.minimize(bowl, SPACE, trials=30, log=log)
    assert "This run had batch=10" in caplog.text


class Tensor:
    """As torch's is, with a gradient."""

    def __init__(self, array):
        self.tolist, self.detach = array.tolist, lambda: array

    def __array__(self, *_, **__):
        raise RuntimeError("Can't call numpy() on Tensor that requires grad.")


@pytest.mark.parametrize("form", [Tensor, np.longdouble, list, lambda x: x.astype(object)])
@pytest.mark.parametrize("is_named", [False, True])
def test_real_numbers_count_in_any_form(form, is_named, log):
    def objective(params):
        return {"value": form(bowl(params))} if is_named else form(bowl(params))

    history = evolog.minimize(objective, SPACE, trials=6, batch=3, log=log, strategy=Random())
    assert [x.value for x in history.trials] == [bowl(x.params) for x in history.trials]


@pytest.mark.parametrize("kind", [complex, str, "m8[s]"])
def test_what_is_no_real_number_is_not_taken_for_one(kind):
    with pytest.raises(ObjectiveError, match="in place of real numbers"):
        evolog.minimize(lambda p: p["n"].astype(kind), SPACE, trials=6, batch=3)


def test_a_list_of_extras_keeps_each_as_it_is():
    returned = {"value": [1.0, 2.0], "mixed": [1, "a"], "ragged": [[1], [2, 3]]}
    history = evolog.minimize(lambda p: returned, SPACE, trials=2, batch=2, strategy=Random())
    rows = [(x.metrics["mixed"], x.metrics["ragged"]) for x in history.trials]
    assert rows == [(1, [1]), ("a", [2, 3])]


def test_a_worker_gets_each_object_once_and_keeps_no_batch():
    earlier = []

    def objective(params):
        kept = sum(reference() is not None for reference in earlier)
        earlier.append(weakref.ref(params["x"]))
        return {"value": [kept] * 4, "object": [id(choice) for choice in params["c"]]}

    space = {"x": Float(0, 1, shape=3000), "c": Choice({"f": lambda: 1, "a": np.ones(20_000)})}
    options = {"evaluator": Processes(), "strategy": Random(), "tag": "a", "seed": 0}
    trials = evolog.minimize(objective, space, trials=16, batch=4, **options).trials
    assert ({x.value for x in trials}, len({x.metrics["object"] for x in trials})) == ({0}, 2)
