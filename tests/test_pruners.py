import asyncio
import math

import pytest

import evolog
from evolog import Float
from evolog.engine.decide.pruning import MAX_RIVALS, Reports
from evolog.evaluators import Inline, Processes, Threads
from evolog.pruners import Halving, Median, Pruner
from evolog.strategies import Random

SPACE = {"x": Float(0, 1)}
STEPS = 10


def prunes(pruner, curve, rivals):
    return pruner.prunes(
        Reports(reversed(curve), min(loss for _, loss in curve)), lambda step: rivals
    )


def train(params, trial):
    for step in range(1, STEPS + 1):
        trial.report(step, params["x"] + 1 / step)
    return params["x"]


async def train_async(params, trial):
    return train(params, trial)


def statuses(objective, xs, goal="minimize", **options):
    """Try these points in turn, and give the first letter of each trial's status."""
    options = {"pruner": Halving(), "trials": len(xs), "progress": False, **options}
    start = [{"x": x} for x in xs]
    history = evolog.optimize(objective, SPACE, goal=goal, start_from=start, **options)
    return "".join(trial.status[0] for trial in history.trials)


class Spy(Pruner):
    """Prunes nothing, and keeps what it was shown last."""

    def prunes(self, reports, rivals):
        self.reports = list(reports)
        self.rivals = rivals(self.reports[0][0])
        return False


def test_halving_judges_only_at_its_rungs():
    curve = [(step, 9.0) for step in range(30)]
    judged = [n for n in range(30) if prunes(Halving(first=2), curve[: n + 1], [1.0, 2.0])]
    assert judged == [2, 6, 18]


def test_halving_judges_the_first_report_past_a_rung():
    curve = [(step, 9.0) for step in (5, 10, 15, 20, 25, 30)]
    judged = [curve[n][0] for n in range(6) if prunes(Halving(), curve[: n + 1], [1.0])]
    assert judged == [5, 10, 30]


@pytest.mark.parametrize(("loss", "pruned"), [(0.5, False), (3.0, False), (3.5, True)])
def test_halving_keeps_the_best_third(loss, pruned):
    assert prunes(Halving(), [(1, loss)], [1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0]) is pruned


def test_median_compares_the_best_report_so_far():
    rivals = [1.0, 2.0, 3.0, 4.0, 5.0]
    assert prunes(Median(), [(1, 4.0), (2, 3.5)], rivals)
    assert not prunes(Median(), [(1, 2.5), (2, 3.5)], rivals)
    assert not prunes(Median(trials=6), [(1, 4.0), (2, 3.5)], rivals)
    assert not prunes(Median(first=3), [(1, 4.0), (2, 3.5)], rivals)


@pytest.mark.parametrize("pruner", [Halving(), Median()])
def test_a_first_trial_and_a_tie_go_on(pruner):
    assert not prunes(pruner, [(1, 1.0)], [])
    assert not prunes(pruner, [(1, 1.0)], [1.0] * 9)


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [
        (Halving, "first", 0),
        (Halving, "factor", 1),
        (Halving, "factor", 2.5),
        (Median, "trials", 0),
    ],
)
def test_bad_settings_are_refused_by_name(kind, name, value):
    with pytest.raises(evolog.UsageError, match=f"{kind.__name__}'s {name}"):
        kind(**{name: value})


@pytest.mark.parametrize(
    ("objective", "evaluator"),
    [(train_async, None), (train, Inline()), (train, Threads()), (train, Processes())],
    ids=["async", "inline", "threads", "processes"],
)
def test_every_local_evaluator_prunes_and_logs_it(objective, evaluator, tmp_path):
    log, xs = tmp_path / "run.db", [0.5, 0.9, 0.2, 0.7]
    assert statuses(objective, xs, evaluator=evaluator, log=log) == "dpdp"

    history = evolog.replay(log)
    assert history.trials[1].reports == {1: 1.9}
    assert history.trials[1].value is None
    assert sum(event.kind == "reported" for event in history.events) == 2 * STEPS + 2
    assert history.best.id == 2


