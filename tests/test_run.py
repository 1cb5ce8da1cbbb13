"""A run inside an async application."""

import asyncio
import logging
import signal
import threading
import weakref
from contextlib import asynccontextmanager, suppress
from functools import partial

import pytest

import evolog
from evolog import Float, Int, UsageError
from evolog.engine.evaluator import Evaluator, Workers
from evolog.engine.outcome import Outcome
from evolog.strategies import DE, Random

SPACE = {"x": Float(-5, 5)}


async def square(params):
    await asyncio.sleep(0)
    return params["x"] ** 2


async def test_what_a_method_returns_is_committed(log):
    async with evolog.open_run(log, SPACE) as run:
        trial = await run.ask()
        assert evolog.replay(log).trials[0] == trial
        await run.tell(trial.id, 0.31)
        assert evolog.replay(log).best.value == 0.31
        await run.add({"x": 1}, 0.2)
        assert evolog.replay(log).best.params == {"x": 1.0}
        await run.change_objective(tag="v2")
        assert evolog.replay(log).epoch == 1


async def test_an_outside_ask_outlives_restarts_and_no_evaluator_runs_it(log):
    async with evolog.open_run(log, SPACE, strategy=Random()) as run:
        outside = await run.ask()
    for trials in (3, 6):
        history = evolog.minimize(square, SPACE, trials=trials, log=log, ordered=True)
        assert history.trials[0] == outside
    async with evolog.open_run(log) as run:
        await run.tell(outside.id, -1.0)
    assert run.history.best.id == outside.id


async def test_an_ask_that_is_given_up_frees_its_point():
    async with evolog.open_run(None, {"n": Int(1, 2)}, strategy=Random()) as run:
        first, _ = await run.ask(), await run.ask()
        with pytest.raises(UsageError, match="no point to offer"):
            await run.ask()
        assert (await run.retract(first.id, "sample lost")).status == "abandoned"
        assert (await run.ask()).params == first.params
        with pytest.raises(UsageError, match="already ended"):
            await run.tell(first.id, 1.0)


async def test_asks_at_the_same_time_get_different_trials(log):
    async with evolog.open_run(log, SPACE, strategy=DE()) as run:
        search = asyncio.create_task(run.optimize(square, trials=300, concurrency=8))
        trials = await asyncio.gather(*(run.ask() for _ in range(30)))
        await asyncio.gather(*(run.tell(trial.id, 1.0) for trial in trials), search)
    assert len({trial.params["x"] for trial in trials}) == 30
    assert evolog.verify(log).ok


@pytest.mark.parametrize(
    ("slip", "cause"),
    [
        (lambda run: run.tell(5, 1.0), "no trial 5"),
        (lambda run: run.tell(-1, 1.0), "no trial -1"),
        (lambda run: run.tell(0, "0.3"), "Return a number"),
        (lambda run: run.tell(0, {"a": 1, "b": 2}), "no number for 'value'"),
        (lambda run: run.add({"x": 9}, 1.0), "9 is not a value of 'x'"),
        (lambda run: run.add({"y": 0}, 1.0), "'y' is not a parameter"),
        (lambda run: run.add({}, 1.0), "needs a value for 'x'"),
        (lambda run: run.retract(1), "no trial 1"),
        (lambda run: run.change_objective(tag=2), "must be text"),
    ],
)
async def test_a_slip_is_refused_and_the_ask_stays_open(slip, cause):
    async with evolog.open_run(None, SPACE, strategy=Random()) as run:
        await run.ask()
        before = run.history.seq
        with pytest.raises(UsageError, match=cause):
            await slip(run)
        assert run.history.seq == before
        assert (await run.tell(0, error="spilled")).status == "failed"


