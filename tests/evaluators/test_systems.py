"""What must hold on every operating system, with Python as the only program."""

import asyncio
import os
import re
import signal
import subprocess
import sys
import venv
from pathlib import Path

import psutil
import pytest

import evolog
from evolog.engine.call import RunningTrial
from evolog.evaluators import Command, Processes
from evolog.evaluators.pool.system import SYSTEM

ROOT = Path(__file__).parents[2]
IS_WINDOWS = sys.platform == "win32"
windows = pytest.mark.skipif(not IS_WINDOWS, reason="needs Windows")

STUCK = """
import os, pathlib, subprocess, sys

def stuck(params):
    apart = {"start_new_session": True, "creationflags": getattr(subprocess, "DETACHED_PROCESS", 0)}
    child = subprocess.Popen([sys.executable, "-S", "-c", "import time; time.sleep(600)"], **apart)
    for pid in (os.getpid(), child.pid):
        pathlib.Path("roll", str(pid)).touch()
    while params != "leave":
        sum(range(10**9))  # which never lets go of the GIL
    print(1)

if __name__ == "__main__":
    stuck(sys.argv[-1])
"""

SEARCH = """
import signal, sys
import evolog
from evolog.evaluators import Command
from stuck import stuck

if sys.platform == "win32":  # or it would inherit that its parent ignores Ctrl-C
    import win32api
    win32api.SetConsoleCtrlHandler(None, False)
    signal.signal(signal.SIGINT, signal.default_int_handler)

program = Command([sys.executable, "-S", "stuck.py"], cwd=".")
objective = {"function": stuck, "command": program}[sys.argv[1]]
try:
    evolog.minimize(objective, {"x": evolog.Float(0, 1)}, trials=4, concurrency=2, log="run.db")
except KeyboardInterrupt:
    print("interrupted")
"""

PRESS_CTRL_C = """
import sys, win32api, win32con, win32console
win32console.FreeConsole()
win32console.AttachConsole(int(sys.argv[1]))
win32api.SetConsoleCtrlHandler(None, True)
win32api.GenerateConsoleCtrlEvent(win32con.CTRL_C_EVENT, 0)
"""


@pytest.fixture
def stuck(tmp_path):
    (tmp_path / "stuck.py").write_text(STUCK)
    (tmp_path / "search.py").write_text(SEARCH)


def python(source, *arguments, **options):
    return Command([sys.executable, "-S", "-c", source, *arguments], **options)


async def call(command, **params):
    return await command(params, RunningTrial(3, 1003, None))


def test_the_readmes_first_example_runs_and_resumes(script, log):
    example = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.S)[1]
    for trials in (12, 14):
        output, errors = script(example.replace("trials=40", f"trials={trials}")).communicate()
        assert output.startswith("{'lr':"), errors
        assert [trial.status for trial in evolog.replay(log).trials] == ["done"] * trials


@pytest.mark.parametrize("kind", ["function", "command"])
def test_nothing_survives_a_killed_engine(start, stuck, roll, kind):
    engine = start("search.py", kind)
    assert len(roll.wait_for(4)) == len(roll.running())
    engine.kill()
    roll.wait_until_gone()


@pytest.mark.parametrize("kind", ["function", "command"])
def test_ctrl_c_at_the_console_reaches_only_the_engine(start, stuck, roll, log, kind):
    engine = start("search.py", kind, creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0))
    roll.wait_for(4)
    if IS_WINDOWS:
        assert start("-c", PRESS_CTRL_C, engine.pid).communicate() == ("", "")
    else:
        os.killpg(engine.pid, signal.SIGINT)
    output, errors = engine.communicate(timeout=60)
    assert (output, "Traceback" in errors) == ("interrupted\n", False)
    assert roll.running() == []
    assert [trial.status for trial in evolog.replay(log).trials] == ["running"] * 2


def test_ctrl_c_ends_the_wait_when_its_handler_runs_on_another_thread(script):
    output, errors = script("""
        import signal, threading
        import evolog
        from evolog.evaluators import Threads

        def press(params):
            signal.raise_signal(signal.SIGINT)  # as Windows does, on a thread of its own
            threading.Event().wait()

        try:
            evolog.minimize(press, {"x": evolog.Float(0, 1)}, trials=1, evaluator=Threads())
        except KeyboardInterrupt:
            print("interrupted")
    """).communicate(timeout=60)
    assert output == "interrupted\n", errors


async def test_what_a_program_leaves_running_is_killed(stuck, roll, tmp_path):
    outcome = await call(Command([sys.executable, "-S", "stuck.py", "leave"], cwd=tmp_path))
    assert outcome.result == 1
    assert (len(roll.pids()), roll.running()) == (2, [])


