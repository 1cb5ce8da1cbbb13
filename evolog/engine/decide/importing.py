"""Recording trials that have ended elsewhere, each of them once."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import chain, count, groupby
from operator import itemgetter

from msgspec.structs import replace

from evolog.engine.decide import epochs
from evolog.engine.decide.commands import Import, Past
from evolog.engine.decide.driver import Recorder
from evolog.engine.outcome import Status
from evolog.engine.state import imports
from evolog.engine.state.blocks import Asks, Manner, Tells, fitted
from evolog.engine.state.events import Event, ObjectiveSet, Origin, Reported, Retracted, Told
from evolog.engine.state.goals import Result, metrics_of
from evolog.engine.state.lifecycle import Phase
from evolog.engine.state.run import NOW, RunState
from evolog.space import Point, Space

DIGITS = ".9g"
"""Rows that agree this far are the same: spreadsheets and quick parsers change the last digits."""
BLOCK = 4096
"""The most trials in one row of the log."""

_DONE = Status.done


def record(recorder: Recorder, command: Import, among: int | None = None) -> None:
    """Carry out an import. `among` is the only epoch whose trials can be a row's twin."""
    state = recorder.state
    for event in [*events(state, command, among)]:  # so that an error leaves nothing recorded
        if isinstance(recorded := recorder.record(event), ObjectiveSet):
            state.bind(recorded, state.space(state.objective(recorded.seq - 1)))


def events(state: RunState, command: Import, among: int | None = None) -> Iterator[Event]:
    """What an import adds to the log, which is nothing the second time."""
    pairs = [*zip(command.rows, _twins(state, command.rows, among), strict=True)]
    for row, twin in pairs:
        if row.retraction is not None and twin is not None and state.phase(twin) is Phase.ended:
            yield Retracted(twin, row.retraction)
    if news := [row for row, twin in pairs if twin is None]:
        yield from _additions(state, news, *_epochs(state, pairs, command.epoch))


def as_past(state: RunState, trials: Sequence[int]) -> Iterator[Past]:
    """Ended trials of one epoch, in the form in which they could be imported."""
    problem = epochs.in_epoch(state, state.manner(trials[0]).epoch)
    aside = set[int]().union(*problem.outdated.values())
    for told in filter(None, map(state.told, trials)):
        trial, retracted = told.trial, state.retraction(told.trial)
        curve = [(report.step, report.value) for report in state.curve(trial)]
        end = told.status, told.result, told.extras, told.error, told.duration, curve
        reason = retracted.reason if retracted else None
        yield Past(state.asked(trial).point, *end, retraction=reason, is_set_aside=trial in aside)


def _twins(state: RunState, rows: Sequence[Past], among: int | None) -> list[int | None]:
    """For each row, the trial with the same point and result. A trial stands for one row only."""
    if not state.trials():
        return [None] * len(rows)
    key, known = _identity(state), defaultdict[Hashable, deque[int]](deque)
    for stretch in state.stretches(NOW):
        if among in (None, stretch.manner.epoch):
            points = state.points(stretch, state.objective_of(stretch.trials.start))
            for trial, point in zip(stretch.trials, points, strict=True):
                told = state.told(trial) or Told(trial, Status.running)
                known[key(point, told.status, told.result)].append(trial)
    lines = (known.get(key(row.point, row.status, row.result)) for row in rows)
    return [line.popleft() if line else None for line in lines]


def _identity(state: RunState) -> Callable[[Point, Status, Result], Hashable]:
    """A default is left out of a point's identity, since it may be given or changed later."""
    goals, spaces = state.objective().goals, map(state.space, state.every(ObjectiveSet))
    defaults = {(n, p.default) for x in spaces for n, p in x.items() if p.default is not None}

    def identity(point: Point, status: Status, result: Result) -> Hashable:
        metrics = metrics_of(result) if status is _DONE else {}
        values = [goals.metric(metrics, name, "") for name in goals.directions]
        given = sorted(point.items() - defaults if defaults else point.items())
        return (*[(name, _rounded(x)) for name, x in given], *map(_rounded, values))

    return identity


def _rounded(x: object) -> Hashable:
    if type(x) is float:
        return format(x + 0.0, DIGITS)
    return tuple(map(_rounded, x)) if type(x) is tuple else str(x)


