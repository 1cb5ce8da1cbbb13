"""A small process that runs one program, and sees to it that nothing is left of it afterwards.

    python guardian.py LIFELINE ENGINE_PID GRACE PROGRAM [ARGUMENT ...]

LIFELINE is an inherited socket. The guardian writes two lines to it: the program's pid (or minus
the errno if it can't start), and at the very end its exit code. When the engine shuts its end, or
dies, the guardian ends the program: with SIGTERM, and after GRACE seconds by force. So a timeout,
Ctrl-C and kill -9 all take one path.

It is a process because a watchdog thread in the worker can't run while a trial holds the GIL.
It runs as a script without `site`, to start in milliseconds, and so can't import evolog.
"""

import os
import select
import signal
import sys
import time

assert sys.platform != "win32"  # for type checkers

PR_SET_CHILD_SUBREAPER = 36
TOLD_TO_END = -signal.SIGTERM
ENGINE_CHECK_MS = 250
SWEEP_SECONDS = 5.0
"""How long to keep at processes that won't die, such as those stuck on a disk."""
SWEEP_PAUSE_SECONDS = 0.002


def main(lifeline: int, engine: int, grace: float, program: list[str]) -> None:
    os.set_inheritable(lifeline, False)
    _adopt_orphans()
    signals = _signal_pipe()
    try:
        # Python ignores these two signals, and a program would inherit that.
        ignored = (signal.SIGPIPE, signal.SIGXFSZ)
        child = os.posix_spawnp(program[0], program, os.environ, setpgroup=0, setsigdef=ignored)
    except OSError as error:
        _tell(lifeline, -(error.errno or 1))
        return
    _tell(lifeline, child)
    code = _watch(child, lifeline, engine, signals)
    if code is None or code == TOLD_TO_END:
        _ask_to_end(child, grace)
        # Freeze the tree and walk it while it still hangs together.
        _send(-child, signal.SIGSTOP)
        _kill_descendants()
    _send(-child, signal.SIGKILL)
    _sweep()
    _tell(lifeline, -signal.SIGKILL if code is None else code)


def _adopt_orphans() -> None:
    """Become the parent of any descendant that loses its own, so that not even a daemon escapes."""
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def _signal_pipe() -> int:
    """A pipe that yields a signal's number when a child ends or the guardian is told to."""
    readable, writable = os.pipe()
    os.set_blocking(writable, False)
    signal.set_wakeup_fd(writable, warn_on_full_buffer=False)
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: None)
    return readable


def _watch(child: int, lifeline: int, engine: int, signals: int) -> int | None:
    """The child's exit code, or None as soon as it should be killed."""
    poll = select.poll()
    poll.register(lifeline, select.POLLIN)
    poll.register(signals, select.POLLIN)
    # A fork of the engine can hold the lifeline open after its death, hence the look at the pid.
    while os.getppid() == engine:
        pid, status = os.waitpid(-1, os.WNOHANG)
        if pid == child:
            return os.waitstatus_to_exitcode(status)
        for ready, _ in poll.poll(0 if pid else ENGINE_CHECK_MS):
            if ready == lifeline:
                return None
            if os.read(signals, 1)[0] != signal.SIGCHLD:
                return TOLD_TO_END
    return None


def _ask_to_end(group: int, grace: float) -> None:
    """Give a process group this long to clean up."""
    deadline, number = time.monotonic() + grace, signal.SIGTERM.value
    try:
        while time.monotonic() < deadline:
            os.killpg(group, number)
            number = 0  # which only asks whether any are left
            if not os.waitpid(-1, os.WNOHANG)[0]:
                time.sleep(SWEEP_PAUSE_SECONDS)
    except OSError:
        return


def _sweep() -> None:
    """Kill and reap until no child is left."""
    deadline = time.monotonic() + SWEEP_SECONDS
    while time.monotonic() < deadline:
        try:
            reaped, _ = os.waitpid(-1, os.WNOHANG)
        except ChildProcessError:
            return
        if not reaped:
            _kill_descendants()
            time.sleep(SWEEP_PAUSE_SECONDS)


def _kill_descendants() -> None:
    if "psutil" not in sys.modules:  # put off until now, since most programs end by themselves
        import site

        site.main()
    import psutil

    for process in psutil.Process().children(recursive=True):
        _send(process.pid, signal.SIGKILL)


def _send(pid: int, number: int) -> None:
    try:
        os.kill(pid, number)
    except (ProcessLookupError, PermissionError):
        return


def _tell(lifeline: int, number: int) -> None:
    try:
        os.write(lifeline, b"%d\n" % number)
    except ConnectionError:  # the engine is dead, and `_watch` sees to the rest
        return


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3]), sys.argv[4:])
    os._exit(0)  # the engine is waiting, and there is nothing to flush
