import asyncio
import os
import signal

import pytest

import evolog
from evolog import Float, Int, UsageError
from evolog.engine.state.events import StrategySet
from evolog.strategies import DE, GA, Random

SPACE = {"x": Float(-5, 5), "n": Int(0, 9)}


def bowl(params):
    return params["x"] ** 2 + params["n"]


def points(history):
    return [trial.params for trial in history.trials]


def test_a_new_process_goes_on_to_the_same_points(script, log):
    source = """
        import sys, evolog
        from evolog.strategies import DE
        space = {"x": evolog.Float(-5, 5), "n": evolog.Int(0, 9)}
        evolog.minimize(lambda p: p["x"] ** 2 + p["n"], space, trials=int(sys.argv[1]),
                        log="run.db", seed=3, strategy=DE(population=5))
    """
    assert [script(source, trials).wait() for trials in (4, 8)] == [0, 0]
    whole = evolog.minimize(bowl, SPACE, trials=8, seed=3, strategy=DE(population=5))
    assert points(evolog.replay(log)) == points(whole)


def test_trials_is_a_total(log):
    calls, counts = [], []
    for trials in (4, 5, 5, 3):
        history = evolog.minimize(lambda p: calls.append(p) or 0, SPACE, trials=trials, log=log)
        counts.append(len(calls))
    assert counts == [4, 5, 5, 5]
    assert history.stop_reason == "budget"


def test_the_logged_seed_and_strategy_apply_when_left_out(log):
    first = evolog.minimize(bowl, SPACE, trials=15, log=log, strategy=GA(population=6))
    resumed = evolog.minimize(bowl, SPACE, trials=30, log=log)
    whole = evolog.minimize(bowl, SPACE, trials=30, strategy=GA(population=6), seed=first.seed)
    assert points(resumed) == points(whole)


def test_runs_with_no_seed_differ():
    one, other = (evolog.minimize(bowl, SPACE, trials=2, strategy=Random()) for _ in range(2))
    assert points(one) != points(other)


def test_other_settings_are_logged_and_used_from_then_on(log, tmp_path):
    evolog.minimize(bowl, SPACE, trials=30, log=log, seed=0, strategy=DE(population=8, F=0.5))
    evolog.fork(log, tmp_path / "same.db")
    same = evolog.minimize(bowl, SPACE, trials=40, log=tmp_path / "same.db")
    evolog.minimize(bowl, SPACE, trials=35, log=log, strategy=DE(population=5, F=0.9))
    changed = evolog.minimize(bowl, SPACE, trials=40, log=log)
    assert [event.settings["F"] for event in changed.run_state.every(StrategySet)] == [0.5, 0.9]
    assert len(evolog.inspect.population(changed)) == 5
    assert points(changed)[:30] == points(same)[:30]
    assert points(changed)[30:] != points(same)[30:]
    assert evolog.verify(log).ok


def test_a_new_strategy_takes_over_the_history(log):
    first = evolog.minimize(bowl, SPACE, trials=50, log=log, strategy=Random())
    history = evolog.minimize(bowl, SPACE, trials=51, log=log, strategy=GA(population=5))
    assert first.best in evolog.inspect.population(history)


def test_another_seed_is_refused_and_nothing_is_logged(log):
    before = evolog.minimize(bowl, SPACE, trials=2, log=log, seed=1)
    with pytest.raises(UsageError, match=r"seed 1, not 2.*fork"):
        evolog.minimize(bowl, SPACE, trials=4, log=log, seed=2)
    assert evolog.replay(log).events == before.events


