"""How soon a command reaches a run, and what the channel costs a run that nobody steers.

A command's time is from the call to its return, and so includes its synced commit. The run is in
another process. The commands are `adjust`, `enqueue` and `add` in turn, at random moments.
"""

import argparse
import asyncio
import multiprocessing
import random
import statistics
import time
from contextlib import nullcontext, suppress
from itertools import cycle, islice
from unittest import mock

import evolog
from benchmarks import harness
from evolog.strategies import DE, Bayes, Random

SPACE = {f"x{n}": evolog.Float(-5, 5) for n in range(10)}
ENDLESS = 10**9
LONGEST_PAUSE = 0.04


def sphere(params):
    return sum(x * x for x in params.values())


async def asleep(params):
    await asyncio.sleep(3600)


async def brief(params):
    await asyncio.sleep(random.uniform(0.01, 0.03))
    return sphere(params)


async def instant(params):
    return sphere(params)


def spinning(params):
    end = time.perf_counter() + 1
    while time.perf_counter() < end:
        pass
    return sphere(params)


RUNS = {
    "Idle: one long trial": (asleep, Random, 1),
    "Busy: 64 in flight, of 20 ms each": (brief, DE, 64),
    "Saturated: 64 in flight, that take no time": (instant, DE, 64),
    "Bayes thinking, from trial 60 on": (sphere, Bayes, 1),
    "A CPU-bound Python objective in place": (spinning, Random, 1),
}


def search(name, log, trials=ENDLESS):
    objective, strategy, concurrency = RUNS[name]
    options = {"strategy": strategy(), "concurrency": concurrency, "progress": False, "tag": "a"}
    evolog.minimize(objective, SPACE, trials=trials, log=log, seed=0, **options)


def wait_for(log, trials):
    while True:
        with suppress(evolog.LogError):
            if len(evolog.replay(log).trials) >= trials:
                return
        time.sleep(0.2)


def milliseconds(log, count, pause):
    """Each command's times."""
    rng, point = random.Random(0), lambda: {name: rng.uniform(-5, 5) for name in SPACE}
    with evolog.connect(log) as run:
        commands = {
            "adjust": lambda: run.adjust(trials=ENDLESS),
            "enqueue": lambda: run.enqueue(point()),
            "add": lambda: run.add(params := point(), sphere(params)),
        }
        times = {name: [] for name in commands}
        for name in islice(cycle(commands), count):
            time.sleep(pause + rng.uniform(0, LONGEST_PAUSE))
            began = time.perf_counter()
            commands[name]()
            times[name].append(1000 * (time.perf_counter() - began))
    return times


def row(name, times):
    steering = times["adjust"] + times["enqueue"]
    figures = [f(each) for each in (steering, times["add"]) for f in (statistics.median, max)]
    return [name, *(f"{figure:.1f}" for figure in figures)]


def latencies(count):
    for name, (_, strategy, _) in RUNS.items():
        with harness.scratch() as log:
            holder = multiprocessing.get_context("spawn").Process(target=search, args=(name, log))
            holder.start()
            try:
                wait_for(log, 60 if strategy is Bayes else 1)
                yield row(name, milliseconds(log, count, 0))
            finally:
                holder.kill()
                holder.join()
    with harness.scratch() as log:
        search("Saturated: 64 in flight, that take no time", log, 1000)
        yield row("Closed, with 1,000 trials", milliseconds(log, count, 0.1))


def cost(trials, concurrency, has_channel):
    """The CPU seconds of a whole search."""
    without = mock.patch("evolog.api.session.Channel", return_value=None)
    options = {"strategy": DE(), "concurrency": concurrency, "progress": False, "tag": "a"}
    with harness.scratch() as log, nullcontext() if has_channel else without:
        began = time.process_time()
        evolog.minimize(instant, SPACE, trials=trials, log=log, seed=0, **options)
        return time.process_time() - began


def overheads(repeats):
    cost(10, 1, True)  # the imports
    for trials, concurrency in ((1, 1), (2000, 1), (20_000, 64)):
        pairs = [[cost(trials, concurrency, x) for x in (True, False)] for _ in range(repeats)]
        means = (
            harness.mean_and_error((1000 * x for x in each), 1) for each in zip(*pairs, strict=True)
        )
        yield [f"{trials:,}", concurrency, *means]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--commands", type=int, default=150)
    parser.add_argument("--repeats", type=int, default=7)
    given = parser.parse_args()
    if given.commands:
        header = ["The run", "`adjust`, `enqueue`: median ms", "Worst", "`add`: median ms", "Worst"]
        harness.print_table(header, [*latencies(given.commands)])
    if given.repeats:
        header = ["Trials", "In flight", "CPU ms with the channel", "Without"]
        harness.print_table(header, [*overheads(given.repeats)])