async def test_events_come_from_any_position_until_the_run_closes(log):
    async def collect(after):
        return [event async for event in run.events(after)]

    async with evolog.open_run(log, SPACE, strategy=DE()) as run:
        idle = run.events()
        await anext(idle)  # a reader that stops reading holds up nothing
        readers = [asyncio.create_task(collect(after)) for after in (0, 50)]
        await run.optimize(square, trials=200, concurrency=8)
    logged = evolog.replay(log).events
    assert [event.seq for event in logged] == list(range(1, len(logged) + 1))
    assert await asyncio.gather(*readers) == [logged, logged[50:]]


async def test_no_event_is_shown_and_no_trial_runs_before_its_commit(log):
    async def objective(params, trial):
        return float(len(evolog.replay(log).trials) > trial.id)

    async with evolog.open_run(log, SPACE, strategy=Random()) as run:
        search = asyncio.create_task(run.optimize(objective, trials=20, concurrency=4))
        async for event in run.events():
            assert evolog.replay(log).seq >= event.seq
            if event.kind == "stopped":
                break
        assert [trial.value for trial in (await search).trials] == [1.0] * 20


async def test_a_history_does_not_change_as_the_run_goes_on():
    async with evolog.open_run(None, SPACE, strategy=Random()) as run:
        trial = await run.ask()
        early = run.history
        await run.tell(trial.id, 1.0)
        await run.ask()
    assert (list(early.trials), early.best) == ([trial], None)


@pytest.mark.parametrize("steps", [0, 1, 2, 5, 40])
async def test_a_cancelled_search_resumes_exactly(log, steps):
    options = {"strategy": DE(population=5), "seed": 0}
    async with evolog.open_run(log, SPACE, **options) as run:
        search = asyncio.create_task(run.optimize(square, trials=60, concurrency=3, ordered=True))
        for _ in range(steps):
            await asyncio.sleep(0.001)
        search.cancel()
        await asyncio.wait([search])
        resumed = await run.optimize(square, trials=60, concurrency=3, ordered=True)
    whole = evolog.minimize(square, SPACE, trials=60, concurrency=3, ordered=True, **options)
    assert [(t.params, t.value) for t in resumed.trials] == [
        (t.params, t.value) for t in whole.trials
    ]


@pytest.mark.parametrize("divisor", [0, 1], ids=["raises", "returns"])
async def test_an_objective_that_catches_its_cancellation_gives_no_result(divisor):
    began = asyncio.Event()

    async def stubborn(params):
        began.set()
        with suppress(asyncio.CancelledError):
            await asyncio.Future()
        return 1 / divisor

    async with evolog.open_run(None, SPACE, strategy=Random()) as run:
        search = asyncio.create_task(run.optimize(stubborn))
        await began.wait()
    assert search.cancelled()
    assert [trial.status for trial in run.history.trials] == ["running"]


def test_a_task_group_that_fails_is_one_failed_trial():
    async def part(id):
        return 1 / (id % 2)

    async def objective(params, trial):
        async with asyncio.TaskGroup() as group:
            task = group.create_task(part(trial.id))
        return task.result()

    history = evolog.minimize(objective, SPACE, trials=4, strategy=Random())
    assert [trial.status for trial in history.trials] == ["failed", "done"] * 2


async def test_a_replaced_objective_is_let_go():
    objectives = [partial(square) for _ in range(4)]
    first = weakref.ref(objectives[0])
    async with evolog.open_run(None, SPACE, strategy=Random(), tag="v1") as run:
        search = asyncio.create_task(run.optimize(square))
        while objectives:
            await run.change_objective(objectives.pop(0))
            await anext(run.events(after=run.history.seq + 6))
        async with asyncio.timeout(20):
            while first():  # a thread that has answered may take a moment to end
                await asyncio.sleep(0.01)
        assert not search.done()


async def test_it_leaves_its_host_as_it_was(log):
    def host():
        handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
        loggers = [logging.getLogger(), logging.getLogger("evolog")]
        return handlers, [(logger.level, list(logger.handlers)) for logger in loggers]

    before, tasks = host(), asyncio.all_tasks()
    async with evolog.open_run(log, SPACE, strategy=DE()) as run:
        history = await run.optimize(lambda _: host() == before, trials=3)
    assert (history.best.value, host(), asyncio.all_tasks()) == (1.0, before, tasks)