def test_trials_in_flight_at_a_kill_run_first_with_their_ids_and_seeds(script, log):
    killed = script("""
        import asyncio, os, evolog
        async def objective(params, trial):
            if trial.id >= 2:
                print(trial.id, params["x"], trial.seed, flush=True)
                if trial.id == 4:
                    os.kill(os.getpid(), 9)
                await asyncio.sleep(1000)
            return 0
        evolog.minimize(objective, {"x": evolog.Float(0, 1)}, trials=9, log="run.db",
                        concurrency=3, tag="v1", strategy=evolog.strategies.DE())
    """)
    in_flight, calls = killed.communicate()[0].splitlines(), []
    assert (killed.returncode, len(in_flight)) == (-signal.SIGKILL, 3)

    def objective(params, trial):
        calls.append(f"{trial.id} {params['x']} {trial.seed}")
        return 0

    history = evolog.minimize(objective, {"x": Float(0, 1)}, trials=9, log=log, tag="v1")
    assert (calls[:3], len(calls)) == (in_flight, 7)
    assert [trial.status for trial in history.trials] == ["done"] * 9


def test_a_grid_killed_halfway_has_exactly_its_points(script, log):
    source = """
        import os, sys, evolog
        def objective(params, trial):
            if str(trial.id) == sys.argv[1]:
                os.kill(os.getpid(), 9)
            return params["a"]
        space = {"a": evolog.Int(1, 3), "b": evolog.Choice(["x", "y", "z"])}
        evolog.minimize(objective, space, log="run.db", strategy=evolog.strategies.Grid())
    """
    assert [script(source, at).wait() for at in (4, None)] == [-signal.SIGKILL, 0]
    trials = evolog.replay(log).trials
    assert [trial.status for trial in trials] == ["done"] * 9
    assert len({str(trial.params) for trial in trials}) == 9


def test_a_trial_that_keeps_killing_the_process_fails_and_its_neighbour_does_not(script, log):
    source = """
        import asyncio, os, evolog
        async def objective(params, trial):
            await asyncio.sleep(0.01 if trial.id else 0.5)
            return os.kill(os.getpid(), 9) if trial.id == 1 else 0
        evolog.minimize(objective, {"x": evolog.Float(0, 1)}, trials=3, log="run.db",
                        concurrency=2, strategy=evolog.strategies.Random())
    """
    assert [script(source).wait() for _ in range(5)] == [-signal.SIGKILL] * 4 + [0]
    trials = evolog.replay(log).trials
    assert [trial.status for trial in trials] == ["done", "failed", "done"]
    assert "process died" in trials[1].error


def test_ctrl_c_never_counts_against_a_trial(log):
    def objective(params):
        if len(calls) < 6:
            calls.append(params)
            os.kill(os.getpid(), signal.SIGINT)
        return 0

    calls = []
    for _ in range(6):
        with pytest.raises(KeyboardInterrupt):
            evolog.minimize(objective, SPACE, trials=1, log=log, strategy=Random())
    assert evolog.replay(log).stop_reason == "interrupted"
    history = evolog.minimize(objective, SPACE, trials=1, log=log)
    assert [history.best.params] * 6 == calls


@pytest.mark.parametrize("strategy", [DE(population=6), GA(population=6)], ids=["DE", "GA"])
def test_an_ordered_run_depends_on_its_seed_alone(strategy, log):
    def search(delay, **options):
        async def objective(params, trial):
            await asyncio.sleep(delay(trial.id) / 2000)
            return bowl(params)

        options = {"strategy": strategy, "seed": 0, "concurrency": 4, "ordered": True, **options}
        return points(evolog.minimize(objective, SPACE, **{"trials": 60, "tag": "v1", **options}))

    expected = search(lambda id: id % 5)
    assert search(lambda id: id * 3 % 7) == expected
    assert search(lambda id: 0, concurrency=1, ordered=4) == expected
    search(lambda id: id % 3, log=log, trials=23)
    assert search(lambda id: id % 2, log=log) == expected


def test_start_from_is_tried_first_and_once(log):
    first = [{"x": 1.5, "n": 2}, {"x": 0, "n": 0}]
    for trials in (1, 5, 8):
        history = evolog.minimize(
            bowl, SPACE, trials=trials, log=log, start_from=iter(first), strategy=Random()
        )
    assert points(history)[:2] == first
    assert [trial.origin for trial in history.trials].count("start") == 2
