"""Failures that are not a point's fault: outages, retries and preemption."""

import asyncio
import functools
import itertools
import os
import signal
import time
from collections import Counter

import pytest

import evolog
from evolog import Float, Int, ObjectiveError, Retry, UsageError
from evolog.engine.decide.commands import Change
from evolog.engine.storage import writer
from evolog.evaluators import Command, Inline, Processes, Tasks, Threads
from evolog.space import Space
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
    writer.create(log, history.events)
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


@pytest.mark.parametrize("seed", range(3))
def test_a_slow_decision_during_an_outage_verifies(log, seed):
    def objective(params):
        if next(calls) == 14:
            back.append(time.monotonic() + 0.1)
        if time.monotonic() < back[-1]:
            raise ConnectionError
        return params["x"] ** 2

    calls, back = itertools.count(), [0]
    options = {"concurrency": 3, "evaluator": Threads(), "strategy": Bayes(), "seed": seed}
    evolog.minimize(objective, SPACE, trials=24, log=log, **options)
    assert evolog.verify(log).ok


@pytest.mark.parametrize("in_flight", [1, 3, 8])
@pytest.mark.parametrize("strategy", [DE(), GA(), Tracker(), Random()], ids=type)
def test_an_outage_changes_no_point_of_an_ordered_run(strategy, in_flight):
    def search(down, up):
        run = Simulation(strategy, SPACE, strict=True)
        loss = service(run, down, up)
        history = run.search(lambda p: loss(p) / (p["x"] < 4), 150, in_flight, ordered=True)
        return [(t.params, t.status) for t in history.trials]

    unbroken = search(0, 0)
    assert all(search(down, down + 99) == unbroken for down in (17, 23, 31))


@pytest.mark.parametrize("in_flight", [1, 4])
def test_a_rate_limit_slows_the_search_and_fails_no_trial(in_flight):
    def objective(params):
        if run.now < successes[-1] + 30:
            raise ConnectionError("429")
        successes.append(run.now)
        return params["x"]

    run, successes = Simulation(Random(), SPACE, strict=True), [-30]
    assert statuses(run.search(objective, 60, in_flight, outage=300)) == {"done": 60}
    assert len(successes) < 90, "probes took the calls that were let through"


def test_an_outage_that_keeps_coming_back_for_a_moment_is_announced_once(caplog):
    def objective(params):
        if next(calls) % 5:
            raise ConnectionError("429")
        return params["x"]

    calls = itertools.count()
    history = evolog.minimize(objective, SPACE, trials=6, strategy=Random(), outage=5)
    assert (statuses(history), len(caplog.records)) == ({"done": 6}, 2)


def test_probes_that_work_are_no_progress_and_do_not_put_off_the_end():
    def objective(params, trial):
        if trial.id >= 5 or (run.state.trials() > 5 and next(probes) % 2 == 0):
            raise ConnectionError("429")
        return params["x"]

    run, probes = Simulation(Random(), SPACE, strict=True), itertools.count()
    with pytest.raises(ObjectiveError, match="outage=100 s"):
        run.search(objective, 60, outage=100)
    assert statuses(run.history) == {"done": 5, "running": 3}


@pytest.mark.parametrize("in_flight", [1, 8])
def test_points_that_fail_as_an_outage_did_still_fail_and_cost_little(in_flight):
    def objective(params):
        calls.append(params)
        if 15 <= run.now < 99 or params["x"] < 0:
            raise RuntimeError("exit status 1")
        return params["x"]

    run, calls = Simulation(Random(), SPACE, strict=True), []
    history = run.search(objective, 300, in_flight)
    assert all((t.status == "failed") == (t.params["x"] < 0) for t in history.trials)
    assert len(calls) < 380


@pytest.mark.parametrize("in_flight", [1, 8])
@pytest.mark.parametrize(
    ("error", "seconds", "trials"),
    [(ConnectionError, 300, 500), (ConnectionError, 300, 50), (RuntimeError, 120, 500)],
)
def test_an_outage_is_found_behind_a_cache(error, seconds, trials, in_flight, log):
    @functools.cache
    def call(x):
        times.append(run.now)
        if len(times) > 20 and run.now < times[20] + seconds / in_flight:
            raise error
        return x**2

    run, times = Simulation(DE(), SPACE, strict=True), []
    history = run.search(lambda p: call(p["x"]), trials, in_flight)
    assert statuses(history) == {"done": trials}
    writer.create(log, history.events)
    assert evolog.verify(log).ok