def _epochs(
    state: RunState, pairs: Sequence[tuple[Past, int | None]], present: int
) -> tuple[dict[int, int], int]:
    """The run's epoch for each of the source's, and the one that the run is to end in.

    The source's present joins the run's, and each other epoch stays apart from all.
    """
    theirs, now = sorted({present, *(row.epoch for row, _ in pairs)}), state.objective().epoch
    if len(theirs) == 1:
        return {present: now}, now
    if not state.trials() and state.next_epoch() == 1:
        return dict(zip(theirs, count())), theirs.index(present)
    ours = {row.epoch: state.manner(twin).epoch for row, twin in pairs if twin is not None}
    if now not in ours.values():
        ours.setdefault(present, now)
    ours |= zip([x for x in theirs if x not in ours], count(state.next_epoch()))
    return ours, ours[present] if imports.are_unclaimed(state) else now


def _problems(
    state: RunState, rows: Sequence[Past], ours: dict[int, int], last: int
) -> dict[int, ObjectiveSet]:
    """The problem of each epoch, with the rows that are set aside in it."""
    now = state.objective()
    problems = {x: epochs.in_epoch(state, x) for x in range(max(ours.values()) + 1)}
    problems[now.epoch] = now
    if last != now.epoch and not state.trials():  # the run's tag is meant for the present
        problems[last] = replace(problems[last], tag=now.tag)
        problems[now.epoch] = replace(now, tag=None)
    aside = defaultdict[int, list[int]](list)
    for trial, row in enumerate(rows, state.trials()):
        if row.is_set_aside:
            aside[ours[row.epoch]].append(trial)
    for epoch, trials in aside.items():
        outdated = problems[epoch].outdated
        outdated = outdated | {"": outdated.get("", []) + trials}
        problems[epoch] = replace(problems[epoch], outdated=outdated)
    return problems


def _additions(
    state: RunState, rows: Sequence[Past], ours: dict[int, int], last: int
) -> Iterator[Event]:
    """The rows' events, with a change of epoch wherever they have one."""
    problems, posed = _problems(state, rows, ours, last), state.objective()
    first, unborn = state.trials(), state.next_epoch()
    runs = ((epoch, [*run]) for epoch, run in groupby(rows, lambda row: ours[row.epoch]))
    for epoch, run in chain(runs, [(last, [])]):
        if problems[epoch] is not posed:
            yield from (replace(problems[x], noticed=False) for x in (*range(unborn, epoch), epoch))
            posed, unborn = problems[epoch], max(unborn, epoch + 1)
        for start in range(0, len(run), BLOCK):
            block = run[start : start + BLOCK]
            yield from _asks(block, first, epoch, state.current_space())
            yield from _ends(block, first)
            first += len(block)


def _asks(rows: Sequence[Past], first: int, epoch: int, space: Space) -> Iterator[Asks]:
    manner = Manner(epoch, Origin.imported, outside=True)
    for beyond, run in groupby(rows, lambda row: row.is_set_aside or not space.holds(row.point)):
        for stray, alike in groupby((fitted(row.point, space) for row in run), itemgetter(1)):
            cells, own = [row for row, _ in alike], replace(manner, stray=stray, beyond=beyond)
            for block in [[row] for row in cells] if stray else [cells]:
                yield Asks(trial=first, space=space, rows=block, memos=b"", manner=own)
                first += len(block)


def _ends(rows: Iterable[Past], first: int) -> Iterator[Event]:
    for is_plain, run in groupby(enumerate(rows, first), lambda pair: _is_plain(pair[1])):
        if is_plain:
            trials, plain = zip(*run, strict=True)
            yield Tells(trials, [row.result for row in plain], [row.duration for row in plain])
            continue
        for trial, row in run:
            yield from (Reported(trial, step, value) for step, value in row.curve or ())
            yield Told(trial, row.status, row.result, row.extras, row.error, row.duration)
            if row.retraction is not None:
                yield Retracted(trial, row.retraction)


def _is_plain(row: Past) -> bool:
    has_more = row.extras or row.error or row.curve or row.retraction is not None
    return row.status is _DONE and not has_more
