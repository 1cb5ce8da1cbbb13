"""Objectives, goals and spaces that change, live and across restarts."""

import asyncio

import pytest

import evolog
from evolog import Choice, Float, Int, UsageError
from evolog.evaluators import Processes, Tasks
from evolog.inspect import population
from evolog.strategies import DE, GA, Bayes, Grid, Random, Tracker

SPACE = {"x": Float(-5, 5)}
BUDGETS = [(DE(), 150), (GA(), 150), (Tracker(), 150), (Random(), 150), (Bayes(), 12)]

each_strategy = pytest.mark.parametrize(
    ("strategy", "trials"),
    [*BUDGETS, (Grid(levels=11), 11)],
    ids=lambda x: type(x).__name__,
)


def near(optimum, offset=0):
    return lambda params: (params["x"] - optimum) ** 2 + offset


@each_strategy
def test_the_best_follows_the_optimum_over_a_restart(log, strategy, trials):
    options = {"log": log, "strategy": strategy, "seed": 0}
    evolog.minimize(near(2), SPACE, trials=trials, tag="v1", **options)
    history = evolog.minimize(near(-2, 100), SPACE, trials=2 * trials, tag="v2", **options)
    assert (history.epoch, history.best.epoch) == (1, 1)
    assert history.best.params["x"] == pytest.approx(-2, abs=0.3)
    assert history.best_by_epoch[0].params["x"] == pytest.approx(2, abs=0.3)
    assert {trial.epoch for trial in population(history)} <= {1}
    assert evolog.verify(log).ok


@each_strategy
async def test_a_late_result_stays_in_its_own_epoch(log, strategy, trials):
    began, changed = asyncio.Event(), asyncio.Event()

    async def old(params, trial):
        if trial.id < 5:
            return near(2)(params)
        began.set()
        await changed.wait()
        return -1e9

    async def new(params):
        return near(-2, 100)(params)

    async with evolog.open_run(log, SPACE, strategy=strategy, seed=0, tag="v1") as run:
        search = asyncio.create_task(run.optimize(old, trials=trials + 7, concurrency=2))
        await began.wait()
        await run.change_objective(new, tag="v2")
        changed.set()
        history = await search
    assert (history.trials[5].epoch, history.trials[5].value) == (0, -1e9)
    assert history.best.value >= 100
    assert history.best.params["x"] == pytest.approx(-2, abs=0.3)
    assert {trial.epoch for trial in population(history)} <= {1}
    assert evolog.verify(log).ok


async def test_a_change_right_after_the_search_is_created_reaches_it():
    async with evolog.open_run(None, SPACE, strategy=DE(), tag="v1") as run:
        search = asyncio.create_task(run.optimize(near(2), trials=50))
        await run.change_objective(near(-2, 100), tag="v2")
        history = await search
    assert history.epoch == 1
    assert all((trial.value >= 100) == (trial.epoch == 1) for trial in history.trials)


def test_going_back_to_a_tag_brings_its_scores_back(log):
    first = evolog.minimize(near(2), SPACE, trials=40, log=log, tag="v1", strategy=DE())
    evolog.minimize(near(-2), SPACE, trials=80, log=log, tag="v2")
    back = evolog.minimize(near(2), SPACE, trials=80, log=log, tag="v1")
    assert (back.epoch, back.best) == (0, first.best)
    assert first.best in population(back)


async def test_each_call_of_optimize_may_bring_its_own_tag():
    async with evolog.open_run(None, SPACE, strategy=Random()) as run:
        for trials, tag in enumerate("aba", 1):
            await run.optimize(near(0), trials=trials, tag=tag)
        await run.optimize(lambda _: 0, trials=4)
    assert [trial.epoch for trial in run.history.trials] == [0, 1, 0, 2]


async def test_a_stop_rule_that_held_does_not_end_the_next_epoch():
    stopping = asyncio.Event()

    async def old(params, trial):
        if trial.id == 0:
            await stopping.wait()
            await run.change_objective(near(0, 100), tag="v2")
        return 0

    def rule(progress):
        return progress.best == 0 and not stopping.set()

    async with evolog.open_run(None, SPACE, strategy=Random(), tag="v1") as run:
        history = await run.optimize(old, trials=9, concurrency=2, stop=rule, evaluator=Tasks())
    assert (history.stop_reason, history.best.epoch) == ("budget", 1)


async def test_a_change_that_comes_as_the_search_ends_is_kept():
    async with evolog.open_run(None, SPACE, strategy=Random(), tag="v1") as run:
        search = asyncio.create_task(
            run.optimize(lambda _: 0, trials=9, concurrency=2, evaluator=Processes())
        )
        async for event in run.events():
            if event.kind == "asked" and event.trial == 8:
                break
        await run.change_objective(near(0), tag="v2")
        await search
    assert run.history.epoch == 1


