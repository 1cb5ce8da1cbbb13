"""Recording steering commands. The scheduler and the desk then follow the log."""

import logging

from evolog import checks
from evolog.engine.decide import results, starts
from evolog.engine.decide.commands import (
    Add,
    Adjust,
    Ask,
    Cancel,
    Command,
    Enqueue,
    Report,
    Retract,
    Tell,
)
from evolog.engine.decide.driver import Recorder
from evolog.engine.decide.planner import Conclude, Planner
from evolog.engine.decide.proposals import Plan
from evolog.engine.outcome import Status
from evolog.engine.state import steering
from evolog.engine.state.events import (
    Adjusted,
    Enqueued,
    Opened,
    Paused,
    Planned,
    Resumed,
    Stopped,
    Stopping,
    Told,
)
from evolog.engine.state.run import RunState
from evolog.errors import ConflictingResult, UsageError

logger = logging.getLogger("evolog")

MOST_SLOTS = 1_000_000
MOST_TRIALS = 10**15
MOST_DROPPED, STARVED_SECONDS = 2, 1.0
"""Once decisions in a row have gone stale so often and for so long, commands wait for the next."""
OVERTAKING = (Add, Adjust, Enqueue)
"""The commands that make a decision stale, and that a program may well send in a stream."""


class Decisions:
    """The strategy's decisions. One that a command has overtaken is dropped, and made again."""

    def __init__(self, recorder: Recorder, planner: Planner) -> None:
        self._state, self._driver, self._planner = recorder.state, recorder.driver, planner
        self._dropped, self._first_drop = 0, 0.0
        self.is_pending = False
        self.is_starved = False
        """Whether the one that is pending had better not be overtaken."""

    def request(self, plan: Plan, seconds: float, conclude: Conclude, most: int = 1) -> None:
        """As `Planner.request`. `conclude` begins by asking `drops`."""
        self.is_pending = True
        self.is_starved = (
            self._dropped >= MOST_DROPPED
            and self._driver.monotonic() >= self._first_drop + STARVED_SECONDS
        )
        self._planner.request(plan, seconds, conclude, most)

    def drops(self, upto: int) -> bool:
        """Whether the decision made at this event has gone stale, by steering or an added trial."""
        state, self.is_pending = self._state, False
        is_stale = upto < state.seq and (
            upto < state.last_steered or state.trials(upto) < state.trials()
        )
        if is_stale and not self._dropped:
            self._first_drop = self._driver.monotonic()
        self._dropped = self._dropped + 1 if is_stale else 0
        return is_stale


def key_of(command: Command) -> str | None:
    """The key that a command is logged under, which only a repeat of that command shares.

    A client may well give one request's id to both its ask and its tell, and must lose no result.
    """
    if command.key is None or isinstance(command, Ask):
        return command.key
    trial = f" {command.trial}" if isinstance(command, Tell | Report | Cancel | Retract) else ""
    return f"{type(command).__name__.lower()}{trial}: {command.key}"


def adjustment(command: Adjust, plan: Plan) -> Adjusted:
    """The event for an adjustment, if that is sound."""
    trials, slots = command.trials, command.concurrency
    if trials is None and slots is None:
        raise UsageError("There is nothing to adjust. Give trials, concurrency or both.")
    trials = trials if trials is None else checks.whole("trials", trials, 0, "", MOST_TRIALS)
    slots = slots if slots is None else checks.whole("concurrency", slots, 1, "", MOST_SLOTS)
    if slots and plan.window and slots > plan.window:
        raise UsageError(
            f"This search is ordered, with at most {plan.window} trials in flight. For {slots}, "
            f"stop it and start it again with ordered={slots}."
        )
    return Adjusted(trials, slots)


def enqueued(state: RunState, command: Enqueue, plan: Plan) -> Enqueued:
    """The event that puts a point in the queue. With an `allow`, this may take a while."""
    space, seed = state.current_space(), next(state.backward(Opened)).seed
    point = starts.completed(command.params, space, plan, seed, state.count(Enqueued))
    if not plan.allows(space, point):
        raise UsageError(f"`allow` refuses {space.params(point)}. Enqueue a point that it allows.")
    return Enqueued(point)


def cancel(recorder: Recorder, trial: int) -> int:
    """End a trial as abandoned, unless it is so already."""
    trial = results.existing(recorder.state, trial)
    told = recorder.state.told(trial)
    if told is None:
        recorder.record(Told(trial, Status.abandoned, error="It was cancelled.", cancelled=True))
    elif told.status is not Status.abandoned:
        raise ConflictingResult(
            f"Trial {trial} has already ended as {told.status}. To withdraw that, retract it."
        )
    return trial


def pause(recorder: Recorder) -> None:
    """Hold the run, also in place of a stop that has yet to end the search."""
    if type(steering.hold(recorder.state)) is not Paused:
        recorder.record(Paused())


def resume(recorder: Recorder) -> None:
    """Lift any hold."""
    if steering.hold(recorder.state):
        recorder.record(Resumed())


def stop(recorder: Recorder, is_searching: bool) -> None:
    """Ask the search to end. With none going on, there is nothing to wait for."""
    if type(steering.hold(recorder.state)) is not Stopping:
        recorder.record(Stopping())
    if not is_searching and steering.is_stopping(recorder.state):
        recorder.record(Stopped("asked"))


def begin(recorder: Recorder, planned: Planned | None) -> None:
    """Log a new search's plan, and say where earlier steering overrides it or gives way."""
    state, hold = recorder.state, steering.hold(recorder.state)
    for name in ("trials", "concurrency"):
        own, was = getattr(planned, name, None), steering.adjusted(state, name)
        if was is not None and own != was:
            stands = steering.adjusted(state, name, coming=planned) is not None
            how = "stays, until a call gives another value" if stands else f"gives way to {own}"
            logger.warning("%s=%d, as it was adjusted, %s.", name, was, how)
    if planned and planned.is_news_after(state.latest(Planned)):
        recorder.record(planned)
    if type(hold) is Paused:
        logger.warning("The run is paused. To go on: evolog resume %s", state.file or "RUN")
    elif hold and not steering.is_stopping(state):
        recorder.record(Resumed())