@pytest.mark.parametrize("error", [ValueError, ConnectionError])
def test_a_space_that_mostly_fails_is_not_waited_for(error, caplog):
    def objective(params, trial):
        if trial.id % 40 > 0 and trial.id != 6:
            raise error
        return 1

    history = Simulation(Random(), SPACE, strict=True).search(objective, 400)
    assert (statuses(history), caplog.text) == ({"done": 11, "failed": 389}, "")
    assert kinds(history)["checked"] < 30


def test_a_grid_that_runs_into_failures_waits_once_and_briefly(caplog):
    run = Simulation(Grid(), {"n": Int(0, 199)}, strict=True)
    history = run.search(lambda p: 1 / (p["n"] % 100 < 20), 200)
    assert statuses(history) == {"done": 40, "failed": 160}
    assert [record.args[-1] for record in caplog.records] == [2]


CHANGES = [Change(), Change(tag="v2"), Change(space=Space({"x": Float(6, 7)}))]


@pytest.mark.parametrize("change", CHANGES, ids=["epoch", "tag", "space"])
@pytest.mark.parametrize("seconds", [8, 300])
def test_an_outage_at_the_start_of_a_new_problem_costs_no_trial(change, seconds):
    run = Simulation(DE(), SPACE, strict=True, tag="v1")
    run.search(service(run, 0, 0), 20)
    run.send(change)
    assert statuses(run.search(service(run, 0, run.now + seconds), 60)) == {"done": 60}


@pytest.mark.parametrize("change", CHANGES, ids=["epoch", "tag", "space"])
def test_an_outage_outlasts_a_change_of_the_problem(change):
    def objective(params):
        if run.now > 60 and changes:
            run._core.submit(changes.pop())
        return service(run, 20, 200)(params)

    run, changes = Simulation(DE(), SPACE, strict=True, tag="v1"), [change]
    assert statuses(run.search(objective, 60)) == {"done": 57, "abandoned": 3}


@pytest.mark.parametrize(
    ("error", "message", "ending", "seconds"),
    [(ConnectionError, "outage=500 s", "running", 500), (KeyError, "No trial has", "failed", 0)],
)
def test_a_new_epoch_that_never_works_is_waited_for_only_if_a_service_fails(
    error, message, ending, seconds
):
    def objective(params):
        raise error

    run = Simulation(DE(), SPACE, strict=True, tag="v1")
    run.search(service(run, 0, 0), 20)
    run.send(Change(tag="v2"))
    began = run.now
    with pytest.raises(ObjectiveError, match=message):
        run.search(objective, 60, outage=500)
    assert statuses(run.history) == {"done": 20, ending: 10}
    assert seconds < run.now - began < seconds + 60


def test_a_retry_that_is_further_off_than_outage_ends_the_search_at_once():
    def objective(params):
        raise Retry(after=400)

    run = Simulation(Random(), SPACE, strict=True)
    with pytest.raises(ObjectiveError, match=r"retry in 400 s, .* longer than outage=50 s"):
        run.search(objective, 9, outage=50)
    assert (statuses(run.history), run.now < 10) == ({"running": 1}, True)


def test_a_crash_just_after_a_failed_probe_fails_no_trial():
    run = Simulation(Random(), SPACE, strict=True)
    events = run.search(service(run, 10, 99), 30).events
    probe = next(event for event in events if event.kind == "checked")
    for seq in range(probe.seq, probe.seq + 4):
        resumed = Simulation(Random(), SPACE, strict=True, events=events[:seq])
        assert statuses(resumed.search(service(resumed, 0, 0), 30)) == {"done": 30}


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
    with pytest.raises(ObjectiveError, match="longer than outage=250 s"):
        run.search(objective, 50, outage=250)
    assert [100 <= b - a < 120 for a, b in itertools.pairwise(times)] == [True] * 2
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