async def test_cancelling_kills_a_programs_tree(stuck, roll, tmp_path):
    task = asyncio.create_task(call(Command([sys.executable, "-S", "stuck.py"], cwd=tmp_path)))
    await asyncio.to_thread(roll.wait_for, 2)
    task.cancel()
    await asyncio.wait([task])
    assert roll.running() == []


async def test_a_hang_is_killed_at_its_timeout(evaluate):
    program = await call(python("while True: pass", timeout=0.2))
    (worker,) = await evaluate(Processes(timeout=0.2), lambda _: sum(range(10**18)))
    assert (program.status, worker.status) == ("timed_out", "timed_out")


async def test_a_program_gets_its_arguments_whole_and_its_input():
    source = "import json, sys; print(json.dumps(dict(value=1, got=[sys.argv[1:], input()])))"
    text = 'a "b" \\" λ & %PATH% \\'
    outcome = await call(python(source, "{text}", ""), text=text)
    assert outcome.extras["got"][0] == [text, ""]
    assert "PATH" in outcome.extras["got"][1]


@pytest.mark.parametrize(("status", "retry"), [(3, False), (75, True)])
async def test_a_programs_status_and_errors_come_back_with_its_input_unread(status, retry):
    source = f"import sys; sys.stderr.write('x' * 10**6 + '\\nthe\\nend'); sys.exit({status})"
    outcome = await call(python(source), unread="x" * 500_000)
    assert f"exited with status {status}" in outcome.error
    assert outcome.error.endswith("\nthe\nend")
    assert outcome.retry is retry


async def test_a_missing_program_is_named(tmp_path):
    for name in ("./nothing", "no-such-program"):
        error = (await call(Command([name], cwd=tmp_path))).error
        assert f"{name} can't start" in error
        assert "No such file" in error


def test_workers_and_programs_run_on_a_selector_loop(evaluate):
    with asyncio.Runner(loop_factory=asyncio.SelectorEventLoop) as runner:
        assert runner.run(call(python("print(2)"))).result == 2
        assert runner.run(evaluate(Processes(), lambda _: 3))[0].result == 3


async def test_memory_is_that_of_the_worker_behind_a_launcher(evaluate, tmp_path, monkeypatch):
    """On Windows, a virtual environment's python.exe starts the real one as its child."""
    venv.create(tmp_path / "venv", system_site_packages=True, symlinks=not IS_WINDOWS)
    launcher = tmp_path / "venv" / ("Scripts/python.exe" if IS_WINDOWS else "bin/python")
    monkeypatch.setattr(sys, "executable", str(launcher))
    leaked = []

    def objective(params):
        leaked.append(os.urandom(1000) * 60_000)
        return {"value": os.getpid(), "prefix": Path(sys.prefix).name}

    outcomes = await evaluate(Processes(max_growth_mb=1), objective, *[{}] * 4)
    assert outcomes[0].extras == {"prefix": "venv"}
    pids = [int(outcome.result["value"]) for outcome in outcomes]
    assert pids[0] == pids[1] != pids[3]
    assert not psutil.pid_exists(pids[3])


def test_a_new_file_can_be_synced(tmp_path):
    (tmp_path / "model").write_text("weights")
    SYSTEM.sync(tmp_path / "model")
    assert (tmp_path / "model").read_text() == "weights"


def test_show_writes_letters_that_the_code_page_lacks_as_escapes(start, log):
    evolog.minimize(lambda p: p["λ"], {"λ": evolog.Float(0, 1)}, trials=2, log=log)
    shown = start("-m", "evolog", "show", log, env={**os.environ, "PYTHONIOENCODING": "cp1252"})
    output, errors = shown.communicate()
    assert (shown.returncode, "\\u03bb" in output) == (0, True), errors


@windows
async def test_a_batch_file_is_found_in_its_folder_and_gets_no_shell_syntax(tmp_path):
    (tmp_path / "sim.bat").write_text("@echo %1")
    command = Command(["./sim", "{x}"], cwd=tmp_path)
    assert (await call(command, x=0.5)).result == 0.5
    assert "would act on what is in 'R&D'" in (await call(command, x="R&D")).error
    before = command.identity()
    (tmp_path / "sim.bat").write_text("@echo 2")
    assert command.identity() != before


@windows
@pytest.mark.parametrize(
    ("status", "named", "retry"),
    [(0xC0000005, "0xC0000005 (an access violation)", False), (0xC000013A, "Ctrl-Break", True)],
)
async def test_a_status_of_windows_is_named(status, named, retry):
    outcome = await call(python(f"import os; os._exit({status - 2**32})"))
    assert (named in outcome.error, outcome.retry) == (True, retry)
