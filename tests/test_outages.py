"""Failures that are not a point's fault: outages, retries and preemption."""

import asyncio
import itertools
import os
import signal
import time
from collections import Counter

import pytest

import evolog
from evolog import Float, Int, ObjectiveError, Retry, UsageError
from evolog.evaluators import Command, Inline, Processes, Tasks, Threads
from evolog.stop import Time
from evolog.strategies import DE, GA, Bayes, Grid, Random, Tracker
from evolog.testing.simulation import Simulation

SPACE = {"x": Float(-5, 5)}


def statuses(history):
    return Counter(trial.status for trial in history.trials)


def kinds(history):
    return Counter(event.kind for event in history.events)


def service(run, down, up):
    def objective(params):
        if down <= run.now < up:
            raise ConnectionError("429")
        return params["x"] ** 2

    return objective


@pytest.mark.parametrize("in_flight", [1, 8])
@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize("strategy", [DE(), GA(), Tracker(), Grid(levels=500), Bayes()], ids=type)
def test_trials_that_an_outage_hit_run_again_and_the_log_verifies(
    strategy, in_flight, ordered, log
):
    trials = 25 if strategy == Bayes() else 200
    run = Simulation(strategy, SPACE, strict=True)
    history = run.search(service(run, 10 / in_flight, 99), trials, in_flight, ordered=ordered)
    assert statuses(history) == {"done": trials}
    assert kinds(history)["requeued"] >= 3
    evolog.engine.storage.writer.create(log, history.events)
    assert evolog.verify(log).ok
    first_failure = next(e for e in history.events if e.kind == "told" and e.error)
    assert statuses(evolog.replay(log, first_failure.seq))["failed"] == 1


@pytest.mark.parametrize("evaluator", [Inline(), Threads(), Tasks(), Processes(), None], ids=type)
def test_a_service_that_is_down_for_a_while_costs_no_trial(evaluator, tmp_path, caplog):
    flag = tmp_path / "down"

    def objective(params, trial):
        if trial.id == 10 and not flag.exists():
            flag.write_text(str(time.time() + 0.5))
        if flag.exists() and time.time() < float(flag.read_text() or "inf"):
            raise ConnectionError("429")
        return params["x"]

    if evaluator is None:
        script = f"""[ $EVOLOG_TRIAL = 10 ] && [ ! -e {flag} ] && touch {flag}
            [ -e {flag} ] && [ $(wc -c < {flag}) -lt 8 ] && echo >> {flag} && exit 1; echo 1"""
        objective = Command(["sh", "-c", script])
    concurrency = 1 if isinstance(evaluator, Inline | None) else 2
    history = evolog.minimize(
        objective, SPACE, trials=30, strategy=Random(), evaluator=evaluator, concurrency=concurrency
    )
    assert statuses(history) == {"done": 30}
    assert "Waiting up to 600 s" in caplog.text


def test_one_that_never_comes_back_ends_the_search_and_keeps_the_budget(log):
    def objective(params, trial):
        if next(calls) >= 20 and is_down:
            raise ConnectionError("503")
        return params["x"]

    calls, is_down = itertools.count(), True
    options = {"trials": 100, "log": log, "strategy": Random(), "tag": "v1", "outage": 0.3}
    for _ in range(2):
        with pytest.raises(
            ObjectiveError, match=r"(?s)outage=0.3 s.*ConnectionError: 503"
        ) as raised:
            evolog.minimize(objective, SPACE, **options)
        assert statuses(raised.value.history) == {"done": 20, "running": 3}
        assert evolog.replay(log).stop_reason == "outage"
    is_down = False
    assert statuses(evolog.minimize(objective, SPACE, **options)) == {"done": 100}


def test_a_stop_rule_ends_the_wait():
    run = Simulation(Random(), SPACE, strict=True)
    history = run.search(service(run, 10, 10**9), 99, stop=Time(50))
    assert (history.stop_reason, run.now < 70) == ("time", True)


@pytest.mark.parametrize("in_flight", [1, 8])
def test_a_space_that_half_fails_is_no_outage_and_changes_no_point(in_flight):
    def search(strict):
        run = Simulation(DE(), SPACE, strict=strict)
        return run.search(lambda p: p["x"] if p["x"] > 0 else 1 / 0, 300, in_flight, ordered=True)

    history = search(strict=True)
    assert (kinds(history)["requeued"], kinds(history)["checked"] < 10) == (0, True)
    assert [t.params for t in history.trials] == [t.params for t in search(strict=False).trials]


