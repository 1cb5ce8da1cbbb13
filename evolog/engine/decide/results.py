"""Turning outcomes into events: results from evaluators and from outside, and retractions."""

import math
import operator
from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from evolog.engine.decide.checking import Check
from evolog.engine.decide.driver import Recorder
from evolog.engine.decide.randomness import seed_of
from evolog.engine.outcome import Outcome, Status, storable
from evolog.engine.state.blocks import Asks
from evolog.engine.state.events import Asked, Checked, Origin, Retracted, Told
from evolog.engine.state.goals import VALUE, Goals
from evolog.engine.state.lifecycle import Phase
from evolog.engine.state.run import RunState
from evolog.engine.state.snapshot import strict
from evolog.errors import ConflictingResult, MalformedResult, UnknownTrial


def settle_check(recorder: Recorder, check: Check, outcome: Outcome, folder: str) -> Checked:
    """Record how a check ended, unless its trial has been retracted meanwhile."""
    told = judge(check.trial, outcome, recorder.state.objective().goals)
    # One that asks for a retry is no answer to the question.
    fingerprint = check.fingerprint if outcome.retry is False else None
    result = told.result, told.extras, told.error, told.duration
    checked = Checked(check.trial, told.status, *result, fingerprint, folder)
    return recorder.record(checked) if recorder.state.phase(check.trial) is Phase.ended else checked


def adopt_checks(recorder: Recorder, budget: int) -> None:
    """Make trials of the checks that opened this epoch, as far as the budget has room."""
    state, objective = recorder.state, recorder.state.objective()
    identity, asks = state.identity(objective.epoch), state.asks(objective.epoch)
    if identity is None or objective.seq > identity.seq or len(asks) >= len(identity.first):
        return
    for seq in identity.first[len(asks) :][: max(budget - state.trials(), 0)]:
        checked, trial = state.event(seq), state.trials()
        assert isinstance(checked, Checked)
        old = state.asked(checked.trial, objective)
        asked = Asked(trial=trial, epoch=objective.epoch, point=old.point, origin=Origin.check)
        seed = seed_of(state, old)
        asked = replace(asked, repeats=old.trial, seed=seed, folder=checked.folder)
        recorder.record(Asks.of(asked, state.current_space()))
        result = checked.result, checked.extras, checked.error, checked.duration
        recorder.record(Told(trial, checked.status, *result))


def tell(recorder: Recorder, trial: int, outcome: Outcome) -> int:
    """Record a result from outside. The same result a second time has no effect."""
    state = recorder.state
    trial = handed_out(state, trial)
    new, old = judge(trial, outcome, state.objective_of(trial).goals, True), state.told(trial)
    if old is None:
        recorder.record(new)
    elif _content(new) != _content(old):
        was = f"the result {old.result!r}" if old.status is Status.done else f"status {old.status}"
        raise ConflictingResult(
            f"Trial {trial} has already ended, with {was}. To correct that, retract it and add the "
            "right result."
        )
    return trial


def add(recorder: Recorder, params: Mapping[str, Any], outcome: Outcome) -> int:
    """Record a trial that was evaluated elsewhere."""
    state = recorder.state
    trial, objective = state.trials(), state.objective()
    point = state.space(objective).point(params)
    told = judge(trial, outcome, objective.goals, refuses=True)
    asked = Asked(trial=trial, epoch=objective.epoch, point=point, origin=Origin.added)
    recorder.record(Asks.of(replace(asked, outside=True), state.current_space()))
    recorder.record(told)
    return trial


def retract(recorder: Recorder, trial: int, reason: str) -> int:
    """Withdraw a result, or give up a trial that has none."""
    trial, reason = existing(recorder.state, trial), storable(str(reason))
    match recorder.state.phase(trial):
        case Phase.running:
            raise ConflictingResult(f"Trial {trial} is with an evaluator. Cancel it instead.")
        case Phase.outside | Phase.interrupted | Phase.paused:
            recorder.record(Told(trial, Status.abandoned, error=reason or None))
        case Phase.ended if (told := recorder.state.told(trial)) and not _is_given_up(told):
            recorder.record(Retracted(trial, reason))
    return trial


def judge(trial: int, outcome: Outcome, goals: Goals, refuses: bool = False) -> Told:
    """The event for an outcome. No score is a failure. If it `refuses`, a bad shape raises."""
    result = outcome.result
    is_sound = False
    if type(result) is float and len(goals.directions) == 1:
        is_sound = math.isfinite(result) and not goals.constraints  # the usual case, told cheaply
        result = result if VALUE in goals.directions else {goals.first: result}
    told = Told(trial, outcome.status, result, outcome.extras, outcome.error, outcome.duration)
    if is_sound or told.status is not Status.done or goals.score_of(told):
        return told
    if refuses and (missing := goals.missing(goals.read(told))):
        raise MalformedResult(missing)
    return replace(told, status=Status.failed, error=goals.flaw(goals.read(told)))


def handed_out(state: RunState, trial: int) -> int:
    """The id that a caller gave, if it is of a trial that no evaluator has."""
    if state.phase(trial := existing(state, trial)) is Phase.running:
        raise ConflictingResult(f"Trial {trial} is with an evaluator, which will give its result.")
    return trial


def existing(state: RunState, trial: int) -> int:
    """The id that a caller gave, if there is such a trial."""
    if not hasattr(trial, "__index__") or state.phase(trial) is Phase.unasked:
        raise UnknownTrial(
            f"There is no trial {trial!r}: the run has {state.trials()}, with ids from 0."
        )
    return operator.index(trial)


def _is_given_up(told: Told) -> bool:
    return told.status is Status.abandoned and not told.cancelled


def _content(told: Told) -> tuple[object, ...]:
    metrics = {name: "nan" if math.isnan(x) else x for name, x in told.metrics.items()}
    return told.status, metrics, strict(told.extras)
