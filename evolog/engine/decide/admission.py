"""Is this worker's objective the run's? One that isn't would mix its scores in with the others'.

A server has no objective of its own, so the first worker's becomes the run's. From then on a worker
is admitted only with the same fingerprint, or the same tag. One that differs can be *adopted*: it
makes the checks that `identity` asks for, just as a search does that is resumed after an edit.
"""

import hashlib
import sys
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import msgspec

from evolog.engine.decide import epochs, results
from evolog.engine.decide.commands import Adopt, Credentials
from evolog.engine.decide.driver import Recorder, Reply, answer
from evolog.engine.decide.identity import differences, listed
from evolog.engine.decide.planner import Planner
from evolog.engine.decide.preparation import Preparation, Step
from evolog.engine.decide.proposals import Plan
from evolog.engine.state import imports, steering
from evolog.engine.state.events import Identified
from evolog.engine.state.run import RunState
from evolog.errors import UsageError
from evolog.space import Space

_ADOPT = (
    "To go on with this worker's, start it with --adopt: it evaluates known points again, and the "
    "old results are kept if they hold."
)


def outline(space: Space) -> dict[str, str]:
    """A digest of each parameter, for a worker's credentials."""
    return {
        name: hashlib.sha256(msgspec.json.encode(data, order="sorted")).hexdigest()[:12]
        for name, data in space.to_data().items()
    }


def admit(state: RunState, worker: Credentials, is_idle: Callable[[], bool]) -> Identified | None:
    """Raise unless a worker may take part, and return what the log is to learn from it."""
    _check_problem(state, worker)
    objective, (parts, choices) = state.objective(), msgspec.structs.astuple(worker.fingerprint)
    known = state.identity(objective.epoch)
    if worker.tag is None and objective.tag is not None and not (known and known.parts):
        raise UsageError(
            f"The run knows its objective only by the tag {objective.tag!r}, and this worker has "
            f"no tag. If it is the same objective, put that tag in the worker's file. {_ADOPT}"
        )
    if known is None:
        return Identified(objective.epoch, parts, choices)
    if names := _differences(state, known, worker):
        # With no result and no other worker, this is the fix for an objective that never worked.
        if not imports.has_worked(state) and is_idle():
            return Identified(objective.epoch, parts, choices)
        then = epochs.with_fingerprint(state, parts) if parts else None
        was = "" if then in (None, objective.epoch) else f" It is that of epoch {then}."
        raise UsageError(
            f"This worker's objective is not the run's. It differs in: {listed(names)}.{was} Give "
            f"it the same code and data as the other workers. {_ADOPT}"
        )
    more = {name: known.choices.get(name, {}) | labels for name, labels in choices.items()}
    everything = known.choices | more
    is_news = everything != known.choices or (parts and not known.parts)
    return Identified(objective.epoch, parts, everything) if is_news else None


def _check_problem(state: RunState, worker: Credentials) -> None:
    """No check can settle a difference in the space or the tag: those are the server's to set."""
    objective = state.objective()
    if state.cache.get(outline, (0,))[0] != objective.seq:
        state.cache[outline] = objective.seq, outline(state.space(objective))
    if (own := state.cache[outline][1]) != worker.space:
        raise UsageError(
            f"This worker's space is not the run's. It differs in: "
            f"{listed(differences(own, worker.space))}. Give it the server's [space], or start "
            "the server again with this one."
        )
    if worker.tag not in (None, objective.tag):
        has = "none" if objective.tag is None else repr(objective.tag)
        raise UsageError(
            f"This worker's objective has the tag {worker.tag!r}, and the run's has {has}. Give "
            "it the run's objective and tag, or start the server again with this tag."
        )


def _differences(state: RunState, known: Identified, worker: Credentials) -> list[str]:
    parts, choices = worker.fingerprint.parts, worker.fingerprint.choices
    is_vouched_for = worker.tag is not None or not known.parts or known.parts == parts
    space = state.current_space()
    return ([] if is_vouched_for else differences(known.parts, parts or {})) + [
        f"the choice {label} of {name!r}"
        for name, labels in known.choices.items()
        for label, digest in labels.items()
        if name in space and space[name].holds(label) and choices.get(name, {}).get(label) != digest
    ]


class Round(NamedTuple):
    """Trials whose points a worker is to evaluate again. With none, it is to come back soon."""

    number: int
    trials: list[int]

    def folder(self, index: int) -> str:
        """What the folder of one of its checks is called."""
        return f"{self.trials[index]}-check-{self.number}-{index}"


class Adoption:
    """A search's preparation, with a worker in the place of an evaluator."""

    def __init__(self, recorder: Recorder, planner: Planner, command: Adopt, plan: Plan) -> None:
        _check_problem(recorder.state, command.worker)
        self._recorder, self._state, self._planner = recorder, recorder.state, planner
        self.worker = command.worker
        self._preparation = Preparation(recorder, command.worker.fingerprint, plan, command.outage)
        self._round: Round | None = None

    @property
    def is_current(self) -> bool:
        """Whether it waits for a round, and the ground has not shifted since that was given."""
        return self._round is not None and self._state.last_upheaval <= self._round.number

    def go_on(self, command: Adopt, reply: Reply) -> None:
        """Take a round's outcomes, unless they are a repeat, and answer with the next round."""
        checks, last = self._preparation.checks, self._round
        if last and (command.round, len(command.outcomes)) == (last.number, len(checks)):
            for index, outcome in enumerate(command.outcomes):
                results.settle_check(self._recorder, checks.popleft(), outcome, last.folder(index))
        elif last and checks:
            return answer(reply, last)
        self._round = None
        return self._advance(reply)

    def _advance(self, reply: Reply) -> None:
        preparation = self._preparation
        if preparation.checks or preparation.is_paused:
            self._round = Round(self._state.seq, [check.trial for check in preparation.checks])
            answer(reply, self._round)
        elif preparation.is_done:
            budget = steering.budget(self._state)
            results.adopt_checks(self._recorder, sys.maxsize if budget is None else budget)
            answer(reply)
        else:
            self._planner.think(preparation.think, partial(self._conclude, reply))

    def _conclude(self, reply: Reply, step: Callable[[], Step], upto: int) -> None:
        try:
            self._preparation.conclude(step())
            self._advance(reply)
        except Exception as error:
            answer(reply, error=error)
