"""Handing out trials to be evaluated elsewhere: for `ask`, and for a served run's workers."""

import sys
from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from evolog import checks
from evolog.engine.decide import admission, epochs, results, rules, steer, visits
from evolog.engine.decide.commands import Adopt, Ask, Offer, Report, WorkerAsk
from evolog.engine.decide.driver import Recorder, Reply, answer
from evolog.engine.decide.leases import LOSSES_BEFORE_ALONE, MOST_LOSSES, Leases, losses
from evolog.engine.decide.planner import Planner
from evolog.engine.decide.proposals import Decision, Plan, Wait
from evolog.engine.decide.pruning import Judge, Pauser
from evolog.engine.outcome import Status
from evolog.engine.state import steering
from evolog.engine.state.blocks import Asks
from evolog.engine.state.events import (
    Event,
    Keyed,
    Paused,
    Reported,
    Retried,
    Stopped,
    Told,
)
from evolog.engine.state.lifecycle import Phase
from evolog.engine.state.snapshot import Snapshot
from evolog.errors import MalformedResult, NothingToAsk, UsageError

LONGEST_LEASE = 1e9
_CANT_PAUSE = (
    "A served run can't use FreezeThaw: a paused trial goes on from its folder, and the next "
    'worker may not have that. Set pruner = "halving" or false, or search with the Dask evaluator.'
)
_KILLER = (
    f"Its worker fell silent {MOST_LOSSES} times while it got no further, so it may well kill "
    "them. If it only takes longer than its lease, renew that or ask for a longer one."
)