def test_a_start_point_that_failed_for_the_strategy_gets_one_more_try(log):
    def objective(params):
        calls.append(params["n"])
        if params["n"] == 3 or calls == [0]:
            raise ConnectionError("503")
        return params["n"]

    calls, options = [], {"log": log, "strategy": Grid(), "tag": "v1"}
    assert evolog.minimize(objective, {"n": Int(0, 11)}, **options).best.value == 1
    for _ in range(2):
        history = evolog.minimize(
            objective, {"n": Int(0, 11)}, start_from=[{"n": 0}, {"n": 3}], **options
        )
    assert (history.best.value, calls[12:]) == (0, [0, 3])


@pytest.mark.parametrize("evaluator", [Inline(), Tasks(retries=5), Processes(retries=5)], ids=type)
def test_a_retry_runs_the_same_trial_again_and_changes_no_point(evaluator, tmp_path, log):
    def objective(params, trial):
        if trial.id % 3 == 0 and not (mark := tmp_path / str(trial.id)).exists():
            mark.touch()
            raise Retry(after="0.01")
        return params["x"]

    options = {"trials": 12, "seed": 0, "strategy": DE(population=4)}
    history = evolog.minimize(objective, SPACE, evaluator=evaluator, log=log, **options)
    smooth = evolog.minimize(lambda p: p["x"], SPACE, **options)
    assert [t.value for t in history.trials] == [t.value for t in smooth.trials]
    assert kinds(history)["requeued"] == 4
    assert evolog.verify(log).ok


def test_a_retry_waits_as_long_as_it_asks_and_holds_its_slot_and_not_for_ever():
    def objective(params):
        times.append(run.now)
        raise Retry(after=100)

    run, times = Simulation(Random(), SPACE, strict=True), []
    with pytest.raises(ObjectiveError, match="still asks for a retry after outage=250 s"):
        run.search(objective, 50, outage=250)
    assert [100 <= b - a < 120 for a, b in itertools.pairwise(times)] == [True] * 3
    assert statuses(run.history) == {"running": 1}
    with pytest.raises(UsageError, match="after='soon'"):
        Retry(after="soon")


@pytest.mark.parametrize("ending", ["exit 75", "kill -TERM $$", "kill -TERM $PPID; sleep 99"])
def test_a_program_that_asks_for_it_or_is_preempted_runs_again(tmp_path, ending):
    script = f"if [ ! -e {tmp_path}/once ]; then touch {tmp_path}/once; {ending}; fi; echo 1"
    history = evolog.minimize(Command(["sh", "-c", script]), SPACE, trials=1)
    assert statuses(history) == {"done": 1}


def test_a_worker_that_is_preempted_fails_no_trial(tmp_path):
    def objective(params):
        if not (tmp_path / "once").exists():
            (tmp_path / "once").touch()
            os.kill(os.getpid(), signal.SIGTERM)
        return 1

    assert statuses(evolog.minimize(objective, SPACE, trials=1, evaluator=Processes())) == {
        "done": 1
    }


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
@pytest.mark.parametrize("holds", ["None", "threading.Lock()"])
def test_a_healthy_trial_finishes_however_often_it_is_preempted(script, log, until, number, holds):
    source = f"""
        import pathlib, sys, threading, time, evolog
        held = {holds}
        def objective(params):
            pathlib.Path("life" + sys.argv[1]).touch()
            time.sleep(0 if sys.argv[1] == "5" else 600)
            return float(held is None)
        evolog.minimize(objective, {{"x": evolog.Float(0, 1)}}, trials=1, log="run.db", tag="v1",
                        strategy=evolog.strategies.Random())
    """
    for life in range(5):
        process = script(source, life)
        until((log.parent / f"life{life}").exists)
        process.send_signal(number)
        process.wait()
    assert script(source, 5).wait() == 0
    assert statuses(evolog.replay(log)) == {"done": 1}


def test_tasks_time_out_retry_and_keep_to_a_rate():
    async def objective(params, trial):
        starts.append((trial.id, time.perf_counter()))
        if trial.id == 1:
            await asyncio.Future()
        if trial.id == 3 or (trial.id == 2 and [id for id, _ in starts].count(2) < 3):
            raise ConnectionError
        return 1

    starts, tasks = [], Tasks(timeout=0.2, retries=2, rate=50)
    history = evolog.minimize(
        objective, SPACE, trials=6, concurrency=6, evaluator=tasks, strategy=Random()
    )
    assert [t.status for t in history.trials] == [
        "done",
        "timed_out",
        "done",
        "failed",
        "done",
        "done",
    ]
    assert Counter(id for id, _ in starts) == {0: 1, 1: 1, 2: 3, 3: 3, 4: 1, 5: 1}
    assert starts[-1][1] - starts[0][1] >= 8 / 50


@pytest.mark.parametrize("setting", [{"rate": 0}, {"timeout": "1"}, {"retries": -1}])
def test_a_bad_limit_is_refused(setting):
    with pytest.raises(UsageError, match=next(iter(setting))):
        Tasks(**setting)
