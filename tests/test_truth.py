"""Random lives of a run: edits, new data, settings, outages and kills. The best stays true."""

import itertools
import os
import random
import signal

import pytest

import evolog
from evolog import Float
from evolog.strategies import DE, GA, Random

SOURCE = """
def loss(params):
    harness()
    {harmless}
    gap = params["x"] - DATA["centre"]
    return {{"loss": {power} + params.get("shift", 0) + 1, "size": params["x"]}}
"""
ACTIONS = ["nothing", "harmless", "edit", "data", "limit", "allow", "grow", "outage", "kill"]


class Life:
    """What a user has in hand: code, data and settings. Each call is a process of its own."""

    def __init__(self, seed, folder):
        self.random, self.log = random.Random(seed), folder / "run.db"
        self.strategy = [DE(population=5), GA(population=5), Random()][seed % 3]
        self.code, self.centre = {"harmless": "pass", "power": "gap**2"}, 0
        self.space, self.limit, self.floor = {"x": Float(-5, 5)}, None, None
        self.trials, self.meanings = 0, {}

    def objective(self, harness=lambda: None):
        # The harness stands for the world outside, which no fingerprint sees.
        names = {"DATA": {"centre": self.centre}, "harness": iter(harness, 0).__next__}
        exec(SOURCE.format(**self.code), names)
        return names["loss"]

    def step(self, action):
        pick, options = self.random.choice, {}
        if action == "harmless":
            self.code["harmless"] = f"unused = {self.random.random()}"
        elif action == "edit":
            self.code["power"] = pick(["gap**2", "abs(gap)", "gap**4"])
        elif action == "data":
            self.centre = pick([-2, 0, 2])
        elif action == "limit":
            self.limit = pick([1, 3, 9])
            options["constraints"] = {"size": (None, self.limit)}
        elif action == "allow":
            self.floor = pick([-9, -3, -1])
        elif action == "grow":
            self.space["shift"] = Float(0, 1, default=0)
        self.trials += self.random.randint(8, 14)
        if action == "kill":
            self.call(options, kill_at=self.random.randint(0, 5))
        return self.call(options, down=range(1, 9) if action == "outage" else ())

    def call(self, options, kill_at=None, down=()):
        calls, floor = itertools.count(), self.floor

        def harness():
            if (n := next(calls)) == kill_at:
                os.kill(os.getpid(), signal.SIGKILL)
            if n in down:
                raise ConnectionError

        if not (pid := os.fork()):
            try:
                evolog.optimize(
                    self.objective(harness), self.space, goal={"loss": "minimize"}, seed=0,
                    trials=self.trials, log=self.log, strategy=self.strategy,
                    allow=floor and (lambda params: params["x"] > floor), **options,
                )  # fmt: skip
                os._exit(0)
            finally:
                os._exit(1)
        assert os.waitpid(pid, 0)[1] == (0 if kill_at is None else signal.SIGKILL)
        return evolog.replay(self.log)

    def is_eligible(self, trial):
        x = trial.params["x"]
        return (self.limit is None or x <= self.limit) and (self.floor is None or x > self.floor)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_the_best_is_true_and_no_result_that_holds_is_set_aside(seed, tmp_path):
    life, counted, meaning = Life(seed, tmp_path), set(), None
    for action in ["nothing", *life.random.choices(ACTIONS, k=10)]:
        history = life.step(action)
        today, best = life.objective(), history.best
        assert [trial.status for trial in history.trials] == ["done"] * life.trials
        ranked = history.top(life.trials)
        assert all(today(t.params)["loss"] == t.value and life.is_eligible(t) for t in ranked)
        if meaning != (meaning := (life.code["power"], life.centre)):
            counted = set()
        counted |= {trial.id for trial in history.trials if trial.epoch == history.epoch}
        eligible = [history.trials[id] for id in counted if life.is_eligible(history.trials[id])]
        assert {trial.id for trial in ranked} == {trial.id for trial in eligible}
        assert (best and best.value) == min((trial.value for trial in eligible), default=None)
    assert evolog.verify(life.log).ok
