"""Keeping an eye on a search: `on_trial`, progress and `show`."""

import asyncio
import re
import time

import pytest

import evolog
from evolog import Float, UsageError
from evolog.api import pace
from evolog.cli import text
from evolog.strategies import Random

SPACE = {"x": Float(0, 1)}


def search(log, objective=lambda params: params["x"], **options):
    return evolog.minimize(objective, SPACE, log=log, strategy=Random(), tag="v1", **options)


def test_hooks_get_each_trial_once_it_is_on_the_disk(log):
    plain, awaited = [], []

    def from_disk(trial):
        plain.append(evolog.replay(log).trials[trial.id])

    async def as_given(trial):
        await asyncio.sleep(0.001)
        awaited.append(trial)

    search(log, trials=3)
    history = search(log, lambda p: 1 / (p["x"] < 0.8), trials=9, on_trial=[from_disk, as_given])
    assert plain == awaited == history.trials[3:]
    with pytest.raises(UsageError, match="a function that takes a Trial"):
        search(log, on_trial="print")


@pytest.mark.parametrize(("concurrency", "at"), [(1, 4), (3, 4), (1, 19)])
def test_a_hook_that_raises_stops_the_search_with_nothing_lost(log, concurrency, at):
    calls = []

    async def objective(params, trial):
        calls.append(trial.id)
        await asyncio.sleep(0.3 if trial.id == 2 else 0)
        return params["x"]

    def hook(trial):
        if trial.id == at:
            raise KeyError("the tracker is down")

    with pytest.raises(KeyError, match=f"on_trial raised this for trial {at}"):
        search(log, objective, trials=20, concurrency=concurrency, on_trial=hook)
    assert [t.id for t in evolog.replay(log).trials if t.status == "done"] == sorted(calls)
    assert len(calls) <= at + concurrency
    search(log, objective, trials=20)
    assert sorted(calls) == list(range(20))


@pytest.mark.parametrize("kind", [StopIteration, SystemExit, asyncio.CancelledError])
def test_so_does_one_that_raises_what_asyncio_takes_as_its_own(log, kind):
    def hook(trial):
        raise kind

    with pytest.raises(Exception, match=r"on_trial raised .* for trial 0"):
        search(log, trials=5, on_trial=hook)
    assert evolog.replay(log).best.id == 0


def test_a_jobs_log_gets_a_line_of_progress_now_and_then(start, tmp_path):
    (tmp_path / "slow.py").write_text("import time\ndef f(p): time.sleep(0.1); return p['x']")
    (tmp_path / "s.toml").write_text(
        'objective = "slow.py:f"\ntrials = 15\nstrategy = "random"\nspace.x.float = [0, 1]'
    )
    lines = start("-m", "evolog", "run", "s.toml").communicate()[1].splitlines()
    assert 2 <= len(lines) < 6
    assert all(re.match(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d  \d+/15 trials  ", x) for x in lines)
    assert "15/15 trials  best 0." in lines[-1]


async def test_show_gives_the_budget_the_failures_and_each_running_trial(log, monkeypatch):
    is_stuck, now = asyncio.Event(), time.time()

    async def objective(params, trial):
        if trial.id == 5:
            trial.report(7, 0.5)
            is_stuck.set()
            await asyncio.Future()
        return 1 / (trial.id % 2 == 0)

    async with evolog.open_run(log, SPACE, strategy=Random(), tag="v1") as run:
        limit = evolog.stop.Time(7200)
        task = asyncio.create_task(run.optimize(objective, trials=10**9, stop=limit))
        await is_stuck.wait()
        await run.ask()
        monkeypatch.setattr(time, "time", lambda: now + 3690)
        shown = text.run_text(evolog.replay(log), 5)
        task.cancel()
    assert re.search(r"Budget +1,000,000,000 trials or 2 h 0 min, about 58 min \d+ s left", shown)
    assert re.search(r"Failures +2, all with ZeroDivisionError", shown)
    assert re.search(r"5 +running +1 h 1 min +7\n6 +waiting for a tell +1 h 1 min", shown)
    assert re.search(r"5 +interrupted", text.run_text(evolog.replay(log), 5))


def test_the_time_left_follows_the_rate(log):
    history = search(log, lambda params: time.sleep(0.02) or 1, trials=10)
    state, fifth = history.run_state, [x for x in history.events if x.kind == "told"][4]
    each = (fifth.time - next(x for x in history.events if x.kind == "planned").time) / 5
    assert pace.seconds_left(state, fifth.seq, 5, fifth.time) == pytest.approx(5 * each)
    assert each >= 0.02


def test_a_notebook_gets_progress_and_short_reprs_with_no_warning():
    manager = pytest.importorskip("jupyter_client.manager")
    cell = """
import evolog
def train(params, trial):
    for step in range(300):
        trial.report(step, 1.0)
    return 1.0
space = {f"x{n}": evolog.Float(0, 1) for n in range(100)}
evolog.minimize(train, space, trials=2, strategy=evolog.strategies.Random()).best
"""
    messages = []
    with manager.run_kernel() as client:
        client.execute_interactive(cell, output_hook=messages.append, timeout=100)
    shown = {x["msg_type"]: x["content"] for x in messages}
    assert not {"stream", "error"} & shown.keys()
    assert shown["update_display_data"]["data"]["text/plain"].startswith("2/2 trials  best 1")
    assert len(shown["execute_result"]["data"]["text/plain"]) < 500
