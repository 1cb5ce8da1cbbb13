"""Being a good guest: in an application's process, and on a machine with limits."""

import asyncio
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import evolog
from evolog.api.environment import environment

SPACE = {"x": evolog.Float(0, 1)}


@pytest.mark.parametrize("concurrency", [1, 2])
async def test_the_loops_default_executor_is_left_alone(log, concurrency):
    class Refusing(ThreadPoolExecutor):
        def submit(self, *_):
            raise AssertionError("this is the host's")

    asyncio.get_running_loop().set_default_executor(Refusing())
    async with evolog.open_run(log, SPACE) as run:
        await run.ask()
        history = await run.optimize(lambda p: p["x"], trials=4, concurrency=concurrency)
    assert history.best is not None


def test_a_search_runs_on_a_thread_that_outlives_the_main_one(script, log):
    _, errors = script("""
        import threading, evolog
        def search():
            threading.main_thread().join()
            evolog.minimize(lambda p: p["x"], {"x": evolog.Float(0, 1)}, trials=12, log="run.db")
        threading.Thread(target=search).start()
    """).communicate()
    assert (errors, len(evolog.replay(log).trials)) == ("", 12)


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")
def test_what_is_past_a_limit_is_refused_under_a_cap_on_memory_and_time(script):
    output, errors = script("""
        import resource, numpy as np, evolog
        from evolog import Choice, Float, UsageError
        from evolog.strategies import DE, GA, Bayes, Grid, Tracker
        space, huge, array = {"x": Float(0, 1)}, 10**9, np.zeros(10**7)
        evolog.minimize(lambda p: 0, space, trials=1, strategy=DE())
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + 150 * 2**20,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
        for make in (
            lambda: DE(population=huge), lambda: GA(population=huge), lambda: GA(tournament=huge),
            lambda: Bayes(initial=huge), lambda: Grid(levels=huge), lambda: Tracker(peaks=huge),
            lambda: Choice(range(huge)), lambda: evolog.minimize(len, space, concurrency=huge),
        ):
            try:
                make()
            except UsageError as error:
                print("at most" in str(error))
        for result in ({"value": 1, "a": array}, {"value": 1, "a": [array]}, array):
            run = evolog.minimize
            try:
                trial = run(lambda p: result, space, trials=1, strategy=DE(), tag="v1").trials[0]
            except evolog.ObjectiveError as error:
                trial = error.history.trials[0]
            print(trial.status == "failed" and "MemoryError" not in trial.error)
    """).communicate()
    assert output.split() == ["True"] * 11, errors


def test_another_processor_is_named_by_verify(script, log, monkeypatch):
    features = environment()["processor"]
    if features == "plain":
        pytest.skip("this processor has no optional features to turn off")
    monkeypatch.setenv("NPY_DISABLE_CPU_FEATURES", features)
    script("""
        import evolog
        space = {"x": evolog.Float(1e-4, 1, log=True)}
        evolog.minimize(lambda p: p["x"], space, trials=3, log="run.db")
    """).wait()
    assert f"used processor plain, and this is {features}" in str(evolog.verify(log))
