"""Which problem a run is on, and which epoch that belongs to."""

import logging

from msgspec.structs import replace

from evolog.engine.decide.commands import Change, Open, Start
from evolog.engine.decide.driver import Recorder
from evolog.engine.outcome import Status
from evolog.engine.state.events import ObjectiveSet, Told
from evolog.engine.state.goals import Goals, directions
from evolog.engine.state.lifecycle import Phase
from evolog.engine.state.run import RunState
from evolog.errors import UsageError
from evolog.space import Space

logger = logging.getLogger("evolog")


def on_open(state: RunState, given: Open) -> tuple[Space, ObjectiveSet]:
    """The problem that a run is opened with."""
    logged = state.latest(ObjectiveSet)
    space, constraints, noisy = given.space, given.constraints, given.noisy
    if space is None:
        if logged is None:
            raise UsageError("There is no run in that file yet, so it needs a space.")
        space = state.space(logged)
        constraints = logged.goals.constraints if constraints is None else constraints
        noisy = logged.noisy if noisy is None else noisy
    if logged and logged.goals.constraints and constraints is None:
        logger.warning(
            "The run had the constraints %s, and goes on with none. To keep them, give them again.",
            logged.goals.constraints,
        )
    goal = given.goal or (logged.goals.directions if logged else directions("minimize"))
    goals = Goals(goal, constraints or {})
    posed = ObjectiveSet(*_epoch(state, given.tag), space.to_data(), goals, bool(noisy))
    return space, _recognised(state, posed, given.fingerprint)


def on_start(state: RunState, given: Start) -> tuple[Space, ObjectiveSet]:
    """The problem that a search begins with: the same, under its function's tag."""
    old = state.objective()
    epoch, tag = _epoch(state, given.tag)
    if old.tag is None and not state.trials():  # the first tag names the first epoch
        epoch = old.epoch
    posed = replace(old, epoch=epoch, tag=tag, noticed=False)
    return state.space(old), _recognised(state, posed, given.fingerprint)


def on_change(state: RunState, given: Change) -> tuple[Space, ObjectiveSet]:
    """The problem after a change. A space, goal or constraints alone keep the epoch."""
    old = state.objective()
    space = given.space or state.space(old)
    goals = Goals(
        given.goal or old.goals.directions,
        old.goals.constraints if given.constraints is None else given.constraints,
    )
    ranks_anew = (given.space, given.goal, given.constraints) != (None, None, None)
    only_ranks = given.objective is None and ranks_anew
    epoch, tag = _epoch(state, given.fingerprint if given.tag is None else given.tag)
    if given.tag is None and tag == old.tag and not only_ranks:
        epoch = state.next_epoch()
    return space, ObjectiveSet(epoch, tag, space.to_data(), goals, old.noisy)


def enter(recorder: Recorder, space: Space, new: ObjectiveSet) -> None:
    """Make this the current problem, and give up the interrupted trials that don't belong to it."""
    state = recorder.state
    old = state.latest(ObjectiveSet)
    if not (old and (old.epoch, old.tag) == (new.epoch, new.tag) and old.poses_same_problem(new)):
        recorder.record(new)
    state.bind(state.objective(), space)
    for asked in map(state.asked, state.unfinished(Phase.interrupted)):
        if asked.epoch != new.epoch or not space.holds(asked.point):
            recorder.record(Told(asked.trial, Status.abandoned, error="The objective changed."))


def _epoch(state: RunState, tag: str | None) -> tuple[int, str | None]:
    """A tag's epoch, or a new one, and the tag. None keeps the current tag."""
    if tag is None and (current := state.latest(ObjectiveSet)):
        return current.epoch, current.tag
    epochs = {event.tag: event.epoch for event in state.every(ObjectiveSet)}
    return epochs.get(tag, state.next_epoch()), tag


def _recognised(state: RunState, posed: ObjectiveSet, fingerprint: str | None) -> ObjectiveSet:
    """The same problem, tagged with the fingerprint of the function that is about to run."""
    if fingerprint is None:
        return posed
    if posed.tag is None:  # results that came with no function are taken to be its own
        return replace(posed, tag=fingerprint)
    epoch, _ = _epoch(state, fingerprint)
    if epoch != posed.epoch and state.asks(posed.epoch):
        logger.warning(
            "The objective's code has changed, or its tag was left out. So the run is now in "
            "epoch %d, and the scores of epoch %d are set aside. If they still hold, keep them "
            "with tag=%r.",
            *(epoch, posed.epoch, posed.tag),
        )
    return replace(posed, epoch=epoch, tag=fingerprint)
