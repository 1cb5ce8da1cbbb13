"""Random mixes of all that can happen to a run, held against a plain model of what is best."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evolog import Choice, Float, Int
from evolog.api.defaults import REGISTRY
from evolog.api.history import History
from evolog.engine.decide.proposals import Plan, Wait
from evolog.engine.decide.verification import verify
from evolog.engine.outcome import Outcome
from evolog.engine.state.events import Asked
from evolog.engine.state.goals import Goals
from evolog.engine.state.run import Ledger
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
ACTIONS = ["ask"] * 5 + ["tell"] * 5 + ["fail", "add", "retract", "tag", "space", "goal", "restart"]
steps = st.lists(st.tuples(st.sampled_from(ACTIONS), st.integers(0, 99)), min_size=40, max_size=90)


class Driver:
    """Acts on a run, and keeps its own account of what must come out."""

    def __init__(self, strategy, restarts):
        self.strategy, self.restarts = strategy, restarts
        self.tag_now, self.space_now, self.goal_now = "0", SPACES[0], "minimize"
        self.trials, self.open, self.values = [], [], {}
        self.run = self._opened([])

    def ask(self, _):
        decision = self.run.core.decide(Plan(outside=True))
        if not isinstance(decision, Wait):
            asked = self.run.core.enact(decision)
            self.trials.append((self.tag_now, asked.point))
            self.open.append(asked.trial)

    def tell(self, n):
        if self.open:
            trial = self.open.pop(n % len(self.open))
            self.values[trial] = self._value(trial, n)
            self.run.core.tell(trial, Outcome.of(self.values[trial]))

    def fail(self, n):
        if self.open:
            self.run.core.tell(self.open.pop(n % len(self.open)), Outcome.failure("no"))

    def add(self, n):
        params = {name: p.nearest(n / 99) for name, p in self.space_now.items()}
        trial = len(self.trials)
        self.trials.append((self.tag_now, params))
        self.values[trial] = self._value(trial, n)
        self.run.core.add(params, Outcome.of(self.values[trial]))

    def retract(self, n):
        if self.trials:
            self.run.core.retract(trial := n % len(self.trials), "bogus")
            self.values.pop(trial, None)
            self.open = [other for other in self.open if other != trial]

    def tag(self, n):
        self.tag_now = str(n % 3)
        self._change()

    def space(self, n):
        self.space_now = SPACES[n % len(SPACES)]
        self._change()

    def goal(self, n):
        self.goal_now = ["minimize", "maximize"][n % 2]
        self._change()

    def restart(self, _):
        if self.restarts:
            self.run = self._opened(stored(self.run.history))

    def counting(self):
        """The values that may compete, by trial."""
        space = Space(self.space_now)
        return {
            trial: value
            for trial, value in self.values.items()
            if self.trials[trial][0] == self.tag_now and space.holds(self.trials[trial][1])
        }

    def _value(self, trial, n):
        return 1000.0 * int(self.trials[trial][0]) + n

    def _change(self):
        core, space = self.run.core, Space(self.space_now)
        core.change(space, core.pose(space, Goals.of(self.goal_now), False, self.tag_now))

    def _opened(self, events):
        problem = {"goal": self.goal_now, "tag": self.tag_now, "events": events}
        return Simulation(self.strategy, self.space_now, **problem)


def stored(history):
    return [codec.decode(codec.encode(event)) for event in history.events]


def state(history):
    return list(history.trials), history.best, history.epoch, history.best_by_epoch


def asks(history):
    return [(e.point, e.memo, e.origin) for e in history.events if isinstance(e, Asked)]


@pytest.mark.parametrize(
    "strategy", [DE(population=5), GA(population=4), Tracker(), Random(), Grid()], ids=type
)
@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(steps)
def test_the_replayed_state_is_the_live_one_and_no_score_crosses_an_epoch(strategy, steps):
    live, unbroken = Driver(strategy, restarts=True), Driver(strategy, restarts=False)
    states = {}
    for action, n in steps:
        for driver in (live, unbroken):
            getattr(driver, action)(n)
        history, counting = live.run.history, live.counting()
        pick = min if live.goal_now == "minimize" else max
        assert (history.best and history.best.value) == pick(counting.values(), default=None)
        states[history.seq] = state(history)

    replayed = History(Ledger(stored(history)), history.seq)
    assert {seq: state(replayed.at(seq)) for seq in states} == states
    assert {trial.id for trial in population(replayed)} <= counting.keys()
    assert asks(history) == asks(unbroken.run.history), "a restart changed the course of the run"
    assert verify(replayed, REGISTRY.rebuild, {}).ok
