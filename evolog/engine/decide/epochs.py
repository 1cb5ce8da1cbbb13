"""Which problem a run is on, and which epoch that belongs to, as far as the user says so."""

from itertools import pairwise

from msgspec.structs import replace

from evolog.engine.decide.commands import Change, Open
from evolog.engine.decide.driver import Recorder
from evolog.engine.outcome import Status
from evolog.engine.state import imports
from evolog.engine.state.events import Identified, ObjectiveSet, Told
from evolog.engine.state.goals import VALUE, Goals, directions
from evolog.engine.state.lifecycle import Phase
from evolog.engine.state.run import RunState
from evolog.errors import UsageError
from evolog.space import Space


def on_open(state: RunState, given: Open) -> tuple[Space, ObjectiveSet]:
    """The problem that a run is opened with. What is left out is the logged one's."""
    if logged := state.latest(ObjectiveSet):
        noisy = logged.noisy if given.noisy is None else given.noisy
        return _amended(state, given, replace(under_tag(state, given.tag), noisy=noisy))
    if given.space is None:
        raise UsageError("There is no run in that file yet, so it needs a space.")
    goals = Goals(given.goal or directions("minimize"), given.constraints or {})
    return given.space, ObjectiveSet(0, given.tag, given.space.to_data(), goals, bool(given.noisy))


def on_change(state: RunState, given: Change) -> tuple[Space, ObjectiveSet]:
    """The problem after a change. A space, goal or constraints alone keep the epoch."""
    old, parts = state.objective(), given.fingerprint and given.fingerprint.parts
    ranks_anew = (given.space, given.goal, given.constraints) != (None, None, None)
    if given.tag is not None or (given.objective is None and ranks_anew):
        return _amended(state, given, under_tag(state, given.tag))
    known = with_fingerprint(state, parts) if parts else None
    epoch = state.next_epoch() if known is None or known == old.epoch else known
    tag = old.tag if given.objective is None else None
    return _amended(state, given, in_epoch(state, epoch, tag))


def under_tag(state: RunState, tag: str | None) -> ObjectiveSet:
    """The current problem, in a tag's epoch or a new one. None keeps the epoch."""
    old = state.objective()
    if tag is None or (old.tag is None and _is_unnamed(state, tag)):
        return replace(old, tag=old.tag if tag is None else tag, noticed=False)
    known = state.epoch_of(tag)
    return in_epoch(state, state.next_epoch() if known is None else known, tag)


def in_epoch(state: RunState, epoch: int, tag: str | None = None) -> ObjectiveSet:
    """The current problem in some epoch. If that has been before, what it knew of itself stays."""
    now = state.objective()
    then = state.last_problem(epoch) or ObjectiveSet(epoch, tag, now.space, now.goals)
    then = replace(then, space=now.space, refuted=now.refuted, seq=now.seq)
    return replace(then, goals=now.goals, noisy=now.noisy, noticed=False)


def with_fingerprint(state: RunState, parts: dict[str, str]) -> int | None:
    """The epoch that most recently had this fingerprint, if it still does."""
    matches = (event for event in state.backward(Identified) if event.parts == parts)
    return next((x.epoch for x in matches if state.identity(x.epoch) is x), None)


def belongs(state: RunState, trial: int) -> bool:
    """Whether a trial could run again under the current problem."""
    objective = state.objective()
    asked = state.asked(trial, objective)
    return asked.epoch == objective.epoch and state.space(objective).holds(asked.point)


def enter(recorder: Recorder, new: ObjectiveSet, space: Space | None = None) -> None:
    """Make this the current problem, and give up the interrupted trials that don't belong to it."""
    state = recorder.state
    old = state.latest(ObjectiveSet)
    space = space or state.current_space()
    if not (old and (old.epoch, old.tag) == (new.epoch, new.tag) and old.poses_same_problem(new)):
        recorder.record(new)
    objective = state.objective()
    state.bind(objective, space)
    for trial in state.unfinished(Phase.interrupted):
        asked = state.asked(trial, objective)
        if asked.epoch != new.epoch or not space.holds(asked.point) or trial in new.excluded:
            give_up(recorder, trial)


def give_up(recorder: Recorder, trial: int) -> None:
    """End an unfinished trial that can't run under the current problem."""
    recorder.record(Told(trial, Status.abandoned, error="The objective changed."))


def move_on(
    recorder: Recorder,
    new: ObjectiveSet,
    space: Space | None = None,
    parts: dict[str, str] | None = None,
) -> None:
    """Enter a problem in mid-run. A new epoch has the last one's fingerprint, or these parts."""
    state = recorder.state
    old, is_new = state.objective(), new.epoch == state.next_epoch()
    known = state.identity(old.epoch)
    enter(recorder, new, space)
    if is_new and (parts or (known and new.tag == old.tag)):
        parts = parts or (known.parts if known else None)
        recorder.record(Identified(new.epoch, parts, known.choices if known else {}))


def _is_unnamed(state: RunState, tag: str) -> bool:
    """Whether a tag names the current epoch: as the first, or as one that has only imports."""
    return not state.trials() or (state.epoch_of(tag) is None and imports.are_unclaimed(state))


def _amended(
    state: RunState, given: Open | Change, problem: ObjectiveSet
) -> tuple[Space, ObjectiveSet]:
    space, old = given.space or state.current_space(), problem.goals
    goal = given.goal or old.directions
    # Bare numbers belong to the first goal that was named after them.
    earlier = state.every(ObjectiveSet) if isinstance(given, Open) else [problem]
    firsts = [*(event.goals.first for event in earlier), next(iter(goal))]
    named = (new for before, new in pairwise(firsts) if before == VALUE != new)
    constraints = old.constraints if given.constraints is None else given.constraints
    goals = Goals(goal, constraints, old.bare or next(named, None))
    return space, replace(problem, space=space.to_data(), goals=goals)