def test_a_maximizing_run_prunes_the_low_reports():
    assert statuses(train, [0.5, 0.9, 0.2], goal="maximize") == "ddp"


def test_a_pruned_trial_is_never_the_best_even_if_it_catches_the_error():
    def stubborn(params, trial):
        try:
            trial.report(1, params["x"])
        except evolog.EvologError:
            return -100.0
        return 5.0

    start = [{"x": 0.1}, {"x": 0.9}]
    history = evolog.minimize(stubborn, SPACE, trials=2, start_from=start, pruner=Halving())
    assert history.trials[1].status == "pruned"
    assert (history.best.id, history.best.value) == (0, 5.0)


def test_a_nan_report_is_the_worst_one():
    def diverging(params, trial):
        trial.report(1, math.nan if params["x"] < 0.2 else params["x"])
        return params["x"]

    assert statuses(diverging, [0.5, 0.1, 0.4], goal="maximize") == "dpp"


def test_trials_that_cannot_be_the_best_set_no_bar():
    def objective(params, trial):
        trial.report(1, params["x"])
        return {"loss": params["x"] / (params["x"] > 0.1), "size": 1 - params["x"]}

    options = {"goal": {"loss": "minimize"}, "constraints": {"size": (None, 0.6)}}
    assert statuses(objective, [0.05, 0.2, 0.5, 0.9], **options) == "fddp"


@pytest.mark.parametrize("change", ["retraction", "epoch", "goal"])
async def test_reports_that_no_longer_hold_set_no_bar(change):
    async def objective(params, trial):
        trial.report(1, params["x"])
        return {"a": params["x"], "b": params["x"]}

    async with evolog.open_run(None, SPACE, goal={"a": "minimize"}, tag="v1") as run:
        await run.optimize(objective, trials=1, start_from={"x": 0.1})
        if change == "retraction":
            await run.retract(0)
        else:
            new = {"tag": "v2"} if change == "epoch" else {"goal": {"b": "minimize"}}
            await run.change_objective(**new)
        start = [{"x": 0.5}, {"x": 0.9}]
        history = await run.optimize(objective, trials=3, start_from=start, pruner=Halving())
    assert [trial.status for trial in history.trials[1:]] == ["done", "pruned"]


async def test_a_resumed_run_keeps_its_rivals_and_drops_an_interrupted_curve(tmp_path):
    reported, spy = asyncio.Event(), Spy()

    async def hanging(params, trial):
        trial.report(1, params["x"])
        if trial.id == 1:
            reported.set()
            await asyncio.Event().wait()
        return params["x"]

    async def again(params, trial):
        trial.report(1, 7.0)
        return 7.0

    async with evolog.open_run(tmp_path / "run.db", SPACE, tag="v1") as run:
        search = asyncio.create_task(run.optimize(hanging, trials=2))
        await reported.wait()
    assert search.cancelled()
    async with evolog.open_run(tmp_path / "run.db", SPACE, tag="v1") as run:
        history = await run.optimize(again, trials=2, pruner=spy)
    assert (spy.reports, spy.rivals) == ([(1, 7.0)], [history.trials[0].value])


def test_an_ordered_run_prunes_alike_whatever_the_timing():
    def run(delays):
        async def objective(params, trial):
            for step in range(1, STEPS):
                for _ in range(delays[trial.id % 4]):
                    await asyncio.sleep(0)
                trial.report(step, params["x"])
            return params["x"]

        history = evolog.minimize(
            objective, SPACE, trials=30, seed=0, concurrency=4, ordered=True, pruner=Halving()
        )
        return [(trial.params, trial.status, trial.reports) for trial in history.trials]

    first = run([1, 5, 20, 50])
    assert first == run([50, 20, 5, 1])
    assert {status for _, status, _ in first} == {"done", "pruned"}


def test_a_report_meets_only_the_latest_rivals():
    async def objective(params, trial):
        trial.report(1, trial.id)
        return 0.0

    spy = Spy()
    evolog.minimize(objective, SPACE, trials=MAX_RIVALS + 21, strategy=Random(), pruner=spy)
    assert spy.rivals == list(range(20, MAX_RIVALS + 20))
