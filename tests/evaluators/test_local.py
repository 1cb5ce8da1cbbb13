"""The evaluators that stay in the engine's process, and the choice of one when none is named."""

import asyncio
import contextvars
import functools
import os
import sys
import threading

import pytest

import evolog
from evolog import Float
from evolog.evaluators import Inline, Processes, Tasks, Threads
from evolog.evaluators.local import slots_for
from evolog.strategies import Random

SPACE = {"x": Float(0, 1)}
OPTIONS = {"trials": 4, "strategy": Random(), "seed": 0}


def awaited(function):
    @functools.wraps(function)
    async def wrapper(*arguments, **keywords):
        await asyncio.sleep(0)
        return function(*arguments, **keywords)

    return wrapper


@pytest.fixture(params=["inline", "threads", "tasks", "async on threads"])
def outcome_of(request, job):
    """One trial's outcome, in each way that a function can be run locally."""
    evaluator = {"inline": Inline, "tasks": Tasks}.get(request.param, Threads)()

    async def run(function, **settings):
        objective = function if request.param in ("inline", "threads") else awaited(function)
        async with evaluator.open(1) as workers:
            await workers.prepare(objective)
            return await workers.evaluate(job(objective, **settings))

    return run


async def test_an_objective_gets_the_trial_only_if_it_names_it(outcome_of):
    named = await outcome_of(lambda p, trial: {"id": trial.id, "seed": trial.seed}, trial=7)
    assert named.result == {"id": 7, "seed": 1007}
    assert named.duration >= 0
    assert (await outcome_of(lambda p, *, trial: trial.id, trial=7)).result == 7
    assert (await outcome_of(lambda p, scale=2: scale * p["x"], x=3)).result == 6
    assert (await outcome_of(lambda trial: trial["x"], x=3)).result == 3


@pytest.mark.parametrize("error", [ValueError, SystemExit, asyncio.CancelledError])
async def test_whatever_it_raises_fails_only_its_trial(outcome_of, error):
    def objective(params):
        raise error("on purpose")

    outcome = await outcome_of(objective)
    assert outcome.status == "failed"
    assert f"{error.__name__}: on purpose" in outcome.error
    assert 'raise error("on purpose")' in outcome.error


async def test_reports_arrive_on_the_loop_and_pruning_holds_even_if_it_is_caught(outcome_of):
    reports = []

    def report(trial, step, value):
        reports.append((trial, step, value, threading.current_thread()))
        return step == 1

    def objective(params, trial):
        try:
            for step in range(5):
                trial.report(step, step / 2)
        except Exception:
            return 0.0

    outcome = await outcome_of(objective, trial=7, report=report)
    assert (outcome.status, outcome.result) == ("pruned", None)
    assert reports == [(7, step, step / 2, threading.current_thread()) for step in (0, 1)]


@pytest.mark.parametrize(("step", "value"), [(0.5, 1.0), (1, "low")])
async def test_a_bad_report_fails_the_trial_and_says_why(outcome_of, step, value):
    outcome = await outcome_of(lambda params, trial: trial.report(step, value))
    assert f"a whole step and a number, not {step!r}, {value!r}" in outcome.error


async def test_a_trial_sees_the_callers_context(outcome_of):
    variable = contextvars.ContextVar("variable")
    variable.set(5)
    assert (await outcome_of(lambda params: variable.get())).result == 5


def test_tasks_and_threads_run_side_by_side():
    of_tasks, of_threads = asyncio.Barrier(4), threading.Barrier(4, timeout=60)

    async def meets(params):
        return await asyncio.wait_for(of_tasks.wait(), 60)

    for objective, evaluator in [(meets, None), (lambda params: of_threads.wait(), Threads())]:
        history = evolog.minimize(objective, SPACE, concurrency=4, evaluator=evaluator, **OPTIONS)
        assert sorted(trial.value for trial in history.trials) == [0, 1, 2, 3]