@pytest.mark.parametrize("strategy", [DE(), Grid()], ids=type)
def test_points_that_were_ruled_out_are_tried_once_they_are_allowed(log, strategy):
    options = {"space": {"x": Int(1, 6)}, "log": log, "strategy": strategy}
    assert evolog.minimize(near(0), allow=lambda p: p["x"] > 4, **options).best.value == 25
    assert evolog.minimize(near(0), allow=False, **options).best.value == 1
    assert evolog.verify(log).ok


@pytest.mark.parametrize("tag", ["v1", "v2"])
async def test_unfinished_trials_of_an_earlier_epoch_are_abandoned(log, tag):
    began = asyncio.Event()

    async def endless(params):
        began.set()
        await asyncio.Future()

    async with evolog.open_run(log, SPACE, tag="v1", strategy=Random()) as run:
        search = asyncio.create_task(run.optimize(endless, trials=9))
        await began.wait()
        await run.change_objective()  # a new epoch under the same tag
    assert search.cancelled()
    history = evolog.minimize(near(0), SPACE, trials=3, log=log, tag=tag)
    assert [trial.status for trial in history.trials] == ["abandoned", "done", "done"]


@pytest.mark.parametrize("strategy", [DE(), GA(), Bayes(), Grid(), Tracker()], ids=type)
def test_a_new_choice_is_tried_and_old_trials_keep_their_meaning(log, strategy):
    def search(choices):
        space = {"c": Choice(list(choices))}
        return evolog.maximize(lambda p: ord(p["c"]), space, trials=9, log=log, strategy=strategy)

    before, after = search("ab"), search("cab")
    assert after.trials[:2] == list(before.trials)
    assert (len(after.trials), after.epoch, after.best.params) == (3, 0, {"c": "c"})


@each_strategy
def test_trials_outside_narrowed_bounds_stay_in_the_history_and_leave_the_best(
    log, strategy, trials
):
    options = {"log": log, "strategy": strategy, "seed": 0}
    wide = evolog.minimize(near(2), SPACE, trials=trials, **options)
    narrow = evolog.minimize(near(2), {"x": Float(-5, 0)}, trials=trials + 5, **options)
    assert narrow.trials[:trials] == list(wide.trials)
    inside = [trial for trial in narrow.trials if trial.params["x"] <= 0]
    assert narrow.best == min(inside, key=lambda trial: trial.value)
    assert all(trial in inside for trial in (*narrow.trials[trials:], *population(narrow)))


def test_a_parameter_can_be_added_and_removed(log):
    def search(space, trials):
        return evolog.minimize(
            lambda p: near(2)(p) + p.get("n", 0), space, trials=trials, log=log, strategy=DE()
        )

    first = search(SPACE, 60)
    wider = search({**SPACE, "n": Int(1, 3)}, 90)
    assert set(wider.best.params) == {"x", "n"}
    assert wider.trials[60].params["x"] == first.best.params["x"], "it starts from what it knew"
    assert search(SPACE, 90).best == first.best


async def test_another_goal_or_constraint_ranks_again_without_evaluating():
    def metrics(params):
        return {"accuracy": params["x"], "f1": -params["x"]}

    async with evolog.open_run(None, SPACE, goal={"accuracy": "maximize"}, strategy=GA()) as run:
        xs = [trial.params["x"] for trial in (await run.optimize(metrics, trials=20)).trials]
        assert run.history.best.value == max(xs)
        await run.change_objective(goal={"f1": "maximize"})
        assert run.history.best.value == -min(xs)
        await run.change_objective(constraints={"accuracy": (0, None)})
        history = await run.optimize(metrics, trials=20)
    assert history.best.value == -min(x for x in xs if x >= 0)
    assert (len(history.trials), history.epoch) == (20, 0)


async def test_a_change_that_the_strategy_refuses_changes_nothing():
    async with evolog.open_run(None, SPACE, strategy=Tracker()) as run:
        before = run.history.seq
        with pytest.raises(UsageError, match="Tracker follows one goal"):
            await run.change_objective(goal={"a": "minimize", "b": "minimize"})
        assert run.history.seq == before


@pytest.mark.parametrize(("strategy", "trials"), BUDGETS, ids=lambda x: type(x).__name__)
async def test_a_retracted_result_leaves_the_best_the_population_and_the_model(
    tmp_path, strategy, trials
):
    async def search(log, bogus):
        async with evolog.open_run(log, SPACE, strategy=strategy, seed=0) as run:
            await run.optimize(near(2, 1), trials=trials)
            added = await run.add({"x": -4.0}, bogus)
            assert (run.history.best == added) == (bogus == 0)
            await run.retract(added.id, reason="sensor unplugged")
            assert added.id not in [trial.id for trial in population(run.history)]
            return await run.optimize(near(2, 1), trials=trials + 5)

    history, other = await search(tmp_path / "a.db", 0.0), await search(tmp_path / "b.db", 77.0)
    retracted = history.trials[trials]
    assert (retracted.status, retracted.error) == ("retracted", "sensor unplugged")
    assert history.best.value >= 1
    assert [t.params for t in history.trials] == [t.params for t in other.trials], "it left a trace"
    assert evolog.replay(tmp_path / "a.db").best == history.best
    assert evolog.verify(tmp_path / "a.db").ok
