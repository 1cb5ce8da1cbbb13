"""Deriving a run's choices again from its own log."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from evolog.engine.decide.proposals import derive
from evolog.engine.decide.proposer import Proposer
from evolog.engine.state.events import Asked, Opened, Origin, Proposed, StrategySet
from evolog.engine.state.snapshot import Snapshot
from evolog.engine.strategy import Strategy

_GIVEN = (Origin.start, Origin.enqueued, Origin.added, Origin.check)


class Difference(NamedTuple):
    """A logged choice that comes out otherwise now."""

    seq: int
    trial: int | None
    logged: object
    derived: object

    def __str__(self) -> str:
        trial = "" if self.trial is None else f" (trial {self.trial})"
        return f"Event {self.seq}{trial} has {self.logged}, but now it comes out as {self.derived}."


class Report(NamedTuple):
    """What `verify` found."""

    checked: int
    """How many proposals were derived again and agreed."""
    difference: Difference | None
    """The first that didn't."""
    changes: list[str]
    """How versions and platform differ between the run's openings and here."""

    @property
    def ok(self) -> bool:
        """Whether every proposal was derived again."""
        return self.difference is None

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        verdict = self.difference or f"All {self.checked:,} proposals were derived again."
        return "\n".join([str(verdict), *self.changes])


def proposers(
    history: Snapshot, moments: Iterable[int], rebuild: Callable[[StrategySet], Strategy]
) -> Iterator[Proposer | None]:
    """The proposer after each of these events, or None before there was a strategy."""
    proposer, logged, strategy = None, None, None
    for upto in moments:
        if (current := history.run_state.latest(StrategySet, upto)) is not logged:
            proposer, logged, strategy = None, current, rebuild(current) if current else None
        if strategy is not None:
            proposer = Proposer.at(history.run_state, strategy, upto, proposer)
        yield proposer


def verify(
    history: Snapshot, rebuild: Callable[[StrategySet], Strategy], environment: dict[str, str]
) -> Report:
    """Compare every choice that the user didn't make with what the logged facts lead to."""
    events = [
        event
        for event in history.events
        if isinstance(event, Proposed) and event.origin not in _GIVEN
    ]
    changes = _changes(history, environment)
    before = proposers(history, (event.seq - 1 for event in events), rebuild)
    for checked, (event, proposer) in enumerate(zip(events, before, strict=True)):
        derived = None
        if proposer and event.repeats is not None and event.origin is Origin.watch:
            derived = {
                "point": proposer.ranking.asked(event.repeats).point
            }  # any known one will do
        elif proposer:
            proposer.hear(event.heard)
            derived = derive(proposer, event.origin)
        for field in derived or ["point"]:
            logged, now = getattr(event, field), derived and derived[field]
            if logged != now:
                trial = event.trial if isinstance(event, Asked) else None
                return Report(checked, Difference(event.seq, trial, logged, now), changes)
    return Report(len(events), None, changes)


def _changes(history: Snapshot, here: dict[str, str]) -> list[str]:
    lines = (
        f"The run used {name} {version}, and this is {here.get(name)}."
        for opened in history.run_state.every(Opened)
        for name, version in opened.environment.items()
        if version != here.get(name)
    )
    return list(dict.fromkeys(lines))
