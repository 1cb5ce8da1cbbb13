"""Windows, where each program runs in a job object that only the engine holds.

The system kills a job's processes when its last handle closes, so no guardian is needed.
"""

import errno
import os
import re
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil
import pywintypes
import win32api
import win32con
import win32job

from evolog.evaluators.pool.system.base import Keeper, Program, System

assert sys.platform == "win32"  # for type checkers

KILLED = 1
"""The exit code of a process that its job ended."""
CONTROL_EXIT = 0xC000013A
"""That of one ended by Ctrl-Break, the closing of its console, or a shutdown."""
FIRST_EXCEPTION = 0x80000000
EXCEPTIONS = {
    0xC0000005: "an access violation",
    0xC0000017: "out of memory",
    0xC000001D: "an illegal instruction",
    0xC0000094: "a division by zero",
    0xC00000FD: "a stack overflow",
    0xC0000135: "a DLL was not found",
    0xC0000374: "a corrupt heap",
    0xC0000409: "an abort",
    CONTROL_EXIT: "Ctrl-Break, or its console closed",
}

BATCH_SUFFIXES = (".bat", ".cmd")
PROGRAM_SUFFIXES = (".exe", ".com", *BATCH_SUFFIXES)
SHELL_SYNTAX = re.compile(r'["%!&|<>^\r\n]')
"""Windows gives a batch file to cmd.exe, which acts on these however they are quoted."""

SWEEP_SECONDS = 5.0
"""How long to wait for processes that won't die, such as those stuck on a disk."""
SWEEP_PAUSE_SECONDS = 0.002


class Windows(System):
    """An exit code from 0x80000000 is the exception that ended a process."""

    def keeper(self, program: Program) -> Keeper:
        return _Job(program)

    def inherited(self, number: int) -> socket.socket:
        os.set_handle_inheritable(number, False)
        return socket.fromfd(number, socket.AF_INET, socket.SOCK_STREAM)  # a copy Winsock knows

    def describe_exit(self, code: int) -> str:
        if code < FIRST_EXCEPTION:
            return f"exited with status {code}"
        meaning = f" ({EXCEPTIONS[code]})" if code in EXCEPTIONS else ""
        return f"ended with status 0x{code:08X}{meaning}"

    def is_preemption(self, code: int) -> bool:
        return code == CONTROL_EXIT

    def find_program(self, name: str, folder: Path) -> Path | None:
        return _find(name, folder)

    def is_program(self, file: Path) -> bool:
        return file.suffix.lower() in PROGRAM_SUFFIXES

    def sync(self, file: Path) -> None:
        with file.open("r+b") as opened:  # Windows syncs only what is open for writing
            os.fsync(opened.fileno())


class _Job(Keeper):
    def __init__(self, program: Program) -> None:
        self._program = program
        self._is_doomed = False
        self._job: Any = None

    def start(self) -> int:
        try:
            with _as_os_errors():
                self._job = _new_job()
                self._process = self._spawn()
                self._enlist()
        finally:
            for descriptor in self._program.streams.values():
                os.close(descriptor)
        if self._is_doomed:
            self.kill()
        return self._process.pid

    def wait(self) -> int:
        code = self._process.wait()
        self.kill()
        deadline = time.monotonic() + SWEEP_SECONDS
        while self._count() and time.monotonic() < deadline:
            time.sleep(SWEEP_PAUSE_SECONDS)
        return code

    def kill(self) -> None:
        self._is_doomed = True
        if self._job:
            win32job.TerminateJobObject(self._job, KILLED)

    def close(self) -> None:
        for handle in self._program.sockets:
            socket.close(handle)
        if self._job:
            self._job.Close()
            self._job = None

    def _spawn(self) -> subprocess.Popen[bytes]:
        """Start it suspended, so that it has no child before it is in the job."""
        program = self._program
        streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, **program.streams}
        try:
            for handle in program.sockets:
                os.set_handle_inheritable(handle, True)
            return subprocess.Popen(
                _command(program),
                env=program.env,
                cwd=program.cwd,
                startupinfo=subprocess.STARTUPINFO(
                    lpAttributeList={"handle_list": list(program.sockets)}
                ),
                # A new group ignores Ctrl-C.
                creationflags=win32con.CREATE_SUSPENDED | subprocess.CREATE_NEW_PROCESS_GROUP,
                **streams,
            )
        finally:
            for handle in program.sockets:
                os.set_handle_inheritable(handle, False)

    def _enlist(self) -> None:
        rights = win32con.PROCESS_SET_QUOTA | win32con.PROCESS_TERMINATE
        try:
            with closing(win32api.OpenProcess(rights, False, self._process.pid)) as handle:
                win32job.AssignProcessToJobObject(self._job, handle)
            with suppress(psutil.NoSuchProcess):  # it has been killed already
                psutil.Process(self._process.pid).resume()
        except BaseException:
            self._process.kill()
            self._process.wait()
            raise

    def _count(self) -> int:
        kind = win32job.JobObjectBasicAccountingInformation
        return int(win32job.QueryInformationJobObject(self._job, kind)["ActiveProcesses"])


def _new_job() -> Any:
    job, kind = win32job.CreateJobObject(None, ""), win32job.JobObjectExtendedLimitInformation
    limits = win32job.QueryInformationJobObject(job, kind)
    limits["BasicLimitInformation"]["LimitFlags"] = (
        win32job.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
        | win32job.JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION  # or a crash waits on a dialog
    )
    win32job.SetInformationJobObject(job, kind, limits)
    return job


def _command(program: Program) -> list[str]:
    name, *arguments = program.arguments
    file = _find(name, program.cwd or Path.cwd())
    if file is None:
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT))
    if file.suffix.lower() in BATCH_SUFFIXES:
        for argument in filter(SHELL_SYNTAX.search, arguments):
            raise ValueError(
                f"cmd.exe runs a batch file, and would act on what is in {argument!r}. Take that "
                "value from standard input, or start the program without the batch file"
            )
    return [str(file), *arguments]


def _find(name: str, folder: Path) -> Path | None:
    # Windows itself would look beside python.exe and in the engine's folder, and not in `folder`.
    if Path(name).name == name:
        return Path(found).absolute() if (found := shutil.which(name)) else None
    files = (folder / (name + suffix) for suffix in (*PROGRAM_SUFFIXES, ""))
    return next(filter(os.path.isfile, files), None)


@contextmanager
def _as_os_errors() -> Iterator[None]:
    try:
        yield
    except (pywintypes.error, psutil.Error) as error:
        raise OSError(f"it can't be put in a job object: {error}") from error
