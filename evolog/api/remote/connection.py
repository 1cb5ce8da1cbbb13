"""A run as seen from a process that doesn't hold it."""

import asyncio
import os
import secrets
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from importlib import import_module
from typing import TypeVar

from msgspec.structs import replace

from evolog.api.controls import BlockingControls, Controls
from evolog.api.history import History
from evolog.api.messaging import wire
from evolog.api.messaging.transport import Transport
from evolog.api.options import as_path, checked_command
from evolog.api.portal import Opening
from evolog.api.remote.local import Local
from evolog.api.remote.reading import Mirror
from evolog.engine.decide.commands import Cancel, Command, Retract, Tell
from evolog.engine.state.events import Event
from evolog.errors import LogError, UsageError
from evolog.threads import on_thread

T = TypeVar("T")

LOCAL_SECONDS, SERVED_SECONDS = 10.0, 30.0
"""How long a holder that can't be reached gets to let go of the file, and a server to come back."""
FIRST_PAUSE, LONGEST_PAUSE = 0.005, 0.5
POLL_SECONDS = 0.05
EVENTS_AT_ONCE = 200

_HARMLESS_TWICE = (Tell, Retract, Cancel)


class Connection(Controls):
    """A run that this process needn't hold. Get one from `connect`.

    It has the methods of `Run`, apart from `optimize`. Objects among the choices are their labels.
    """

    def __init__(self, transport: Transport, name: str) -> None:
        self._transport, self._name, self._is_closed = transport, name, False
        self._reading = transport.reading if isinstance(transport, Local) else Mirror(transport)

    @property
    def history(self) -> History:
        """The run as committed so far. Taking it reads what is new, and blocks for that long."""
        try:
            return self._patiently(self._reading.history)
        finally:
            if self._is_closed:
                self._transport.close()

    async def _events(self, after: int) -> AsyncIterator[Event]:
        while True:
            is_last = self._is_closed
            history = await on_thread(lambda: self.history)
            for seq in range(after + 1, history.seq + 1):
                yield history.run_state.event(seq)
                if seq % EVENTS_AT_ONCE == 0:
                    await asyncio.sleep(0)
            if is_last or history.state in ("closed", "crashed"):
                return
            after = max(after, history.seq)
            await asyncio.sleep(POLL_SECONDS)

    async def _send(self, command: Command) -> wire.Answer:
        if self._is_closed:
            raise UsageError("The connection is closed. Use it inside its `with` block.")
        return await on_thread(self._deliver, checked_command(command))

    def _deliver(self, command: Command) -> wire.Answer:
        transport, request = self._transport, wire.encode_command(command)
        if command.key is None and not isinstance(command, _HARMLESS_TWICE):
            if reply := isinstance(transport, Local) and transport.send_if_unheld(request):
                return wire.decode_reply(reply)
            request = wire.encode_command(replace(command, key=secrets.token_urlsafe(12)))
        return self._patiently(lambda: wire.decode_reply(transport.send(request)))

    def _patiently(self, attempt: Callable[[], T]) -> T:
        pause, waited = FIRST_PAUSE, 0.0
        patience = LOCAL_SECONDS if isinstance(self._transport, Local) else SERVED_SECONDS
        while True:
            try:
                return attempt()
            except ConnectionError as error:
                if self._is_closed or waited > patience:
                    raise LogError(
                        f"The process that holds {self._name} can't be reached: "
                        f"{str(error).rstrip('.')}. A command may or may not have got there."
                    ) from error
            time.sleep(pause)
            pause, waited = min(2 * pause, LONGEST_PAUSE), waited + pause


def connect(
    run: str | os.PathLike[str], *, token: str | None = None
) -> Opening[Connection, BlockingControls]:
    """Steer a run, or ask and tell, from any process. `run` is its log, or a served run's URL.

    >>> import evolog
    >>> _ = evolog.minimize(lambda p: p["x"], {"x": evolog.Float(0, 1)}, trials=3, log="run.db")
    >>> with evolog.connect("run.db") as run:
    ...     trial = run.ask()
    ...     run.tell(trial.id, 0.31).value
    0.31

    Under `with` the methods block, and any thread may call them. Under `async with` they are
    awaited. Commands go to the process that holds the run. While there is none, they are written
    to the file, and callers that come at once wait their turn. A command is carried out once, even
    if the holder dies over it.

    To steer a log takes the right to write it. A URL takes its `token`, by default `EVOLOG_TOKEN`.
    """
    if is_url(run):
        client = import_module("evolog.service.client").Client
        reach = partial(client, run, token)
    elif token is not None:
        raise UsageError(f"A token goes with a URL, such as http://host:8471, and {run} is none.")
    else:
        reach = partial(Local, as_path(run).absolute())
    return Opening(partial(_connected, reach, str(run).partition("?")[0]), BlockingControls)


def is_url(run: object) -> bool:
    """Whether this names a served run, and not a file."""
    return isinstance(run, str) and run.lower().startswith(("http://", "https://"))


@asynccontextmanager
async def _connected(reach: Callable[[], Transport], name: str) -> AsyncIterator[Connection]:
    connection = Connection(await on_thread(reach), name)
    try:
        yield connection
    finally:
        connection._is_closed = True
        await on_thread(connection._transport.close)
