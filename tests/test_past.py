"""Replay, verify and fork."""

import asyncio
import pickle
import random
import sqlite3
from contextlib import closing

import pytest

import evolog
from evolog import Choice, Float, UsageError
from evolog.api.past import Follower
from evolog.inspect import population
from evolog.strategies import DE, GA, Random

SPACE = {"x": Float(-5, 5), "c": Choice(["a", "b"])}


def square(params):
    return params["x"] ** 2


def points(history):
    return [trial.params for trial in history.trials]


@pytest.fixture
def whole(log):
    return evolog.minimize(square, SPACE, trials=40, log=log, seed=0, strategy=DE(population=6))


def test_replay_shows_the_run_as_it_stood(log, whole):
    assert evolog.replay(log).trials == whole.trials
    told = [event for event in whole.events if event.kind == "told"]
    for count, event in enumerate(told, 1):
        past = evolog.replay(log, upto=event.seq)
        assert past.trials == whole.trials[:count]
        assert past.best.value == min(trial.value for trial in past.trials)
        assert past.stop_reason is None
    before = evolog.replay(log, upto=told[3].seq - 1).trials[3]
    assert (before.status, before.value) == ("running", None)
    assert (evolog.replay(log, upto=1).best, len(evolog.replay(log, upto=1).trials)) == (None, 0)


def test_the_population_can_be_had_at_any_point(whole):
    early = evolog.minimize(square, SPACE, trials=20, seed=0, strategy=DE(population=6))
    then = whole.at(whole.run_state.told(19).seq)
    assert [t.id for t in population(then)] == [t.id for t in population(early)]
    assert [t.id for t in population(then)] != [t.id for t in population(whole)]


def test_a_follower_reads_on_and_notices_when_the_file_is_replaced(log, whole):
    follower = Follower(log)
    assert follower.poll().events == whole.events
    assert evolog.minimize(square, SPACE, trials=45, log=log).events == follower.poll().events
    log.unlink()
    evolog.minimize(square, SPACE, trials=99, log=log, strategy=Random())
    with pytest.raises(evolog.LogError, match="another run"):
        follower.poll()


def test_a_history_pickles(whole):
    copy = pickle.loads(pickle.dumps(whole))
    assert (copy.trials, copy.best) == (whole.trials, whole.best)


def test_reading_imports_no_strategy(log, whole, start):
    code = "import sys, evolog; print(evolog.replay('run.db').best.id, *sys.modules)"
    best, *modules = start("-c", code).communicate()[0].split()
    assert int(best) == whole.best.id
    assert not [name for name in modules if name.startswith("evolog.strategies.de")]


@pytest.mark.parametrize("strategy", [DE(population=6), GA(population=6)], ids=type)
def test_a_parallel_run_verifies_whatever_order_results_came_in(log, strategy):
    async def objective(params):
        await asyncio.sleep(random.random() / 500)
        return square(params)

    for trials in (50, 120):
        evolog.minimize(objective, SPACE, trials=trials, log=log, concurrency=7, strategy=strategy)
    report = evolog.verify(log)
    assert (report.ok, report.checked, report.changes) == (True, 120, [])


def tamper(log, seq, field, value):
    with closing(sqlite3.connect(log)) as db, db:
        db.execute("DROP TRIGGER no_update")
        db.execute(
            "UPDATE events SET body = json_set(body, ?, ?) WHERE seq = ?", (field, value, seq)
        )


def test_verify_reports_the_first_point_that_differs(log, whole):
    seq = whole.run_state.asked(17).seq
    tamper(log, seq, "$.point.x", 0.125)
    report = evolog.verify(log)
    assert (report.ok, report.checked, report.difference.seq) == (False, 17, seq)
    assert f"Event {seq} (trial 17)" in str(report)
    assert len(evolog.minimize(square, SPACE, trials=45, log=log).trials) == 45


def test_verify_notices_a_changed_result_by_what_follows_from_it(log, whole):
    tamper(log, whole.run_state.told(10).seq, "$.result", -100.0)
    assert evolog.verify(log).difference.trial > 10


def test_verify_reports_other_versions(log, whole):
    tamper(log, 1, "$.environment.numpy", "1.0")
    report = evolog.verify(log)
    assert report.ok
    assert "The run used numpy 1.0" in str(report)


def test_a_fork_left_unchanged_goes_on_as_the_original_did(log, whole, tmp_path):
    for upto in (3, 4, 5, 30, 31, whole.seq):
        evolog.fork(log, new := tmp_path / f"{upto}.db", upto=upto)
        assert evolog.replay(new).events[:upto] == whole.events[:upto]
        assert points(evolog.minimize(square, SPACE, trials=40, log=new)) == points(whole)


@pytest.mark.parametrize("change", [{"seed": 5}, {"strategy": Random()}, {"tag": "v2"}], ids=str)
def test_a_fork_can_go_another_way(log, whole, tmp_path, change):
    evolog.fork(log, new := tmp_path / "new.db", upto=whole.run_state.told(19).seq)
    forked = evolog.minimize(square, SPACE, trials=40, log=new, **change)
    assert points(forked)[:20] == points(whole)[:20]
    assert points(forked)[20] != points(whole)[20]
    assert evolog.verify(new).ok
    assert evolog.replay(log).events == whole.events


async def test_a_live_run_can_be_forked(log, tmp_path):
    async with evolog.open_run(log, SPACE, strategy=DE()) as run:
        await run.optimize(square, trials=10)
        evolog.fork(log, tmp_path / "new.db")
        assert evolog.replay(tmp_path / "new.db").trials == run.history.trials


def test_a_fork_overwrites_nothing(log, whole):
    with pytest.raises(UsageError, match="there already"):
        evolog.fork(log, log, upto=5)
    assert evolog.replay(log).events == whole.events


def test_verify_names_a_strategy_that_has_been_revised(log, whole):
    tamper(log, whole.strategy.seq, "$.revision", 0)
    report = evolog.verify(log)
    assert (report.ok, "used revision 0 of the strategy" in str(report)) == (False, True)


@pytest.mark.parametrize("trials", [0, 1, 17, 40, 99])
def test_a_fork_by_trials_has_so_many_and_goes_on_as_the_original_did(whole, log, trials):
    evolog.fork(log, copy := log.with_stem("copy"), trials=trials)
    assert evolog.replay(copy).trials == whole.trials[:trials]
    assert points(evolog.minimize(square, SPACE, trials=40, log=copy)) == points(whole)


def test_a_fork_by_trials_ends_before_a_change_that_came_after_them(whole, log):
    evolog.minimize(lambda params: params["x"], SPACE, trials=45, log=log, tag="v2")
    evolog.fork(log, copy := log.with_stem("copy"), trials=40)
    assert evolog.replay(copy).best == whole.best
    with pytest.raises(UsageError, match="not both"):
        evolog.fork(log, log.with_stem("other"), upto=5, trials=2)
