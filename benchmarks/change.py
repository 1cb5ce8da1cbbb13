"""How often a change is noticed under noise, and how often one is seen where there is none."""

import itertools
import logging
import random
import statistics
from functools import partial

from benchmarks import harness
from evolog import Float
from evolog.engine.decide.commands import Fingerprint
from evolog.strategies import DE, GA, Random, Tracker
from evolog.testing.simulation import Simulation, simulate

SEEDS = range(1000, 1200)
"""Tuning used seeds below 200."""
PLANE = {"x": Float(-5, 5), "y": Float(-5, 5)}
NOISES = {
    "Normal": lambda rng, value: value + rng.gauss(0, 1),
    "Rounded to whole numbers": lambda rng, value: round(value / 10 + rng.gauss(0, 1)),
    "Growing with the score": lambda rng, value: value + rng.gauss(0, 1 + value / 3),
    "Heavy tails (t, 3 degrees)": lambda rng, value: (
        value + rng.gauss(0, 1) / rng.gammavariate(1.5, 2) ** 0.5
    ),
}


def edit(noise, shift, seed):
    """Whether an edit after 200 trials opens an epoch, and how many checks that took."""
    rng, run = random.Random(seed), Simulation(DE(), PLANE, seed=seed)

    def loss(params, offset):
        return noise(rng, params["x"] ** 2 + params["y"] ** 2) + offset

    for trials, code, offset in ((200, "old", 0), (201, "new", shift)):
        fingerprint = Fingerprint({"code of loss": code})
        history = run.search(partial(loss, offset=offset), trials, fingerprint=fingerprint)
    return history.epoch, sum(event.kind == "checked" for event in history.events)


def drift(strategy, distance, seed):
    calls, rng = itertools.count(), random.Random(seed)

    def height(params):
        centre = 30 + distance * next(calls) / 400
        return 10 - ((params["x"] - centre) / 10) ** 2 + rng.gauss(0, 0.3)

    options = {"trials": 400, "goal": "maximize", "noisy": True, "watch": 10, "seed": seed}
    return simulate(strategy, height, {"x": Float(0, 100)}, **options)


def share(flags):
    return f"{statistics.fmean(flags):.1%}"


def main():
    logging.disable(logging.WARNING)
    rows = []
    for name, noise in NOISES.items():
        runs = [[edit(noise, shift, seed) for seed in SEEDS] for shift in (0, 5, -5)]
        checks = statistics.fmean(count for _, count in runs[0])
        rows.append([name, *(share(epoch for epoch, _ in each) for each in runs), f"{checks:.1f}"])
    harness.print_table(["Noise", "No shift", "5 worse", "5 better", "Checks with no shift"], rows)
    rows = []
    for strategy in (DE(), GA(), Random(), Tracker()):
        moving, steady = ([drift(strategy, way, seed) for seed in SEEDS] for way in (40, 0))
        near = (bool(h.best and abs(h.best.params["x"] - 70) < 10) for h in moving)
        opened = (share(h.epoch > 0 for h in runs) for runs in (moving, steady))
        rows.append([type(strategy).__name__, *opened, share(near)])
    harness.print_table(["Strategy", "An epoch, with drift", "Without", "Best within 10"], rows)


if __name__ == "__main__":
    main()