@pytest.mark.parametrize("evaluator", [Tasks(), Threads(), Processes()], ids=type)
async def test_auto_is_one_slot_for_each_core_that_may_be_used(evaluator, monkeypatch):
    async with evaluator.open("auto") as workers:
        assert 1 <= workers.slots == await slots_for("auto") <= os.cpu_count()
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")  # as inside a worker
    async with evaluator.open("auto") as workers:
        assert workers.slots == 1


async def test_a_cancelled_thread_is_not_waited_for_and_stops_at_its_next_report(evaluate, until):
    threads, go_on, after = [], threading.Event(), []

    def objective(params, trial):
        threads.append(threading.current_thread())
        go_on.wait(60)
        try:
            trial.report(1, 1.0)
        finally:
            after.append(sys.exception())

    task = asyncio.create_task(evaluate(Threads(), objective))
    await asyncio.to_thread(until, lambda: threads)
    task.cancel()
    await asyncio.wait([task])
    assert task.cancelled()
    assert threads[0].daemon
    assert after == []
    go_on.set()
    threads[0].join()
    assert "pruned" in str(after[0])


def place():
    """A plain objective that says where it ran. Being nested, it is sent by value."""

    def objective(params):
        thread = threading.current_thread()
        return {"pid": os.getpid(), "main": thread is threading.main_thread()}

    return objective


def places(history):
    return {(t.metrics["pid"] == os.getpid(), bool(t.metrics["main"])) for t in history.trials}


HERE, ON_A_THREAD, IN_A_WORKER = {(True, True)}, {(True, False)}, {(False, True)}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, HERE),
        ({"concurrency": 2}, IN_A_WORKER),
        ({"concurrency": 2, "evaluator": Inline()}, HERE),
        ({"evaluator": Threads()}, ON_A_THREAD),
    ],
)
async def test_where_a_plain_function_runs_in_a_blocking_call_inside_a_loop(options, expected):
    history = evolog.optimize(place(), SPACE, goal={"pid": "minimize"}, **OPTIONS, **options)
    assert places(history) == expected


@pytest.mark.parametrize(("evaluator", "expected"), [(None, ON_A_THREAD), (Inline(), HERE)])
async def test_where_a_plain_function_runs_under_open_run(evaluator, expected):
    async with evolog.open_run(None, SPACE, goal={"pid": "minimize"}, strategy=Random()) as run:
        assert places(await run.optimize(place(), trials=2, evaluator=evaluator)) == expected


async def test_every_kind_of_async_callable_runs_on_the_hosts_loop():
    loop = asyncio.get_running_loop()

    async def function(params, extra=None):
        return asyncio.get_running_loop() is loop

    class Callable:
        async def __call__(self, params):
            return await function(params)

    for objective in (function, functools.partial(function, extra=1), Callable()):
        async with evolog.open_run(None, SPACE, strategy=Random(), tag="v1") as run:
            history = await run.optimize(objective, trials=2, concurrency=2)
        assert [trial.value for trial in history.trials] == [1, 1]


def test_an_objectives_own_evaluator_is_the_default():
    class Placed(evolog.Objective):
        evaluator = Threads()
        __call__ = staticmethod(place())

    objective = Placed()
    search = functools.partial(evolog.optimize, objective, SPACE, goal={"pid": "minimize"})
    assert places(search(concurrency=2, **OPTIONS)) == ON_A_THREAD
    assert places(search(evaluator=Inline(), **OPTIONS)) == HERE


async def test_tasks_give_way_to_processes_when_the_objective_changes(no_child_left):
    began, gate = asyncio.Barrier(3), asyncio.Event()

    async def first(params):
        await began.wait()
        await gate.wait()
        return {"pid": os.getpid()}

    async with evolog.open_run(None, SPACE, goal={"pid": "minimize"}, strategy=Random()) as run:
        search = asyncio.create_task(run.optimize(first, trials=4, concurrency=2))
        await began.wait()
        await run.change_objective(place(), tag="v2")
        gate.set()
        trials = (await search).trials
    assert [trial.value == os.getpid() for trial in trials] == [True, True, False, False]
