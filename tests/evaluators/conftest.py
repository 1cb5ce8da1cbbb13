from contextlib import suppress

import psutil
import pytest

from evolog.engine.evaluator import Job


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


class Roll:
    """A folder where processes sign in, by making a file named after their pid."""

    def __init__(self, folder, until):
        folder.mkdir()
        self.folder, self._until = folder, until

    def pids(self):
        return sorted(int(file.name) for file in self.folder.iterdir())

    def wait_for(self, count):
        self._until(lambda: len(self.pids()) >= count)
        return self.pids()

    def running(self):
        return [p.pid for p in psutil.process_iter() if p.pid in self.pids() and is_running(p)]

    def wait_until_gone(self):
        assert self.pids()
        self._until(lambda: not self.running())


@pytest.fixture
def roll(tmp_path, until):
    return Roll(tmp_path / "roll", until)


@pytest.fixture
def job():
    """Makes a Job, for tests that drive an evaluator without an engine."""

    def make(objective, trial=0, report=None, **params):
        return Job(objective, params, trial, 1000 + trial, report)

    return make


@pytest.fixture
def evaluate(job):
    """The outcomes of an objective for some parameter dicts, one after another."""

    async def run(evaluator, objective, *points, slots=1):
        async with evaluator.open(slots) as workers:
            await workers.prepare(objective)
            return [await workers.evaluate(job(objective, **p)) for p in points or [{}]]

    return run


@pytest.fixture
def no_child_left():
    """Fails a test that leaves a process of its own behind."""
    before = set(psutil.Process().children())
    yield
    left = [p.cmdline() for p in set(psutil.Process().children()) - before if is_running(p)]
    assert left == []
