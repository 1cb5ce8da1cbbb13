"""Deriving a run's choices again from its own log."""

from collections.abc import Callable, Iterable, Iterator
from itertools import tee
from typing import NamedTuple, cast

from evolog.engine.decide.proposals import Choice, derive
from evolog.engine.decide.proposer import Proposer
from evolog.engine.decide.refusals import seal
from evolog.engine.state.blocks import Asks, packed
from evolog.engine.state.events import Asked, Event, Opened, Origin, Proposed, StrategySet
from evolog.engine.state.snapshot import Snapshot
from evolog.engine.strategy import Proposal, Strategy

_GIVEN = (Origin.start, Origin.enqueued, Origin.added, Origin.imported, Origin.check)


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
    state, changes, checked = history.run_state, _changes(history, environment), 0
    ours, theirs = tee(filter(_is_derived, state.records(0, history.seq)))
    before = proposers(history, (record.seq - 1 for record in theirs), rebuild)
    for record, proposer in zip(ours, before, strict=True):
        if proposer and isinstance(record, Asks) and _agrees(proposer, record):
            checked += len(record.rows)
            continue
        for event in cast(Iterator[Proposed], record.events()):
            if proposer:
                proposer.advance(event.seq - 1)
            if difference := _difference(proposer, event):
                return Report(checked, difference, _revised(history, event, rebuild) + changes)
            checked += 1
    return Report(checked, None, changes)


def _is_derived(record: Event) -> bool:
    if isinstance(record, Asks):
        return record.manner.origin not in _GIVEN
    return isinstance(record, Proposed) and record.origin not in _GIVEN


def _agrees(proposer: Proposer, asks: Asks) -> bool:
    """Whether a whole block is what the strategy proposes."""
    if asks.manner.origin is not Origin.strategy or asks.manner.moved is not None:
        return False
    proposer.hear(asks.heard)
    block, offer = proposer.peek(len(asks.rows))
    is_same = (block, [*offer.rows]) == (asks.block, [*asks.rows])
    return is_same and packed(offer.memos) == asks.memos


def _difference(proposer: Proposer | None, event: Proposed) -> Difference | None:
    derived = _derived(proposer, event) if proposer else None
    for field in derived or ["point"]:
        logged, now = getattr(event, field), derived[field] if derived else None
        if logged != now:
            trial = event.trial if isinstance(event, Asked) else None
            return Difference(event.seq, trial, logged, now)
    return None


def _derived(proposer: Proposer, event: Proposed) -> Choice | None:
    if event.repeats is not None and event.origin is Origin.watch:  # any known point will do
        return {"point": proposer.standings.ranking.asked(event.repeats).point}
    proposer.hear(event.heard)
    if event.origin is not Origin.strategy:
        return derive(proposer, event.origin)
    block, offer = proposer.peek(1)
    if not offer.rows:
        return None
    proposal = Proposal(proposer.space.point_of(offer.rows[0]), offer.memos[0])
    is_moved = isinstance(event, Asked) and event.moved is not None
    if is_moved and cast(Asked, event).moved == seal(proposal, Proposal(event.point, event.memo)):
        return {"block": block}
    return {"point": proposal.point, "memo": proposal.memo, "block": block}


def _revised(
    history: Snapshot, event: Event, rebuild: Callable[[StrategySet], Strategy]
) -> list[str]:
    logged = history.run_state.latest(StrategySet, event.seq)
    if logged is None or logged.revision == (now := rebuild(logged).revision):
        return []
    return [
        f"The run used revision {logged.revision} of the strategy {logged.name}, and this is "
        f"{now}, which proposes other points. Verify it with the release that made it."
    ]


def _changes(history: Snapshot, here: dict[str, str]) -> list[str]:
    lines = (
        f"The run used {name} {version}, and this is {here.get(name)}."
        for opened in history.run_state.every(Opened)
        for name, version in opened.environment.items()
        if version != here.get(name)
    )
    return list(dict.fromkeys(lines))
