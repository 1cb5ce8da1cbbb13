"""`adjust(concurrency=)` and `cancel` reach the work itself, on each evaluator."""

import asyncio
import os
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import psutil
import pytest

import evolog
from evolog.evaluators import Command, Dask, Inline, Processes, Tasks, Threads
from evolog.strategies import Random

SPACE = {"x": evolog.Float(0, 1)}
PROGRAM = """
import os, pathlib, sys, time
pathlib.Path(sys.argv[1], f"{os.path.basename(os.getcwd())}-{os.getpid()}-").touch()
while not os.path.exists(os.path.join(sys.argv[1], "go")):
    time.sleep(0.01)
print(1)
"""


def plain(folder, params, trial):
    (folder / f"{trial.id}-{os.getpid()}-{os.environ.get('SLOT', '')}").touch()
    while not (folder / "go").exists():
        time.sleep(0.01)
    return 1


async def waiting(folder, params, trial):
    (folder / f"{trial.id}-{os.getpid()}-").touch()
    while not (folder / "go").exists():
        await asyncio.sleep(0.01)
    return 1


def begun(folder):
    """The process and the slot of each trial that has begun."""
    names = (file.name.split("-") for file in folder.glob("*-*-*"))
    return {int(trial): (int(pid), slot) for trial, pid, slot in names}


@contextmanager
def searching(folder, objective, **options):
    with (
        ThreadPoolExecutor() as pool,
        evolog.open_run(None, SPACE, strategy=Random(), tag="a") as run,
    ):
        search = pool.submit(run.optimize, objective, **{"trials": 6, **options})
        try:
            yield run
        finally:
            (folder / "go").touch()
        search.result()


@pytest.fixture(params=["default", "tasks", "limited", "threads", "processes", "command", "dask"])
def setup(request, tmp_path):
    """An objective and its evaluator."""
    function, coroutine = partial(plain, tmp_path), partial(waiting, tmp_path)
    if request.param == "dask":
        distributed = pytest.importorskip("distributed")
        sizes = {"n_workers": 1, "threads_per_worker": 4, "processes": False}
        with distributed.LocalCluster(
            **sizes, protocol="tcp://", host="127.0.0.1", dashboard_address="127.0.0.1:0"
        ) as cluster:
            yield function, Dask(cluster.scheduler_address)
        return
    (program := tmp_path / "program.py").write_text(PROGRAM)
    yield {
        "default": (function, None),
        "tasks": (coroutine, None),
        "limited": (coroutine, Tasks(timeout=600)),
        "threads": (function, Threads()),
        "processes": (function, Processes()),
        "command": (Command([sys.executable, str(program), str(tmp_path)]), None),
    }[request.param]


def test_more_slots_fill_and_a_cancelled_trials_process_ends(setup, tmp_path, until):
    with searching(tmp_path, setup[0], evaluator=setup[1]) as run:
        until(lambda: begun(tmp_path))
        run.adjust(concurrency=2)
        until(lambda: len(begun(tmp_path)) == 2)
        run.cancel(1)
        until(lambda: len(begun(tmp_path)) == 3)
        pid = begun(tmp_path)[1][0]
        until(lambda: pid == os.getpid() or not psutil.pid_exists(pid))
        run.adjust(trials=3)
    assert [trial.status for trial in run.history.trials] == ["done", "abandoned", "done"]


def test_slots_keep_their_variables_apart_and_spare_workers_go(tmp_path, until):
    evaluator = Processes(env=lambda slot: {"SLOT": "abc"[slot]})
    with searching(tmp_path, partial(plain, tmp_path), evaluator=evaluator, concurrency=2) as run:
        until(lambda: len(begun(tmp_path)) == 2)
        with pytest.raises(evolog.UsageError, match="`env` has no variables for 4"):
            run.adjust(concurrency=4, trials=99)
        for slots in (1, 3):
            run.adjust(concurrency=slots)
        until(lambda: len(begun(tmp_path)) == 3)
        assert sorted(slot for _, slot in begun(tmp_path).values()) == ["a", "b", "c"]
        run.pause()
        run.adjust(concurrency=1)
        (tmp_path / "go").touch()
        workers = {slot: pid for pid, slot in begun(tmp_path).values()}
        until(lambda: [x for x, pid in workers.items() if psutil.pid_exists(pid)] == ["a"])
        run.resume()
    assert [slot for trial, (_, slot) in begun(tmp_path).items() if trial > 2] == ["a"] * 3


@pytest.mark.parametrize("evaluator", [None, Inline()])
def test_a_search_that_cannot_have_more_slots_goes_on_unchanged(tmp_path, until, evaluator):
    lock = threading.Lock()  # which can't be sent to a process

    def loss(params, trial):
        with lock:
            return plain(tmp_path, params, trial)

    with searching(tmp_path, loss, evaluator=evaluator) as run:
        until(lambda: begun(tmp_path))
        with pytest.raises(evolog.EvologError):
            run.adjust(concurrency=2)
    assert [trial.status for trial in run.history.trials] == ["done"] * 6
    assert "adjusted" not in {event.kind for event in run.history.events}


@pytest.mark.posix
@pytest.mark.parametrize("work", [partial(time.sleep, 600), lambda: any(0 for _ in iter(int, 1))])
def test_cancel_interrupts_a_function_on_the_main_thread(log, work):
    tidied = []

    def cancel():
        with evolog.connect(log) as run:
            run.cancel(0)

    def loss(params, trial):
        if trial.id == 0:
            try:
                threading.Thread(target=cancel).start()
                work()
            except Exception:
                return 0
            finally:
                tidied.append(trial.id)
        return 1

    if threading.current_thread() is not threading.main_thread():
        pytest.skip("needs the main thread")
    history = evolog.minimize(loss, SPACE, trials=2, log=log, strategy=Random(), tag="a")
    assert ([x.status for x in history.trials], tidied) == (["abandoned", "done"], [0])
    assert signal.getsignal(signal.SIGURG) is signal.SIG_DFL
