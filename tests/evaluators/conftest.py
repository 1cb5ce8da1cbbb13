import subprocess
import sys
import textwrap
import time
from contextlib import suppress

import psutil
import pytest

from evolog.engine.evaluator import Job

PATIENCE = 90
"""Seconds after which something that should happen at once has not, however loaded the machine."""


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return result


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


class Roll:
    """A folder where processes sign in, by making a file named after their pid."""

    def __init__(self, folder):
        folder.mkdir()
        self.folder = folder

    def pids(self):
        return sorted(int(file.name) for file in self.folder.iterdir())

    def wait_for(self, count):
        wait_until(lambda: len(self.pids()) >= count)
        return self.pids()

    def running(self):
        return [p.pid for p in psutil.process_iter() if p.pid in self.pids() and is_running(p)]

    def wait_until_gone(self):
        assert self.pids()
        wait_until(lambda: not self.running())


@pytest.fixture
def roll(tmp_path):
    return Roll(tmp_path / "roll")


@pytest.fixture(scope="session")
def until():
    return wait_until


@pytest.fixture
def job():
    """Makes a Job, for tests that drive an evaluator without an engine."""

    def make(objective, trial=0, report=None, **params):
        return Job(objective, params, trial, 1000 + trial, report)

    return make


@pytest.fixture
def script(tmp_path):
    """Starts Python source as a script, in a session of its own as a shell would."""
    started = []

    def start(source, *arguments):
        path = tmp_path / "search.py"
        path.write_text(textwrap.dedent(source))
        process = subprocess.Popen(
            [sys.executable, path, *map(str, arguments)],
            cwd=tmp_path,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        started.append(process)
        return process

    yield start
    for process in started:
        with process:
            process.kill()


@pytest.fixture
def no_child_left():
    """Fails a test that leaves a process of its own behind."""
    before = set(psutil.Process().children())
    yield
    left = [p.cmdline() for p in set(psutil.Process().children()) - before if is_running(p)]
    assert left == []
