"""How a connection reaches a run that it doesn't hold."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from evolog.engine.state.events import Event


class Transport(ABC):
    """Carries what `wire` encodes. Its methods block, and several threads may call them at once.

    For a URL it is `evolog.service.client.Client(url, token)`. Making one does no I/O.

    A ConnectionError means that the run may be back soon: the caller tries again for a while, with
    the same request. Any EvologError, such as for a wrong token, goes to the user at once.
    """

    @abstractmethod
    def send(self, request: bytes) -> bytes:
        """Have the holder's `Session.respond` answer a request, and return its reply."""

    @abstractmethod
    def events(self, after: int) -> Sequence[Event]:
        """The next committed events beyond this seq, at once. None at all if there are no more."""

    @abstractmethod
    def close(self) -> None:
        """Let go of whatever is open."""
