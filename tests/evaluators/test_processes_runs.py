"""Whole runs in worker processes, started as a user would, and ended in the worst ways."""

import os
import signal
import threading

import psutil
import pytest

import evolog
from evolog import Float
from evolog.errors import ObjectiveError
from evolog.evaluators import Processes
from evolog.strategies import Random

SPACE = {"x": Float(0, 1)}

STUCK_SEARCH = """
    import os, subprocess, sys, time
    from pathlib import Path
    import evolog
    from evolog.evaluators import Command, Processes

    def stuck(params):
        child = subprocess.Popen(["sleep", "600"], start_new_session=True)
        for pid in (os.getpid(), child.pid):
            Path("roll", str(pid)).touch()
        return sum(range(10**18))  # which never lets go of the GIL

    deaf = "trap '' INT TERM; sleep 600 & touch roll/$! roll/$$; wait"
    program = Command(["sh", "-c", deaf], cwd=".", grace=0.2)
    objective = {"function": stuck, "command": program}[sys.argv[1]]
    try:
        evolog.minimize(objective, {"x": evolog.Float(0, 1)}, trials=4, concurrency=2, log="run.db")
    except KeyboardInterrupt:
        pass
"""


@pytest.mark.posix
@pytest.mark.parametrize("kind", ["function", "command"])
def test_nothing_survives_kill_9_of_the_engine(script, roll, kind):
    engine = script(STUCK_SEARCH, kind)
    roll.wait_for(4)
    guardians = psutil.Process(engine.pid).children()
    assert len(guardians) == 2
    for guardian in guardians:
        (roll.folder / str(guardian.pid)).touch()
    engine.kill()
    roll.wait_until_gone()


@pytest.mark.posix
def test_nothing_survives_even_if_a_fork_of_the_engine_does(script, roll):
    fork = """
    import os, signal, time

    def fork(*_):
        if not os.fork():
            print(os.getpid(), flush=True)
            time.sleep(600)

    signal.signal(signal.SIGUSR1, fork)
    """
    engine = script(fork + STUCK_SEARCH, "function")
    roll.wait_for(4)
    engine.send_signal(signal.SIGUSR1)
    copy = psutil.Process(int(engine.stdout.readline()))
    try:
        engine.kill()
        roll.wait_until_gone()
    finally:
        copy.kill()


def test_a_script_with_no_main_guard_runs_once_with_every_kind_of_function(script, tmp_path):
    (tmp_path / "beside.py").write_text("import os\ndef pid(): return os.getpid()")
    (tmp_path / "on_import.py").write_text(
        "import evolog, os\n"
        "print('imported')\n"
        "def loss(params): return os.getpid()\n"
        "history = evolog.minimize(loss, {'x': evolog.Float(0, 1)}, trials=2, concurrency=2)"
    )
    engine = script("""
        import os
        import beside, evolog, on_import

        def plain(params):
            return beside.pid()

        def make():
            offset = 0
            return lambda params: os.getpid() + offset

        cell = {"__name__": "__main__"}
        exec("import os\\ndef in_notebook(params): return os.getpid()", cell)

        histories = [on_import.history] + [
            evolog.minimize(f, {"x": evolog.Float(0, 1)}, trials=2, concurrency=2)
            for f in (plain, make(), cell["in_notebook"])
        ]
        print([h.best.value != os.getpid() for h in histories])
    """)
    output, errors = engine.communicate()
    assert output == "imported\n[True, True, True, True]\n", errors


def test_an_objective_that_cannot_be_sent_costs_no_trial(tmp_path):
    lock = threading.Lock()
    with pytest.raises(ObjectiveError, match="Threads"):
        evolog.minimize(
            lambda params: lock.locked(), SPACE, trials=5, concurrency=2, log=tmp_path / "run.db"
        )
    assert len(evolog.replay(tmp_path / "run.db").trials) == 0


def test_a_run_logs_timeouts_and_crashes_and_goes_on(tmp_path):
    def objective(params, trial):
        while trial.id == 1:
            pass
        return os.abort() if trial.id == 2 else params["x"]

    log = tmp_path / "run.db"
    options = {"strategy": Random(), "concurrency": 2, "evaluator": Processes(timeout=1)}
    history = evolog.minimize(objective, SPACE, trials=5, log=log, **options)
    assert [t.status for t in history.trials] == ["done", "timed_out", "failed", "done", "done"]
    assert ("SIGABRT" if os.name == "posix" else "status") in history.trials[2].error
    assert evolog.verify(log).ok
