"""Random mixes of all that can happen to a run, held against a plain model of what must follow."""

import statistics
from collections import defaultdict
from contextlib import suppress

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from evolog import Choice, Float, History, Int, NothingToAsk
from evolog.api.defaults import REGISTRY
from evolog.engine.decide.commands import Add, Ask, Change, Retract, Tell
from evolog.engine.decide.proposer import Proposer
from evolog.engine.decide.verification import verify
from evolog.engine.outcome import Outcome
from evolog.engine.state.run import RunState
from evolog.engine.storage import codec
from evolog.inspect import population
from evolog.space import Space
from evolog.strategies import DE, GA, Grid, Random, Tracker
from evolog.testing.simulation import Simulation

SPACES = [
    {"x": Float(0, 1), "c": Choice(["a", "b"])},
    {"x": Float(0, 0.5), "c": Choice(["z", "a", "b"])},
    {"x": Float(0, 1), "c": Choice(["a", "b"]), "n": Int(1, 3)},
]
numbers = st.integers(0, 99)
SLOTS = 3


def stored(events):
    return [codec.decode(codec.encode(event)) for event in events]


def view(history):
    return list(history.trials), history.best, history.epoch, history.best_by_epoch


class Runs(RuleBasedStateMachine):
    """The model knows what each evaluation returned. The log says only which have ended."""

    strategy = None

    @initialize(noisy=st.booleans(), limit=st.sampled_from([None, 0.6]))
    def open(self, noisy, limit):
        self.noisy, self.limit = noisy, limit
        self.tag, self.space, self.sign = "0", SPACES[0], 1
        self.returned, self.outside, self.retracted, self.added = {}, [], set(), set()
        self.views, self.calls, self.budget = {}, 0, 0
        self.run = Simulation(self.strategy, **self.problem(), noisy=noisy)

    def problem(self):
        return {
            "space": Space(self.space),
            "goal": {"loss": "minimize" if self.sign > 0 else "maximize"},
            "constraints": {} if self.limit is None else {"size": (None, self.limit)},
            "tag": self.tag,
        }

    def result(self, trial, params, tag):
        self.calls += 1
        noise = self.calls * 7 % 5 if self.noisy else 0
        metrics = {"loss": 1000.0 * int(tag) + int(params["x"] * 16) + noise, "size": params["x"]}
        self.returned[trial] = tag, params, metrics
        return metrics

    def objective(self, params, trial):
        assert self.run.state.told(trial.id) is None, "a finished trial ran again"
        trial.report(1, params["x"])
        if trial.id % 7 == 6:
            raise ArithmeticError
        return self.result(trial.id, params, self.tag)

    @rule(more=st.integers(1, 8), finishes=st.booleans())
    def search(self, more, finishes):
        self.budget = self.run.state.trials() + more
        self.run.run(self.objective, self.budget, SLOTS)
        if finishes:
            history = self.run.finish()
            running = [trial.id for trial in history.trials if trial.status == "running"]
            assert running == [trial for trial, _ in self.outside]
            assert len(history.trials) == self.budget or history.stop_reason == "exhausted"
        assert self.run.state.trials() <= self.budget

    @precondition(lambda self: not isinstance(self.strategy, Grid))
    @rule()
    def ask(self):
        with suppress(NothingToAsk):  # at an adjusted budget
            self.outside.append((self.run.send(Ask()), self.tag))

    @precondition(lambda self: self.outside)
    @rule(n=numbers)
    def tell(self, n):
        trial, tag = self.outside.pop(n % len(self.outside))
        metrics = self.result(trial, self.run.history.trials[trial].params, tag)
        self.run.send(Tell(trial, Outcome.of(metrics)))

    @rule(n=numbers)
    def add(self, n):
        params = {name: p.nearest(n % 5 / 4) for name, p in self.space.items()}
        self.added.add(trial := self.run.state.trials())
        self.run.send(Add(params, Outcome.of(self.result(trial, params, self.tag))))

    @rule(n=numbers)
    def retract(self, n):
        history = self.run.history
        ended = [trial for trial in history.trials if trial.status != "running"]
        if ended:
            trial = history.best if history.best and n % 2 else ended[n % len(ended)]
            self.run.send(Retract(trial.id, "bogus"))
            self.retracted.add(trial.id)

    @rule(what=st.sampled_from(["tag", "space", "sign", "limit"]), n=numbers)
    def change(self, what, n):
        choices = {"tag": "012", "space": SPACES, "sign": [1, -1], "limit": [None, 0.2, 0.6]}[what]
        setattr(self, what, choices[n % len(choices)])
        self.run.send(Change(**self.problem()))

    @rule()
    def crash(self):
        events = stored(self.run.history.events)
        self.run = Simulation(self.strategy, **self.problem(), noisy=self.noisy, events=events)

    def counting(self):
        """The values that may compete, as a list of (trial, loss, size) for each point."""
        space, groups = Space(self.space), defaultdict(list)
        for trial in self.run.history.trials:
            if trial.status == "done" and trial.id not in self.retracted:
                tag, params, metrics = self.returned[trial.id]
                if tag == self.tag and space.holds(params):
                    key = space.key(params) if self.noisy else trial.id
                    groups[key].append((trial.id, metrics["loss"], metrics["size"]))
        return list(groups.values())

    @invariant()
    def best_is_the_models(self):
        candidates = []
        for group in self.counting():
            trials, losses, sizes = zip(*group, strict=True)
            lucky = self.noisy and len(group) == 1 and trials[0] not in self.added
            if self.limit is None or sizes[0] <= self.limit:
                candidates.append((lucky, self.sign * statistics.fmean(losses)))
        history = self.run.history
        expected = self.sign * min(candidates)[1] if candidates else None
        assert (history.best and history.best.value) == pytest.approx(expected)
        assert history.top(1) == [history.best] * bool(candidates)
        self.views[history.seq] = view(history)

    def teardown(self):
        if not hasattr(self, "run"):
            return
        state = RunState(stored(self.run.history.events))
        replayed = History(state, state.seq)
        assert {seq: view(replayed.at(seq)) for seq in self.views} == self.views
        counting = {trial for group in self.counting() for trial, _, _ in group}
        assert {trial.id for trial in population(replayed)} <= counting
        report = verify(replayed, REGISTRY.rebuild, {})
        assert report.ok, report
        proposer = Proposer.at(state, self.strategy, state.seq)
        proposer.hear()
        if replayed.best:
            assert proposer.standings.ranking.leader.metrics["loss"] == pytest.approx(
                replayed.best.value
            )


@pytest.mark.parametrize(
    "strategy", [DE(population=5), GA(population=4), Tracker(), Random(), Grid()], ids=type
)
def test_the_core_keeps_its_promises_through_anything(strategy):
    quick = settings(
        max_examples=30, stateful_step_count=30, derandomize=True, deadline=None, database=None
    )
    run_state_machine_as_test(type("Runs", (Runs,), {"strategy": strategy}), settings=quick)
