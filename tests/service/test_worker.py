"""Workers in this process, against a real server. `test_processes` has those that are killed."""

import asyncio
import itertools
import math
import shutil
import sys
import time
from collections import Counter
from pathlib import Path

import pytest

import evolog
from evolog import EvaluatorError, ObjectiveError, UsageError
from evolog.engine.state.events import Retried
from evolog.evaluators import Command, Threads
from evolog.pruners import Median
from evolog.service.client import Client
from evolog.service.worker.setup import Setup
from evolog.service.worker.work import work
from evolog.space import Space
from evolog.strategies import DE


@pytest.fixture
def server(serving):
    return serving(trials=30, tag="v1")


def working(server, objective, **more):
    given = {"lease": 30, "tag": server.options.get("tag"), "outage": 60, **more}
    setup = Setup(objective, Space(server.options["space"]), server.log, Threads(), **given)
    return asyncio.create_task(work(Client(server.url, server.token), setup))


async def square(params):
    return params["x"] ** 2


async def test_workers_give_the_results_and_seeds_that_a_search_of_ones_own_would(serving):
    async def loss(params, trial):
        (trial.folder / "model").write_text(str(trial.id))
        return {"value": math.inf if trial.id == 3 else params["x"], "seed": trial.seed, "by": "é"}

    server = serving(trials=20)
    told = await asyncio.gather(*(working(server, loss, concurrency=n) for n in (1, 3)))
    assert sum(told, Counter()) == {"done": 20}
    given = {name: x for name, x in server.options.items() if name != "log"}
    own = evolog.minimize(loss, **given, folders=server.log.parent / "own")
    assert [x.metrics for x in server.history.trials] == [x.metrics for x in own.trials]
    assert (server.history.trials[7].folder / "model").read_text() == "7"


@pytest.mark.parametrize("evaluator", [None, Threads()], ids=["tasks", "threads"])
async def test_reports_prune(serving, evaluator):
    steps = Counter()

    async def loss(params, trial):
        for step in (1, 2, 3):
            steps[trial.id] = step
            trial.report(step, trial.id)
        return trial.prune() if trial.id == 1 else trial.id

    server = serving(trials=7, tag="v1", pruner=Median(trials=5))
    await working(server, loss, evaluator=evaluator)
    assert server.statuses == ["done", "pruned", "done", "done", "done", "pruned", "pruned"]
    assert [*steps.values()] == [3] * 5 + [1] * 2


async def test_a_program_runs_in_its_trials_folder(serving):
    code = "import sys; open('out.json', 'w').write(sys.argv[1])"
    server = serving(trials=3)
    await working(server, Command([sys.executable, "-c", code, "{x}"], result="out.json"))
    for trial in server.history.trials:
        assert trial.value == trial.params["x"] == float((trial.folder / "out.json").read_text())


async def test_a_lease_is_renewed_while_the_objective_blocks_the_loop_and_a_cancel_arrives(serving):
    server, seen = serving(trials=2, tag="v1"), []

    async def loss(params, trial):
        if trial.id == 0:
            server.post("/trials/0/cancel")
            await asyncio.Future()
        time.sleep(1.5)
        seen.append(server.post("/ask").status_code)
        return 0

    await working(server, loss, lease=1)
    assert (server.statuses, seen) == (["abandoned", "done"], [204])


async def test_a_trial_goes_on_from_its_step_or_else_starts_again(serving):
    server, steps, reported = serving(trials=1, tag="v1"), [], asyncio.Event()

    async def loss(params, trial):
        steps.append(trial.step)
        if trial.step:
            raise FileNotFoundError("the checkpoint is on another machine")
        trial.report(4, 1.0)
        if len(steps) == 1:
            reported.set()
            await asyncio.Future()
        return 1

    first = working(server, loss)
    await reported.wait()
    first.cancel()
    await working(server, loss)
    assert (steps, server.statuses) == ([0, 4, 0], ["done"])
    assert not server.history.run_state.latest(Retried).lost


