"""Linear algebra on one BLAS thread: faster on small matrices, and the same bits on any core count.

BLAS has one limit for a whole process, so setting it would slow the user's trials and change their
bits. Unless this process has one thread anyway, the work goes to a helper process that does.
"""

import atexit
import logging
import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib import import_module
from threading import Lock
from typing import Any, TypeVar

T = TypeVar("T")

logger = logging.getLogger("evolog")

VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "BLIS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)
BOOT = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"
ATTEMPTS = 2
"""A helper that dies may just have been in the way of a kill."""


def on_one_thread(work: Callable[..., T], *arguments: Any) -> T:
    """The result of `work(*arguments)`, all of which must pickle. Calls take turns."""
    return work(*arguments) if _has_one_thread() else _helper(os.getpid()).call(work, arguments)


def serve() -> None:
    """In the helper, answer calls until the process that started it is gone."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    answers = os.fdopen(os.dup(1), "wb")
    sys.stdout = sys.stderr
    with suppress(EOFError, OSError, pickle.UnpicklingError):
        while True:
            work, arguments = pickle.load(sys.stdin.buffer)
            answer: tuple[Any, Exception | None]
            try:
                answer = work(*arguments), None
            except Exception as error:
                answer = None, error
            answers.write(pickle.dumps(answer))
            answers.flush()
    os._exit(0)  # nothing is left to flush, or can be


def _has_one_thread() -> bool:
    # The count alone won't do: it may be a limit that a trial is about to lift.
    if not any(os.environ.get(name) == "1" for name in VARIABLES):
        return False
    return all(pool["num_threads"] == 1 for pool in _blas().info())


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    import_module("scipy.linalg")  # which has a BLAS of its own
    return ThreadpoolController().select(user_api="blas")


class _Helper:
    def __init__(self) -> None:
        self._lock = Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._is_usable = True

    def call(self, work: Callable[..., T], arguments: tuple[Any, ...]) -> T:
        request = pickle.dumps((work, arguments))
        with self._lock:
            for attempt in range(ATTEMPTS if self._is_usable else 0):
                try:
                    return self._converse(request)  # type: ignore[no-any-return]
                except (EOFError, OSError, pickle.UnpicklingError) as error:
                    if attempt == ATTEMPTS - 1:
                        self._is_usable = False
                        logger.warning(
                            "Bayes's helper process doesn't run (%r). So each ask holds this "
                            "process's BLAS to one thread, for trials that run in it too.",
                            error,
                        )
            with _blas().limit(limits=1):
                return work(*arguments)

    def stop(self) -> None:
        process, self._process = self._process, None
        if process:
            with suppress(OSError), process:
                process.kill()

    def _converse(self, request: bytes) -> Any:
        try:
            process = self._process = self._process or _start()
            assert process.stdin
            assert process.stdout
            process.stdin.write(request)
            process.stdin.flush()
            result, error = pickle.load(process.stdout)
        except BaseException:  # or the next call would get this one's answer
            self.stop()
            raise
        if error:
            raise error
        return result


@cache
def _helper(pid: int) -> _Helper:
    """That of one process: a fork gets its own."""
    helper = _Helper()
    atexit.register(lambda: helper.stop() if os.getpid() == pid else None)
    return helper


def _start() -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [sys.executable, "-c", BOOT, *map(str, sys.path)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | dict.fromkeys(VARIABLES, "1"),
        start_new_session=True,
    )
