"""A worker's settings."""

from pathlib import Path
from typing import NamedTuple

from evolog.engine.call import Function
from evolog.engine.decide.admission import outline
from evolog.engine.decide.commands import OUTAGE_SECONDS, Credentials, Fingerprint
from evolog.engine.evaluator import Concurrency, Evaluator
from evolog.fingerprint.reader import fingerprint, of_choices
from evolog.space import Space


class Setup(NamedTuple):
    """What a worker evaluates, and how."""

    objective: Function
    space: Space
    log: Path
    """Where the run's file would be on this machine. It is not opened."""
    in_place: Evaluator
    """For an objective that can't be sent to a process."""
    lease: float
    tag: str | None = None
    evaluator: Evaluator | None = None
    concurrency: Concurrency = 1
    batch: int | None = None
    outage: float = OUTAGE_SECONDS
    folders: Path | None = None
    adopts: bool = False

    def credentials(self) -> Credentials:
        """What the server is to know of the objective."""
        parts = fingerprint(self.objective, self.log) if self.tag is None else None
        digests = Fingerprint(parts, of_choices(self.space, self.log))
        return Credentials(digests, self.tag, outline(self.space))
