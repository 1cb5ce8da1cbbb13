"""Whatever two spaces and results are like, one run can learn from the other."""

import math
import random

import pytest

from evolog import Choice, Float, Int, Permutation, Shares
from evolog.api.defaults import REGISTRY
from evolog.engine.decide.verification import verify
from evolog.engine.state.events import Learned
from evolog.engine.storage import codec
from evolog.strategies import DE, GA, Bayes, Random
from evolog.testing import simulate

KINDS = [
    lambda **when: Float(-1, 1, **when),
    lambda **when: Float(1e-300, 1e300, log=True, **when),
    lambda **when: Float(-8e307, 8e307, **when),
    lambda **when: Float(0, 1e-300, **when),
    lambda **when: Float(0, 1, step=0.25, default=0.5, **when),
    lambda **when: Float(1, 1, **when),
    lambda **when: Int(-3, 3, **when),
    lambda **when: Int(1, 2**70, log=True, **when),
    lambda **when: Int(0, 2**70, **when),
    lambda **when: Choice([0, 1, 2.5], **when),
    lambda **when: Choice([None, "a", True, (1, 2), math.inf], default=None, **when),
    lambda **when: Choice({"f": min, "g": max}, **when),
    lambda **when: Float([0, 1], [1, 1], **when),
    lambda **when: Int(1, 4, shape=(2, 2), log=True, default=2, **when),
    lambda **when: Permutation(3, **when),
    lambda **when: Permutation([2, "a", 1], **when),
    lambda **when: Shares(2, **when),
    lambda **when: Shares(3, **when),
]
ODD_RESULTS = [math.inf, math.nan, 1e308, -1e308, 0, 0, 0]


def draw(rng):
    space = {"gate": Choice(rng.sample("uvwz", 3))}
    for name in rng.sample("abcd", 3):
        when = {"gate": space["gate"].values[0]} if rng.random() < 0.3 else None
        space[name] = rng.choice(KINDS)(when=when)
    names = rng.sample("pq", rng.randint(1, 2))
    goal = {name: rng.choice(["minimize", "maximize"]) for name in names}
    bounds = {"r": (0, 0.7)} if rng.random() < 0.5 else None
    return {"space": space, "goal": goal, "constraints": bounds, "noisy": rng.random() < 0.2}


@pytest.mark.parametrize("seed", range(30))
def test_any_run_can_learn_from_any_other(seed):
    rng = random.Random(seed)

    def objective(_):
        numbers = [rng.choice(ODD_RESULTS) if rng.random() < 0.2 else rng.random() for _ in "pq"]
        return dict(zip("pq", numbers, strict=True)) | {"r": [rng.random(), 0.5]}

    past = simulate(Random(), objective, trials=8, **draw(rng))
    strategy, problem = (Bayes(), DE(), GA())[seed % 3], draw(rng)
    history = simulate(strategy, objective, trials=4, learn_from=[past], **problem)
    assert len(history.trials) == 4
    assert all(history.space.holds(history.point(trial.id)) for trial in history.trials)
    assert verify(history, REGISTRY.rebuild, {}).ok
    event = history.run_state.latest(Learned)
    assert codec.decode(codec.encode(event)) == event