async def test_a_plain_function_does_not_hold_up_the_loop():
    loop, answered = asyncio.get_running_loop(), threading.Event()

    def objective(params):
        loop.call_soon_threadsafe(answered.set)
        return answered.wait(60)

    async with evolog.open_run(None, SPACE) as run:
        assert (await run.optimize(objective, trials=1)).best.value == 1


async def test_the_blocking_call_works_inside_a_loop_and_evaluates_in_place():
    history = evolog.minimize(lambda _: threading.get_ident(), SPACE, trials=2)
    assert history.best.value == threading.get_ident()
    assert len(evolog.minimize(square, SPACE, trials=4, concurrency=2).trials) == 4


async def test_misuse_of_a_run_is_named():
    async with evolog.open_run(None, SPACE, strategy=Random()) as run:
        search = asyncio.create_task(run.optimize(lambda _: asyncio.sleep(0.01, 1.0)))
        await asyncio.sleep(0)
        with pytest.raises(UsageError, match="optimizing already"):
            await run.optimize(square)
    assert search.cancelled()
    with pytest.raises(UsageError, match="closed"):
        await run.ask()


def test_an_evaluator_of_the_users_own():
    class Doubling(Evaluator, Workers):
        @asynccontextmanager
        async def open(self, concurrency):
            self.slots = concurrency
            yield self

        async def evaluate(self, job):
            return Outcome.of(2 * job.objective(job.params))

    history = evolog.minimize(lambda _: 4, SPACE, trials=3, evaluator=Doubling(), concurrency=2)
    assert [trial.value for trial in history.trials] == [8, 8, 8]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"n_trials": 5}, "no keyword 'n_trials'"),
        ({"trials": -1}, "trials=-1"),
        ({"trials": 2.5}, "trials=2.5"),
        ({"concurrency": 0}, "concurrency=0"),
        ({"concurrency": "auto", "ordered": True}, "window as a number"),
        ({"start_from": 5}, "must be a list"),
        ({"seed": "a"}, "seed='a'"),
        ({"goal": "min"}, "goal='min'"),
        ({"strategy": DE}, "must be an instance"),
        ({"strategy": "de"}, "must be an instance"),
        ({"evaluator": "processes"}, "must be an instance"),
        ({"stop": 60}, "must be a rule"),
        ({"watch": 1}, "watch=1"),
        ({"constraints": {"m": 4.0}}, r"Give \(low, high\)"),
        ({"start_from": [{"x": 7}]}, "7 is not a value"),
    ],
)
def test_a_bad_keyword_is_refused_before_a_log_is_made(log, options, cause):
    with pytest.raises(UsageError, match=cause):
        evolog.optimize(square, SPACE, log=log, **{"trials": 1, **options})
    assert not log.exists()


@pytest.mark.parametrize("concurrency", [1, 2])
def test_methods_that_happen_to_share_a_hooks_name_are_left_alone(concurrency):
    class Model:
        evaluator = identity = "theirs"

        def __call__(self, params):
            return params["x"]

        def review(self):
            raise AssertionError

        warm_up = check_space = review

    history = evolog.minimize(Model(), SPACE, trials=3, concurrency=concurrency)
    assert [trial.status for trial in history.trials] == ["done"] * 3


async def test_an_ask_that_is_cancelled_or_outlives_the_run_leaves_no_trial():
    async with evolog.open_run(None, SPACE) as run:
        cancelled = asyncio.create_task(run.ask())
        await asyncio.sleep(0)
        cancelled.cancel()
        assert (await run.ask()).id == 0
        late = asyncio.create_task(run.ask())
    with pytest.raises(UsageError, match="closed"):
        await late
    assert len(run.history.trials) == 1