class Desk:
    """Answers an ask with, in this order: a trial whose lease ran out, a new one, or why not."""

    def __init__(
        self,
        recorder: Recorder,
        planner: Planner,
        decisions: steer.Decisions,
        again: Callable[[Ask, Reply], None],
    ) -> None:
        """`again` has an ask taken up once more, ahead of all other commands."""
        self._recorder, self._state, self._planner = recorder, recorder.state, planner
        self._decisions, self._again, self._leases = decisions, again, Leases(recorder)
        self.plan = Plan(outside=True)
        self.is_reviewed = False
        """Whether the results have been held against this plan's `allow`."""
        self.is_visited = False
        self._is_served, self._began = False, 0.0
        self._judge: Judge | None = None
        self._reason: str | None = None
        """Why a served run has no more points, while its last trials are out."""
        self._adoptions: list[admission.Adoption] = []

    def offer(self, terms: Offer) -> None:
        """Hand out trials on these terms from now on."""
        self.plan, self.is_reviewed = replace(terms.plan, outside=True), False
        if terms.planned:
            registry = self._planner.registry
            if isinstance(rules.pruner_for(self._state, registry, terms.pruner), Pauser):
                raise UsageError(_CANT_PAUSE)
            rules.use_allow(self._recorder, self.plan)
            pruner = rules.use_pruner(self._recorder, registry, terms.pruner)
            self._judge = Judge(pruner, self._state, self.plan.window) if pruner else None
            self._is_served, self._began = True, self._recorder.driver.monotonic()
            steer.begin(self._recorder, terms.planned)
            self._leases.renew_all()
            for trial in self._state.unfinished(Phase.interrupted):  # no evaluator will come
                self._leases.grant(trial, 0.0, self._is_served)

    def ask(self, command: Ask, reply: Reply, search: Plan | None) -> None:
        """Answer now or once the strategy has decided. `search` is the plan of one going on."""
        if command.expires is not None:
            checks.number("expires", command.expires, 0.001, LONGEST_LEASE)
        if isinstance(command, WorkerAsk):
            self._admit(command)
        self._check_hold()
        if (trial := self._offer_again()) is not None:
            return self._hand_out(trial, command, reply)
        self._check_room()
        budget = self._budget(command)
        if budget is not None and self._state.trials() >= budget:
            raise self._nothing(f"All {budget:,} trials have been asked. Raise `trials` to go on.")
        if not (self.is_reviewed or search):
            if self.is_visited:
                visits.check_needs_no_code(self._state, self._planner.registry)
            rules.use_allow(self._recorder, self.plan)
            review = partial(rules.review, self._state, self.plan)
            return self._planner.think(review, partial(self._reviewed, command, reply))
        horizon = sys.maxsize if self._is_served else self._state.trials() + 1
        self._planner.prepare(horizon if budget is None else budget)
        plan = replace(self.plan, allow=search.allow) if search else self.plan
        seconds = self._recorder.driver.monotonic() - self._began
        return self._decisions.request(plan, seconds, partial(self._conclude, command, reply))

    def adopt(self, command: Adopt, reply: Reply) -> None:
        """Take a worker's adoption one round further."""
        self._adoptions = [x for x in self._adoptions if x.is_current]
        adoption = next((x for x in self._adoptions if x.worker == command.worker), None)
        if adoption is None:
            adoption = admission.Adoption(self._recorder, self._planner, command, self.plan)
            self._adoptions.append(adoption)
        adoption.go_on(command, reply)

    def report(self, command: Report) -> bool:
        """Take a sign of life, and say whether work on the trial should stop."""
        trial = results.handed_out(self._state, command.trial)
        step, value = command.step, command.value
        if (step is None) != (value is None):
            raise MalformedResult("A report has both a step and a value, or neither.")
        if self._state.phase(trial) is not Phase.outside:
            return True
        if command.expires != 0:
            self._leases.renew(trial, command.expires)
        elif not (lease := self._state.lease(trial)) or lease.seconds:
            self._leases.grant(trial, 0.0, self._is_served)
        if step is None or value is None or self._is_repeat(trial, step, value):
            return False
        self._recorder.record(Reported(trial, step, value))
        if is_pruned := bool(self._judge and self._judge.prunes(trial)):
            self._recorder.record(Told(trial, Status.pruned))
        return is_pruned

    def settle(self) -> None:
        """Record the end of a served run, once its last trial is in."""
        state = self._state
        if self._is_served and state.finished() == state.trials():
            budget = steering.budget(state)
            reason = "budget" if budget is not None and state.trials() >= budget else self._reason
            if reason and not Snapshot(state, state.seq).stop_reason:
                self._recorder.record(Stopped(reason))

    def _admit(self, command: WorkerAsk) -> None:
        news = admission.admit(self._state, command.worker, lambda: not self._leases.is_any_held())
        if news:
            self._recorder.record(news)

    def _is_repeat(self, trial: int, step: int, value: float) -> bool:
        """Whether this is the attempt's last report again, as when the reply to that was lost."""
        began, last = self._state.began_at(trial), self._state.curve(trial)[-1:]
        return any(x.seq > began and (x.step, x.value) == (step, value) for x in last)

    def _check_room(self) -> None:
        state = self._state
        most = self._is_served and state.last_steered and steering.adjusted(state, "concurrency")
        if most and state.trials() - state.finished() >= most:
            raise NothingToAsk(f"The concurrency is {most}, and that many trials are out.")

    def _check_hold(self) -> None:
        if hold := steering.hold(self._state):
            was = "is paused" if type(hold) is Paused else "has been stopped"
            raise NothingToAsk(f"The run {was}. `resume` lets it go on.", type(hold) is not Paused)

    def _budget(self, command: Ask) -> int | None:
        """A call's own `trials` bounds only that call, so that one may ask on after it."""
        if self._is_served:
            return steering.budget(self._state)
        adjusted = steering.adjusted(self._state, "trials")
        return command.trials if adjusted is None else adjusted

    def _offer_again(self) -> int | None:
        """Begin another attempt at a trial whose lease has run out, if one deserves that."""
        state, record = self._state, self._recorder.record
        while (trial := self._leases.expired()) is not None:
            if not epochs.belongs(state, trial):
                epochs.give_up(self._recorder, trial)
                continue
            lease = state.lease(trial)
            is_lost = bool(lease and lease.seconds)
            coming = Retried(trial, lost=is_lost, seq=state.seq)
            count = losses(state, coming) if self._is_served else 0
            if count < MOST_LOSSES:
                return record(replace(coming, alone=count >= LOSSES_BEFORE_ALONE)).trial
            record(Told(trial, Status.failed, error=_KILLER))
        return None

    def _nothing(self, why: str) -> NothingToAsk:
        self.settle()
        return NothingToAsk(why, is_over=self._state.finished() == self._state.trials())

    def _hand_out(self, trial: int, command: Ask, reply: Reply) -> None:
        if command.expires is not None:
            self._leases.grant(trial, float(command.expires), self._is_served)
        if command.key is not None:
            self._recorder.record(Keyed(command.key, trial))
        self._reason = None
        answer(reply, trial)

    def _reviewed(
        self, command: Ask, reply: Reply, review: Callable[[], Event | None], upto: int
    ) -> None:
        try:
            rules.enact(self._recorder, review())
            self.is_reviewed = True
            self._again(command, reply)
        except Exception as error:
            answer(reply, error=error)

    def _conclude(
        self, command: Ask, reply: Reply, decide: Callable[[], Decision], upto: int
    ) -> None:
        try:
            is_stale = self._decisions.drops(upto)
            if reply.done():
                return None
            if is_stale:
                return self._again(command, reply)
            decision = decide()
            if isinstance(decision, Wait) and upto < self._state.seq:  # a result may end the wait
                return self._again(command, reply)
            match self._planner.enact(decision):
                case Asks(trial=trial):
                    self._hand_out(trial, command, reply)
                case Wait.for_results:
                    raise NothingToAsk("The run is ordered, and waits for an earlier trial.")
                case Wait.idle:
                    self._reason = "exhausted"
                    raise self._nothing(
                        "The strategy has no point to offer: the space is exhausted, or it waits "
                        "for results. Tell those that are open, or widen the space."
                    )
                case Stopped(reason=reason):
                    self._reason = reason
                    raise self._nothing(f"The stop rule ({reason}) holds.")
                case _:  # a point was ruled out or an epoch opened: the trial is yet to come
                    self._again(command, reply)
        except Exception as error:
            answer(reply, error=error)