async def test_a_retry_costs_no_trial_until_the_outage_is_over(server):
    calls = Counter()

    async def loss(params, trial):
        calls[trial.id] += 1
        if trial.id == 2 or calls[trial.id] < 3:
            raise evolog.Retry(after=0)
        return 0

    with pytest.raises(ObjectiveError, match="retries for longer than outage"):
        await working(server, loss, outage=0.5)
    assert server.statuses == ["done", "done", "running"]


@pytest.mark.parametrize("error", [ValueError("too large"), ConnectionError("refused"), None])
async def test_failures_that_are_their_points_own_stand(server, error):
    async def loss(params):
        if params["x"] > 0 and error:
            raise error
        return math.nan if params["x"] > 0 else 0

    await working(server, loss, concurrency=2)
    trials = server.history.trials
    assert server.statuses == ["failed" if x.params["x"] > 0 else "done" for x in trials]


@pytest.mark.parametrize("result", [OSError("no GPU"), math.nan], ids=["raises", "nan"])
@pytest.mark.parametrize("is_first", [True, False])
async def test_a_broken_worker_burns_nothing(server, result, is_first):
    async def broken(params):
        if isinstance(result, Exception):
            raise result
        return result

    if not is_first:
        server.post("/add", params={"x": 0}, result=0)
    with pytest.raises(ObjectiveError, match="cost no budget"):
        await working(server, broken, outage=0.3, concurrency=2)
    await working(server, square)
    assert server.statuses == ["done"] * 30


async def test_pruned_trials_do_not_vouch_for_a_broken_worker(server):
    async def broken(params, trial):
        if trial.id % 2:
            trial.prune()
        raise OSError("the disk is full")

    server.post("/add", params={"x": 0}, result=0)
    with pytest.raises(ObjectiveError, match="cost no budget"):
        await working(server, broken, outage=0.3)
    assert "failed" not in server.statuses


async def test_a_search_whose_first_points_all_fail_gets_further_with_each_worker(server):
    async def loss(params, trial):
        return 0 if trial.id >= 15 else None

    with pytest.raises(ObjectiveError, match="No trial has worked, and 10 failed"):
        await working(server, loss)
    await working(server, loss)
    assert server.statuses == ["failed"] * 15 + ["done"] * 15


async def test_quick_failures_do_not_end_a_worker_whose_first_good_trial_is_slow(server):
    async def loss(params, trial):
        await asyncio.sleep(0.5 if trial.id == 0 else 0)
        return None if 0 < trial.id < 15 else 0

    assert await working(server, loss, concurrency=2) == {"done": 16, "failed": 14}


async def test_an_objective_that_takes_batches_gets_them(server):
    async def loss(params):
        return params["x"][:, None].sum(axis=1)

    await working(server, loss, batch=10)
    assert [x.value for x in server.history.trials] == [
        x.params["x"] for x in server.history.trials
    ]


@pytest.mark.parametrize("result", [(1, 2), {"a": 1, "b": 2}])
async def test_a_result_that_the_goal_does_not_fit_ends_a_worker_at_once(server, result):
    async def loss(params):
        return result

    with pytest.raises(ObjectiveError, match="and 1 failed"):
        await working(server, loss)
    assert server.statuses == ["running"]


@pytest.mark.parametrize("first", [0, 3], ids=["from the start", "later"])
@pytest.mark.parametrize("is_cached", [False, True])
async def test_an_outage_leaves_no_failure(server, first, is_cached):
    cache, refused = set(), []

    async def loss(params, trial):
        is_down = (trial.id >= first or refused) and len(refused) < (28 if is_cached else 8)
        if is_down and not (is_cached and trial.id in cache):
            refused.append(trial.id)
            raise ConnectionError("503")
        cache.add(trial.id)
        return 0

    await working(server, loss)
    assert server.statuses == ["done"] * 30


async def test_a_rate_limit_leaves_no_failure(server):
    calls = itertools.count()

    async def loss(params):
        if next(calls) % 7 > 3:
            raise ConnectionError("429 Too Many Requests")
        return 0

    await working(server, loss)
    assert server.statuses == ["done"] * 30


