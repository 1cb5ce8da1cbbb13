"""The channel by which other processes on this machine reach a run's holder.

It is a Unix socket, or a named pipe on Windows, under a random name that has nothing of the log's
path in it. The holder's notice (see `presence`) gives that name and two passwords, new for each
holder. A call is one connection and four messages, none of which is a pickle:

    caller's password, holder's password, request, reply

While nobody calls, the channel is a thread that sleeps.
"""

import asyncio
import logging
import secrets
import sys
import threading
import time
from collections.abc import Callable, Coroutine
from concurrent.futures import CancelledError, Future, wait
from contextlib import suppress
from itertools import count
from multiprocessing.connection import Client, Listener
from pathlib import Path
from typing import Any, TypeAlias

import msgspec

from evolog.engine.storage import presence
from evolog.engine.storage.locks import LONG_WAIT_SECONDS
from evolog.errors import UsageError

logger = logging.getLogger("evolog")

Respond: TypeAlias = Callable[[bytes], Coroutine[Any, Any, bytes]]
Line: TypeAlias = Any
"""A connection, whose class differs by system."""

PASSWORD_BYTES = 64
REQUEST_BYTES = 100_000_000
MOST_STRANGERS, GREETING_SECONDS = 64, 5.0
"""How many callers may be on the line without having given the password, and for how long."""
LOOK_SECONDS = 0.2
"""How often each side of a call that waits makes sure that there is still a holder."""
HURRIED_SECONDS = 0.0001
"""A thread that wants the GIL waits 5 ms for a busy objective, and a command wants it dozens of
times. So that wait is cut to this while a command is being carried out."""


class Notice(msgspec.Struct, frozen=True):
    """What a caller must know."""

    address: str
    callers: str
    holders: str


class Channel:
    """The holder's end. Calls wait until `answer_with` says who answers them."""

    def __init__(self) -> None:
        self.notice: bytes | None = None
        """None if the channel couldn't be opened, which is no reason for a run not to go on."""
        self._own = Notice(_address(), *(secrets.token_hex(PASSWORD_BYTES // 2) for _ in range(2)))
        self._loop, self._is_closed = asyncio.get_running_loop(), False
        self._respond: asyncio.Future[Respond] = self._loop.create_future()
        self._strangers = threading.Semaphore(MOST_STRANGERS)
        try:
            listener = Listener(self._own.address, backlog=MOST_STRANGERS * 2)
            if self._own.address.startswith("/"):
                Path(self._own.address).chmod(0o666)  # it is the password that admits
            self._listening = _start(self._listen, listener)
        except (OSError, RuntimeError, ValueError) as error:
            logger.warning("This run can't be steered from other processes: %s.", error)
        else:
            self.notice = msgspec.json.encode(self._own)

    def answer_with(self, respond: Respond) -> None:
        """Have requests answered by this, on the loop."""
        self._respond.set_result(respond)

    def close(self) -> None:
        """Take no more calls. Those that have no reply yet are cut off."""
        self._is_closed = True
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(self._respond.cancel)
        if self.notice:
            with suppress(OSError), Client(self._own.address):  # nothing else ends an `accept`
                self._listening.join(GREETING_SECONDS)

    def _listen(self, listener: Listener) -> None:
        with suppress(OSError), listener:  # whose file may have been cleared away
            while not self._is_closed:
                try:
                    self._take(listener.accept())
                except (OSError, RuntimeError):  # out of descriptors or of threads, for now
                    time.sleep(LOOK_SECONDS)

    def _take(self, line: Line) -> None:
        if self._is_closed or not self._strangers.acquire(blocking=False):
            line.close()
            return
        _HURRY.begin()
        try:
            _start(self._serve, line)
        except RuntimeError:
            _HURRY.end()
            self._strangers.release()
            raise

    def _serve(self, line: Line) -> None:
        try:
            with line, suppress(OSError, EOFError, CancelledError, RuntimeError):
                if self._admits(line):
                    line.send_bytes(self._own.holders.encode())
                    line.send_bytes(self._reply(line.recv_bytes(REQUEST_BYTES)))
        finally:
            _HURRY.end()

    def _admits(self, line: Line) -> bool:
        try:
            return bool(line.poll(GREETING_SECONDS)) and _says(line, self._own.callers)
        finally:
            self._strangers.release()

    def _reply(self, request: bytes) -> bytes:
        async def answered() -> bytes:
            return await (await asyncio.shield(self._respond))(request)

        reply: Future[bytes] = asyncio.run_coroutine_threadsafe(answered(), self._loop)
        while not wait([reply], LOOK_SECONDS).done and not reply.cancelled():
            if self._is_closed:
                raise EOFError
        return reply.result()


def call(path: Path, request: bytes) -> bytes:
    """The holder's reply. A ConnectionError leaves it open whether the request was carried out."""
    if len(request) > REQUEST_BYTES:
        raise UsageError(
            f"A live run takes at most {REQUEST_BYTES:,} bytes in one command, and this has "
            f"{len(request):,}. Send it in parts, or once the search has ended."
        )
    posted = presence.notice(path)
    if posted is None:
        raise ConnectionError("it shows no channel that this user may use")

    def await_message(line: Line) -> None:
        # The line of a dead holder stays open for as long as a process that it has forked lives.
        for looks in count():
            if line.poll(LOOK_SECONDS):
                return
            if looks == int(LONG_WAIT_SECONDS / LOOK_SECONDS):
                logger.warning("Waiting for the process that holds %s to answer.", path)
            if not presence.is_alive(path) or presence.notice(path) not in (posted, None):
                raise EOFError

    try:
        notice = msgspec.json.decode(posted, type=Notice)
        with Client(notice.address) as line:
            line.send_bytes(notice.callers.encode())
            await_message(line)
            if not _says(line, notice.holders):
                raise EOFError
            line.send_bytes(request)
            await_message(line)
            return line.recv_bytes()
    except (OSError, EOFError, ValueError, msgspec.MsgspecError) as error:
        raise ConnectionError(str(error) or "its channel broke off") from error


class _Hurry:
    """Keeps the interpreter's switch interval short while any call is being served."""

    def __init__(self) -> None:
        self._lock, self._calls, self._usual = threading.Lock(), 0, 0.0

    def begin(self) -> None:
        with self._lock:
            if not self._calls:
                self._usual = sys.getswitchinterval()
                sys.setswitchinterval(min(self._usual, HURRIED_SECONDS))
            self._calls += 1

    def end(self) -> None:
        with self._lock:
            self._calls -= 1
            if not self._calls:
                sys.setswitchinterval(self._usual + 1e-7)  # it is cut to whole microseconds


_HURRY = _Hurry()


def _says(line: Line, password: str) -> bool:
    return secrets.compare_digest(line.recv_bytes(PASSWORD_BYTES), password.encode())


def _address() -> str:
    # Linux has sockets with no file, which leave nothing behind after a kill.
    prefix = {"win32": "\\\\.\\pipe\\", "linux": "\0"}.get(sys.platform, "/tmp/")
    return f"{prefix}evolog-{secrets.token_hex(16)}"


def _start(target: Callable[..., None], *arguments: Any) -> threading.Thread:
    thread = threading.Thread(target=target, args=arguments, name="evolog channel", daemon=True)
    thread.start()
    return thread
