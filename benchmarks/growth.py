"""Whether ten times the job costs about ten times as much, and how long a host's loop is held."""

import asyncio
import gc
import logging
import random
import socket
import time

import evolog
from benchmarks import harness
from evolog import Float
from evolog.pruners import Median
from evolog.strategies import GA, Random, Tracker
from evolog.testing import simulate

LINE = {"x": Float(0, 1)}


def timed(function):
    began = time.process_time()
    function()
    return time.process_time() - began


def front(size):
    goal = {"a": "minimize", "b": "maximize"}
    history = simulate(Random(), lambda p: {"a": p["x"], "b": p["x"]}, LINE, trials=size, goal=goal)
    return timed(lambda: history.pareto_front)


def epochs(size):
    async def search():
        async with evolog.open_run(None, LINE, strategy=Tracker(), seed=0) as run:
            for _ in range(size):
                for _ in range(5):
                    trial = await run.ask()
                    await run.tell(trial.id, trial.params["x"])
                await run.change_objective()

    return timed(lambda: asyncio.run(search()))


def reports(size):
    def loss(params, trial):
        for step in range(1, size + 1):
            trial.report(step, 1 / step - trial.id)
        return params["x"]

    return timed(lambda: simulate(Random(), loss, LINE, trials=10, pruner=Median()))


def noisy_best(size):
    async def search():
        async with evolog.open_run(None, LINE, strategy=Random(), noisy=True, seed=0) as run:
            for _ in range(size):
                trial = await run.ask()
                await run.tell(trial.id, trial.params["x"] + random.gauss(0, 0.1))
                assert run.history.best

    return timed(lambda: asyncio.run(search()))


async def longest_stall(work):
    """By how much, at most, a task that sleeps for a millisecond was woken late."""
    task, longest = asyncio.ensure_future(work), 0
    while not task.done():
        due = time.perf_counter() + 0.001
        await asyncio.sleep(0.001)
        longest = max(longest, time.perf_counter() - due)
    await task
    return longest


async def many_metrics(log):
    result = {"value": 1.0, **{f"m{n}": n / 7 for n in range(20_000)}}
    async with evolog.open_run(log, LINE, strategy=Random(), tag="v1") as run:
        return await longest_stall(run.optimize(lambda _: result, trials=20))


async def many_goals(log):
    goal, strategy = {f"g{n}": "minimize" for n in range(8)}, GA(population=2000)
    async with evolog.open_run(log, LINE, goal=goal, strategy=strategy, tag="v1") as run:
        search = run.optimize(lambda _: {name: random.random() for name in goal}, trials=2500)
        return await longest_stall(search)


async def first_best(log):
    async def loss(params):
        return params["x"]

    async def best():
        async with evolog.open_run(log) as run:
            return run.history.best

    async with evolog.open_run(log, LINE, strategy=Random(), tag="v1") as run:
        await run.optimize(loss, trials=100_000, concurrency=256)
    return await longest_stall(best())


async def lookup_beside_many_runs(_):
    async def one():
        async with evolog.open_run(None, LINE) as run:
            for _ in range(12):
                trial = await run.ask()
                await run.tell(trial.id, trial.params["x"])

    runs, waits = asyncio.gather(*(one() for _ in range(200))), []
    while not runs.done():
        began = time.perf_counter()
        await asyncio.get_running_loop().getaddrinfo("127.0.0.1", 0, flags=socket.AI_NUMERICHOST)
        waits.append(time.perf_counter() - began)
    await runs
    return max(waits)


def main():
    logging.disable(logging.WARNING)
    gc.disable()  # a full collection stalls any Python program, by the size of its heap
    jobs = {
        "`pareto_front`, points on it": (front, 5000),
        "Tracker, epochs": (epochs, 300),
        "`Median`, reports a trial": (reports, 500),
        "`history.best` after each noisy tell, tells": (noisy_best, 200),
    }
    rows = []
    for name, (job, size) in jobs.items():
        job(10)
        small, large = job(size), job(10 * size)
        rows.append([name, f"{size:,}", f"{small:.3f}", f"{large:.3f}", f"{large / small:.0f}"])
    harness.print_table(["Job", "Size", "Seconds", "At ten times the size", "Ratio"], rows)
    hosts = {
        "Results of 20,000 metrics": many_metrics,
        "8 goals and a population of 2,000": many_goals,
        "Opening 100,000 trials, and their first `best`": first_best,
        "`getaddrinfo` beside 200 runs of Bayes": lookup_beside_many_runs,
    }
    rows = []
    for name, host in hosts.items():
        with harness.scratch() as log:
            rows.append([name, f"{asyncio.run(host(log)) * 1000:.0f}"])
    harness.print_table(["Case", "Longest wait, ms"], rows)


if __name__ == "__main__":
    main()
