"""Linux and macOS, where a guardian process in a session of its own stands over each program."""

import os
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from evolog.evaluators.pool.system.base import Keeper, Program, System

assert sys.platform != "win32"  # for type checkers

GUARDIAN = str(Path(__file__).with_name("guardian.py"))


class Posix(System):
    """An exit code below 0 is minus a signal."""

    def keeper(self, program: Program) -> Keeper:
        return _Guardian(program)

    def inherited(self, number: int) -> socket.socket:
        os.set_inheritable(number, False)
        return socket.socket(fileno=number)

    def describe_exit(self, code: int) -> str:
        if code >= 0:
            return f"exited with status {code}"
        if -code == signal.SIGKILL:
            return "was killed by SIGKILL, which often means that memory ran out"
        names = {member.value: member.name for member in signal.Signals}
        return f"was killed by {names.get(-code, f'signal {-code}')} ({signal.strsignal(-code)})"

    def is_preemption(self, code: int) -> bool:
        return code in (-signal.SIGTERM, 128 + signal.SIGTERM)

    def find_program(self, name: str, folder: Path) -> Path | None:
        found = shutil.which(folder / name if "/" in name else name)
        return Path(found) if found else None

    def is_program(self, file: Path) -> bool:
        return os.access(file, os.X_OK)

    def sync(self, file: Path) -> None:
        for path in (file, file.parent):
            descriptor = os.open(path, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


class _Guardian(Keeper):
    """The engine's end of the lifeline that guardian.py describes."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._lifeline, far_end = socket.socketpair()
        self._lifeline.setblocking(True)  # whatever socket.setdefaulttimeout says
        self._far = far_end.detach()

    def start(self) -> int:
        with ExitStack() as held:
            held.enter_context(self._spawn())
            self._lines = held.enter_context(self._lifeline.makefile("rb"))
            self._pid = int(self._lines.readline() or 0)
            if self._pid < 0:
                raise OSError(-self._pid, os.strerror(-self._pid))
            if self._pid == 0:
                raise ChildProcessError("its guardian process died")
            self._held = held.pop_all()
        return self._pid

    def wait(self) -> int:
        with self._held:
            if code := self._lines.readline():
                return int(code)
            with suppress(OSError):  # someone killed the guardian, so its job falls to us
                os.killpg(self._pid, signal.SIGKILL)
            return -signal.SIGKILL.value

    def kill(self) -> None:
        with suppress(OSError):  # it has ended already
            self._lifeline.shutdown(socket.SHUT_WR)

    def close(self) -> None:
        self._lifeline.close()

    def _spawn(self) -> subprocess.Popen[bytes]:
        program, inherited = self._program, (self._far, *self._program.sockets)
        guardian = [sys.executable, "-S", "-P", GUARDIAN, str(self._far), str(os.getpid())]
        streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, **program.streams}
        try:
            return subprocess.Popen(
                [*guardian, str(program.grace), *program.arguments],
                env=program.env,
                cwd=program.cwd,
                pass_fds=inherited,
                start_new_session=True,
                **streams,
            )
        finally:
            for descriptor in (*inherited, *program.streams.values()):
                os.close(descriptor)
