"""Following rugged optima: the Generalized Moving Peaks Benchmark, in the form of CEC 2025.

Each peak is a rotated cone whose coordinates are stretched by ripples in their logarithm, so it has
local optima at every scale. The figure is the offline error, as in `moving_peaks`.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

from benchmarks import harness, tracking
from evolog.strategies import DE, Tracker

ENVIRONMENTS = 100
FIRST_SEED = 100  # tuning used seeds from 1000 on
BOX = (-50, 50)
TRAITS = {  # the range, and the standard deviation of a change
    "height": ((30, 70), 7),
    "widths": ((1, 12), 1),
    "angle": ((-math.pi, math.pi), math.pi / 9),
    "strength": ((0.1, 1), 0.2),
    "frequencies": ((0, 50), 10),
}


class Instance(NamedTuple):
    peaks: int = 10
    period: int = 5000
    dimensions: int = 5
    shift: float = 1


INSTANCES = {
    "F1": Instance(peaks=5),
    "F2": Instance(),
    "F3": Instance(peaks=25),
    "F4": Instance(peaks=50),
    "F5": Instance(peaks=100),
    "F6": Instance(period=2500),
    "F7": Instance(period=1000),
    "F8": Instance(period=500),
    "F9": Instance(dimensions=10),
    "F10": Instance(dimensions=20),
    "F11": Instance(shift=2),
    "F12": Instance(shift=5),
}
ENTRANTS = {
    "Tracker": tracking.Direct(Tracker(), is_vectorized=True),
    "Tracker, through the engine": tracking.Entrant(Tracker()),
    "Tracker, 16 in flight": tracking.Entrant(Tracker(), in_flight=16),
    "DE": tracking.Entrant(DE()),
}


class Landscape:
    """The peaks. Each attribute has a row for each."""

    def __init__(self, instance, seed):
        self._rng = rng = np.random.default_rng(seed)
        self._shift, count, dimensions = instance.shift, instance.peaks, instance.dimensions
        self.centres = rng.uniform(*BOX, (count, dimensions))
        shapes = {"widths": (count, dimensions), "frequencies": (count, 4)}
        for name, (bounds, _) in TRAITS.items():
            setattr(self, name, rng.uniform(*bounds, shapes.get(name, count)))
        self.rotations = self._bases = np.linalg.qr(rng.random((count, dimensions, dimensions))).Q

    def __call__(self, points):
        """The value at a point, or at each row of an array."""
        offsets = np.asarray(points)[..., None, :] - self.centres
        y = np.einsum("kij,...kj->...ki", self.rotations, offsets)
        logs, is_positive = np.log(np.abs(y) + (y == 0)), y > 0
        eta = self.frequencies.T[..., None]
        ripples = np.sin(np.where(is_positive, eta[0], eta[2]) * logs)
        ripples += np.sin(np.where(is_positive, eta[1], eta[3]) * logs)
        z = y * np.exp(self.strength[:, None] * ripples)
        return (self.height - np.sqrt((self.widths * z * z).sum(-1))).max(-1)

    def change(self):
        """Go on to the next environment."""
        steps = self._rng.standard_normal(self.centres.shape)
        steps *= self._shift / np.linalg.norm(steps, axis=1, keepdims=True)
        self.centres = mirrored(self.centres + steps, *BOX)
        for name, (bounds, deviation) in TRAITS.items():
            setattr(self, name, mirrored(self._rng.normal(getattr(self, name), deviation), *bounds))
        self.rotations = np.array([*map(self._turned, self._bases, self.angle)])

    def _turned(self, basis, angle):
        """A basis times the rotation of every plane of two axes, in a random order."""
        turned, cos, sin = basis.copy(), math.cos(angle), math.sin(angle)
        for plane in self._rng.permutation([*itertools.combinations(range(len(basis)), 2)]):
            turned[:, plane] = turned[:, plane] @ [[cos, sin], [-sin, cos]]
        return turned


def mirrored(values, low, high):
    values = np.where(values > high, 2 * high - values, values)
    return np.where(values < low, 2 * low - values, values)


def environments(instance, seed):
    """For each period, the objective and its highest value."""
    landscape = Landscape(instance, seed)
    for _ in range(ENVIRONMENTS):
        yield landscape, landscape.height.max()
        landscape.change()


def offline_error(entrant, name, seed):
    instance = INSTANCES[name]
    bounds = [BOX] * instance.dimensions
    periods = ENTRANTS[entrant](bounds, environments(instance, seed), instance.period, seed)
    return tracking.offline_error(periods, instance.period)


def main():
    parser = harness.parser(__doc__, ENTRANTS)
    parser.set_defaults(entrants=["Tracker"])
    parser.add_argument(
        "--instances", nargs="+", default=["F2", "F5", "F8", "F10", "F12"], choices=[*INSTANCES]
    )
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    seeds = range(FIRST_SEED, FIRST_SEED + options.seeds)
    cases = [*itertools.product(options.entrants, options.instances, seeds)]
    results = harness.measure(offline_error, cases, options)

    def cell(entrant, name):
        return harness.mean_and_error((results[entrant, name, seed] for seed in seeds), 2)

    rows = [[name, *(cell(e, name) for e in options.entrants)] for name in options.instances]
    harness.print_table(["Offline error", *options.entrants], rows)


if __name__ == "__main__":
    main()
