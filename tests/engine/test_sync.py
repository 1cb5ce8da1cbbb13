"""A power cut loses what was written and not synced. So watch the system calls themselves."""

import re
import shutil
import subprocess
import sys

import pytest

SOURCE = """
import asyncio, os, sys, evolog
from evolog.strategies import Random

space, marks = {"x": evolog.Float(0, 1)}, os.open("marks", os.O_WRONLY | os.O_CREAT)

def mark(*_):
    return os.write(marks, b"!")

async def embedded():
    async with evolog.open_run("run.db", space, tag="v1") as run:
        await run.optimize(mark, trials=20)
        mark(trial := await run.ask())
        mark(await run.tell(trial.id, 1.0))

evolog.minimize(mark, space, trials=10, log="run.db", strategy=Random(), tag="v1")
asyncio.run(embedded())
"""


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace on the path")
def test_no_trial_runs_and_no_method_returns_while_the_log_has_unsynced_writes(tmp_path):
    trace = ["strace", "-fy", "-o", "calls", "-e", "trace=write,pwrite64,fsync,fdatasync"]
    subprocess.run([*trace, sys.executable, "-c", SOURCE], cwd=tmp_path, check=True)
    calls = re.findall(r"(\w+)\(\d+<[^>]*/([^/>]+)>", (tmp_path / "calls").read_text())
    unsynced, writes, marks = set(), 0, 0
    for call, file in calls:
        if file == "marks":
            assert writes, "nothing was written since the last mark"
            assert not unsynced
            writes, marks = 0, marks + 1
        elif file in ("run.db", "run.db-wal"):
            (unsynced.discard if "sync" in call else unsynced.add)(file)
            writes += "write" in call
    assert marks == 22
