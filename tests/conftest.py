import os
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PATIENCE = 90
"""Seconds after which something that should happen at once has not, however loaded the machine."""

# Tests run side by side, and numerical libraries would each take every core.
for _name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ.setdefault(_name, "1")

# A shell's background job ignores Ctrl-C, and so would every process that a test starts.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_runtest_setup(item):
    if sys.platform == "win32" and item.get_closest_marker("posix"):
        pytest.skip("needs POSIX")


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets, which is not part of the project."""
    folder = Path(os.environ.get("EVOLOG_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip(f"needs the public data sets: set EVOLOG_DATA, as {folder} is not there")
    return folder


@pytest.fixture(scope="session")
def until():
    """Waits for a condition that should soon hold, and returns its value."""

    def wait(condition):
        deadline = time.monotonic() + PATIENCE
        while not (result := condition()):
            assert time.monotonic() < deadline, "waited in vain"
            time.sleep(0.02)
        return result

    return wait


@pytest.fixture
def start(tmp_path):
    """Starts Python with these arguments, in a session of its own as a shell would."""
    started = []

    def start_python(*arguments, **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        command = [sys.executable, *map(str, arguments)]
        options = {"cwd": tmp_path, "start_new_session": True, **pipes, **options}
        started.append(subprocess.Popen(command, **options))
        return started[-1]

    yield start_python
    for process in started:
        with process:
            process.kill()


@pytest.fixture
def script(tmp_path, start):
    """Starts Python source as a script."""

    def start_script(source, *arguments):
        path = tmp_path / "search.py"
        path.write_text(textwrap.dedent(source), encoding="utf-8")
        return start(path, *arguments)

    return start_script


@pytest.fixture
def log(tmp_path):
    """A path for a run."""
    return tmp_path / "run.db"
