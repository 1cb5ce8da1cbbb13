"""A search that outlives its data: a classifier tuned on a moving window of a stream.

Each window is an epoch, so its scores never compete with another's. The search carries over what it
has learnt about where to look. Stop it at any moment and run it again to go on.
"""

import argparse
import asyncio
from functools import partial

import numpy as np
from sklearn.model_selection import cross_val_score
from sklearn.svm import SVC

import evolog
from evolog import Float
from evolog.strategies import Bayes, Random

SPACE = {"C": Float(0.01, 1000, log=True), "gamma": Float(0.01, 1000, log=True)}


def window(number, rows=300, sample=0):
    """Points on either side of a wave that gets shorter from one window to the next."""
    rng = np.random.default_rng([number, sample])
    X = rng.uniform(-1, 1, (rows, 2))
    return X, X[:, 1] + rng.normal(0, 0.05, rows) > 0.7 * np.sin(3 * 1.3**number * X[:, 0])


def accuracy(number, params):
    return cross_val_score(SVC(**params), *window(number), cv=3).mean()


async def follow(log, strategy, windows, trials):
    """The best parameters for each window."""
    async with evolog.open_run(log, SPACE, goal="maximize", strategy=strategy, seed=0) as run:
        for number in range(run.history.epoch, windows):
            total = (number + 1) * trials
            await run.optimize(partial(accuracy, number), tag=f"window {number}", trials=total)
    return [best.params for best in run.history.best_by_epoch.values()]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--windows", type=int, default=6)
    parser.add_argument("--trials", type=int, default=30, help="for each window")
    parser.add_argument("--log", default="drift.db")
    parser.add_argument("--charts", metavar="FOLDER")
    options = parser.parse_args()

    budget = options.windows, options.trials
    followed = asyncio.run(follow(options.log, Bayes(), *budget))
    random = asyncio.run(follow(None, Random(), *budget))

    print("Accuracy on points that no search saw\nwindow  followed  tuned once  random  untuned")
    for number, rivals in enumerate(zip(followed, random, strict=False)):
        models = [SVC(**params) for params in (rivals[0], followed[0], rivals[1], {})]
        unseen = window(number, rows=5000, sample=1)
        scores = [model.fit(*window(number)).score(*unseen) for model in models]
        print("{:6}  {:8.3f}  {:10.3f}  {:6.3f}  {:7.3f}".format(number, *scores))

    if options.charts:
        evolog.plots.progress(evolog.replay(options.log)).save(f"{options.charts}/drift.png")


if __name__ == "__main__":
    main()