async def test_a_restart_of_the_server_loses_neither_reports_nor_results(server):
    calls = Counter()

    async def loss(params, trial):
        calls[trial.id] += 1
        if trial.id == 5:
            server.stop()
            asyncio.get_running_loop().call_later(0.3, server.start)
        trial.report(1, 1.0)
        trial.report(2, 2.0)
        return 0

    await working(server, loss)
    assert calls == dict.fromkeys(range(30), 1)
    assert [x.reports for x in server.history.trials] == [{1: 1, 2: 2}] * 30


async def test_a_result_outlasts_its_worker(server):
    async def loss(params):
        server.stop()
        return -7

    with pytest.raises(EvaluatorError, match="can't be reached"):
        await working(server, loss, outage=0.2)
    server.start()
    await working(server, square)
    assert server.history.trials[0].value == -7
    assert not list(server.log.parent.rglob("*.unsent"))


async def test_a_worker_is_refused_after_a_change_and_its_trial_in_flight_still_counts(server):
    async def loss(params, trial):
        if trial.id == 1:
            server.post("/change", tag="v2")
        await asyncio.sleep(0.3 if trial.id == 0 else 0)
        return 0

    with pytest.raises(UsageError, match="tag 'v1', and the run's has 'v2'"):
        await working(server, loss, concurrency=2)
    assert server.statuses == ["done", "done"]


async def test_a_log_of_format_1_takes_a_worker_once_that_is_adopted(serving, log):
    from tests.fixtures.write import SPACE, objective

    shutil.copy(Path(__file__).parents[1] / "fixtures" / "format-1.db", log)
    before = evolog.replay(log)
    server = serving(space=SPACE, seed=None, allow=False, trials=len(before.trials) + 3)
    with pytest.raises(UsageError, match=r"only by the tag .* --adopt"):
        await working(server, objective)
    server.post("/stop")
    await working(server, objective, adopts=True)
    assert (server.history.epoch, server.history.best.id) == (before.epoch, before.best.id)
    server.post("/resume")
    server.post("/adjust", concurrency=100)
    for trial in server.history.trials:
        server.post(f"/trials/{trial.id}/cancel")
    assert (await working(server, objective)).total() == 3


async def test_an_ordered_run_has_the_points_of_a_search_of_ones_own(serving):
    async def loss(params, trial):
        await asyncio.sleep(0.02 * (trial.id % 3 == 0))
        return params["x"] ** 2

    server = serving(trials=25, tag="v1", strategy=DE(population=5), ordered=True, concurrency=3)
    await working(server, loss, concurrency=2)
    given = {name: x for name, x in server.options.items() if name != "log"}
    own = evolog.minimize(loss, **given)
    assert [x.params for x in server.history.trials] == [x.params for x in own.trials]
    assert evolog.verify(server.log).ok


def test_an_ordered_run_hands_out_no_more_than_its_window(serving):
    server = serving(trials=9, ordered=2)
    assert [server.post("/ask").status_code for _ in range(3)] == [200, 200, 204]
    server.post("/trials/1/tell", result=0)
    assert server.post("/ask").status_code == 204
    server.post("/trials/0/tell", result=1)
    assert server.post("/ask").json()["id"] == 2
    assert server.history.stop_reason is None


async def test_a_worker_shows_the_run_to_an_objective_that_reviews_it(serving):
    class KeepsTheBest(evolog.Objective):
        def __call__(self, params, trial):
            (trial.folder / "model").touch()
            return params["x"]

        def review(self, history):
            for trial in history.trials:
                if trial.status == "done" and trial.id != history.best.id:
                    (trial.folder / "model").unlink(missing_ok=True)

    server = serving(trials=6, tag="v1")
    await working(server, KeepsTheBest(), evaluator=Threads())
    assert [*server.log.parent.rglob("model")] == [server.history.best.folder / "model"]
