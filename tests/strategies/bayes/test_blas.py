"""Bayes gets one BLAS thread, and the user's process keeps its own."""

import math
import os
import sys
import threading

import psutil
import pytest
from threadpoolctl import ThreadpoolController, threadpool_info, threadpool_limits

import evolog
from evolog import Choice, Float
from evolog.evaluators import Threads
from evolog.strategies import Bayes
from evolog.strategies.bayes import blas
from evolog.strategies.bayes.blas import on_one_thread


@pytest.fixture(autouse=True)
def three_threads():
    import scipy.linalg  # noqa: F401

    with threadpool_limits(3):
        yield
    blas._helper(os.getpid()).stop()
    blas._helper.cache_clear()


def counts(pools):
    return {pool["num_threads"] for pool in pools if pool["user_api"] == "blas"}


def test_a_trial_keeps_its_threads_while_bayes_asks():
    controller, seen, is_over = ThreadpoolController(), set(), threading.Event()

    def objective(params, trial):
        if trial.id == 11:
            is_over.set()
        while trial.id == 0 and not is_over.wait(0.0005):
            seen.update(counts(controller.info()))
        return params["x"]

    space = {"x": Float(0, 1), "unpicklable": Choice({"a": threading.Lock(), "b": None})}
    evolog.minimize(
        objective, space, trials=12, strategy=Bayes(initial=3), concurrency=2, evaluator=Threads()
    )
    assert seen == {3}


def test_the_helper_has_one_thread_passes_errors_on_and_is_replaced_when_killed():
    assert counts(on_one_thread(threadpool_info)) == {1}
    first = on_one_thread(os.getpid)
    with pytest.raises(ValueError, match=r"domain|nonnegative"):
        on_one_thread(math.sqrt, -1)
    assert on_one_thread(os.getpid) == first
    psutil.Process(first).kill()
    assert on_one_thread(os.getpid) not in (first, os.getpid())


def test_with_no_helper_the_limit_is_set_here_and_the_user_is_told(monkeypatch, caplog):
    monkeypatch.setattr(sys, "executable", "no-such-python")
    assert [counts(on_one_thread(threadpool_info)) for _ in range(2)] == [{1}, {1}]
    assert counts(threadpool_info()) == {3}
    assert caplog.text.count("helper process doesn't run") == 1


def test_the_helper_ends_with_a_killed_engine(script, monkeypatch):
    for name in blas.VARIABLES:
        monkeypatch.delenv(name, raising=False)
    engine = script("""
        import os, time
        from evolog.strategies.bayes.blas import on_one_thread
        print(on_one_thread(os.getpid), flush=True)
        time.sleep(600)
    """)
    helper = psutil.Process(int(engine.stdout.readline()))
    assert helper.pid != engine.pid
    engine.kill()
    assert engine.communicate(timeout=60) == ("", "")  # the helper holds its stderr open
