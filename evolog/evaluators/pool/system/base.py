"""What running programs needs of an operating system."""

import socket
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Protocol

from msgspec import Struct


class Program(Struct, frozen=True):
    """What to start, and what it is given."""

    arguments: Sequence[str]
    env: Mapping[str, str]
    cwd: Path | None = None
    sockets: Sequence[int] = ()
    """It inherits these under the same numbers, and they stay open until the whole tree is gone."""
    streams: Mapping[str, int] = {}
    """Descriptors for its "stdin", "stdout" and "stderr". Without, it reads nothing, and writes
    where this process does."""
    grace: float = 0.0
    """The seconds from SIGTERM to the kill, where there is such a signal."""


class Keeper(Protocol):
    """Holds one program and its descendants, out of reach of a terminal's Ctrl-C.

    They die with this process, however that ends. One thread calls `start` and `wait`, which block.
    """

    def start(self) -> int:
        """The program's pid. Raises an OSError or a ValueError if it can't start."""

    def wait(self) -> int:
        """The program's exit code, once what it left running has been killed."""

    def kill(self) -> None:
        """Have the whole tree killed, without waiting. It may come before `start`, or twice."""

    def close(self) -> None:
        """Let go of a tree that has ended or never started. Call it on the thread that kills."""


class System(Protocol):
    """One operating system."""

    def keeper(self, program: Program) -> Keeper:
        """A keeper for a program. The program's sockets and streams are then the keeper's."""

    def inherited(self, number: int) -> socket.socket:
        """Within a program, one of its sockets. Its own children won't inherit it."""

    def describe_exit(self, code: int) -> str:
        """How a process ended, to follow its name in a sentence."""

    def is_preemption(self, code: int) -> bool:
        """Whether a process was asked to end, as by a batch system, and so is not to blame."""

    def find_program(self, name: str, folder: Path) -> Path | None:
        """The file that runs when a program of this name is started in this folder."""

    def is_program(self, file: Path) -> bool:
        """Whether a file can be started."""

    def sync(self, file: Path) -> None:
        """Put a new file on the disk for good."""
