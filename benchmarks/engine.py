"""What the engine itself costs: a 10-float sphere under the default DE, with default durability.

It measures wall time, so run it on a quiet machine. Entrants take turns; each figure is a median.
"""

import argparse
import asyncio
import os
import sqlite3
import statistics
import subprocess
import sys
import tracemalloc
from contextlib import closing
from functools import partial
from itertools import pairwise
from time import perf_counter

import numpy as np
import optuna
import rustuna
from scipy.optimize import differential_evolution

import evolog
from benchmarks import harness
from benchmarks.harness import scratch
from evolog.strategies import DE

NAMES = [f"x{i}" for i in range(10)]
SPACE = {name: evolog.Float(-5, 5) for name in NAMES}
ROUNDS = 5
SLOTS, NAP = 64, 0.02
BATCH, WIDTH = 256, 200
WIDE = {"x": evolog.Float(-5, 5, shape=WIDTH)}
SCIPY, VECTORIZED = "scipy's DE, in memory", "scipy's vectorized DE, 200 floats, in memory"


def sphere(params):
    return sum(x * x for x in params.values())


async def async_sphere(params):
    return sphere(params)


def suggested(trial):
    return {name: trial.suggest_float(name, -5, 5) for name in NAMES}


def peer(module, storage, path):
    """A peer's study with its random sampler, which is its fastest."""
    sampler = module.samplers.RandomSampler(seed=0)
    return module.create_study(
        storage=storage(str(path)), sampler=sampler, study_name="s", load_if_exists=True
    )


def optuna_journal(path):
    return optuna.storages.JournalStorage(optuna.storages.journal.JournalFileBackend(path))


PEERS = {
    "Rustuna, journal": partial(peer, rustuna, rustuna.storages.JournalFileStorage),
    "Rustuna, SQLite": partial(peer, rustuna, rustuna.storages.SQLite3Storage),
    "Optuna, journal": partial(peer, optuna, optuna_journal),
    "Optuna, SQLite": partial(peer, optuna, "sqlite:///{}".format),
}
RIVAL = "Rustuna, journal"


def timed(function, *arguments):
    started = perf_counter()
    function(*arguments)
    return perf_counter() - started


def run_ours(path, trials, concurrency=SLOTS, objective=async_sphere):
    return evolog.minimize(
        objective, SPACE, trials=trials, log=path, seed=0, strategy=DE(),
        concurrency=concurrency, progress=False,
    )  # fmt: skip


def run_peer(name, path, trials):
    PEERS[name](path).optimize(lambda trial: sphere(suggested(trial)), n_trials=trials)


def run_scipy(_, trials):
    bounds = [(-5, 5)] * len(NAMES)
    differential_evolution(
        lambda x: sum(v * v for v in x.tolist()), bounds,
        maxiter=trials // 150 - 1, tol=0, polish=False, rng=0,
    )  # fmt: skip


def run_batches(space, path, trials):
    def spheres(params):
        return sum((x * x).reshape(len(x), -1).sum(axis=1) for x in params.values())

    evolog.minimize(
        spheres, space, trials=trials, log=path, seed=0, strategy=DE(variant="rand/1/bin"),
        batch=BATCH, progress=False,
    )  # fmt: skip


def run_scipy_vectorized(_, trials):
    """With the same variant and population as ours."""
    differential_evolution(
        lambda x: (x * x).sum(axis=0), [(-5, 5)] * WIDTH, strategy="rand1bin",
        init=np.random.default_rng(0).uniform(-5, 5, (BATCH, WIDTH)), maxiter=trials // BATCH - 1,
        tol=0, polish=False, rng=0, vectorized=True, updating="deferred",
    )  # fmt: skip


def run_sqlite(path, trials):
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; CREATE TABLE t (x)")
        for _ in range(trials):
            db.execute("INSERT INTO t VALUES (?)", [bytes(500)])


def run_syncs(path, trials):
    with path.open("wb", buffering=0) as file:
        for _ in range(trials):
            file.write(bytes(500))
            os.fsync(file.fileno())


def throughput():
    entrants = {
        "evolog, concurrency 1": (partial(run_ours, concurrency=1), 3000),
        "evolog, concurrency 1, plain function": (
            partial(run_ours, concurrency=1, objective=sphere),
            3000,
        ),
        "evolog, concurrency 64": (run_ours, 30_000),
        "evolog, concurrency 64, in memory": (lambda _, n: run_ours(None, n), 30_000),
        "evolog, classic DE, `batch=256`": (partial(run_batches, SPACE), 400 * BATCH),
        "evolog, classic DE, `batch=256`, 200 floats": (partial(run_batches, WIDE), 100 * BATCH),
        **{name: (partial(run_peer, name), 300 if "journal" in name else 40) for name in PEERS},
        SCIPY: (run_scipy, 15_000),
        VECTORIZED: (run_scipy_vectorized, 100 * BATCH),
        "A bare SQLite commit": (run_sqlite, 3000),
        "A bare append and sync": (run_syncs, 3000),
    }
    rates = {name: [] for name in entrants}
    for _ in range(ROUNDS):
        for name, (run, trials) in entrants.items():
            with scratch() as path:
                rates[name].append(trials / timed(run, path, trials))
    medians = {name: statistics.median(values) for name, values in rates.items()}
    rows = [
        [
            name,
            f"{rate:,.0f}",
            f"{min(rates[name]):,.0f} to {max(rates[name]):,.0f}",
            f"{medians[VECTORIZED if '200' in name else SCIPY] / rate:,.2f}",
        ]
        for name, rate in medians.items()
    ]
    harness.print_table(["Entrant", "Trials a second", "Range", "Cost over scipy's"], rows)


async def napping(search):
    """The share of time that the slots spend in trials, and the loop's lag at p99, in ms."""
    naps, beats = [], []

    async def nap(params):
        started = perf_counter()
        await asyncio.sleep(NAP)
        naps.append(started)
        return sphere(params)

    async def heart():
        while True:
            beats.append(perf_counter())
            await asyncio.sleep(0.001)

    beating = asyncio.create_task(heart())
    await search(nap)
    beating.cancel()
    # Only the nominal 20 ms counts as work: a sleep that a busy loop prolongs doesn't.
    busy = len(naps) * NAP / (SLOTS * (max(naps) + NAP - min(naps)))
    lags = [later - earlier - 0.001 for earlier, later in pairwise(beats)]
    return busy, 1000 * statistics.quantiles(lags, n=100)[-1]


async def nap_ours(path, nap):
    async with evolog.open_run(path, SPACE, strategy=DE(), seed=0) as run:
        await run.optimize(nap, trials=SLOTS * 150, concurrency=SLOTS)


async def nap_peer(name, path, nap):
    study = PEERS[name](path)

    async def slot():
        for _ in range(5):
            trial = study.ask()
            study.tell(trial.number, await nap(suggested(trial)))

    await asyncio.gather(*(slot() for _ in range(SLOTS)))


def busy():
    entrants = {"evolog": nap_ours} | {n: partial(nap_peer, n) for n in PEERS if "journal" in n}
    rows = []
    for name, search in entrants.items():
        results = []
        for _ in range(ROUNDS if name == "evolog" else 1):
            with scratch() as path:
                results.append(asyncio.run(napping(partial(search, path))))
        share, lag = map(statistics.median, zip(*results, strict=True))
        rows.append([name, f"{share:.0%}", f"{lag:,.1f}"])
    harness.print_table(["64 evaluations of 20 ms", "Busy", "Loop's lag at p99, ms"], rows)


def growth():
    def cost(trials):
        with scratch() as path:
            return 1e6 * timed(run_ours, path, trials) / trials

    rounds = [(cost(10_000), cost(100_000)) for _ in range(3)]
    short, long = map(statistics.median, zip(*rounds, strict=True))
    row = [f"{short:.1f}", f"{long:.1f}", f"{long / short:.2f}"]
    harness.print_table(["µs a trial at 10,000", "At 100,000", "Ratio"], [row])


def size():
    trials, held = 20_000, []

    async def weighing(params):
        held[:] = [tracemalloc.get_traced_memory()[0]]
        return sphere(params)

    run_ours(None, 200)  # so that imports are not weighed
    with scratch() as path:
        tracemalloc.start()
        run_ours(path, trials, objective=weighing)
        tracemalloc.stop()
        rows = [["evolog", f"{path.stat().st_size / trials:,.0f}", f"{held[0] / trials:,.0f}"]]
    for name in PEERS:
        with scratch() as path:
            run_peer(name, path, 200)
            rows.append([name, f"{path.stat().st_size / 200:,.0f}", ""])
    harness.print_table(["Bytes a trial", "On disk", "In memory, while running"], rows)


async def reopen_ours(path):
    async with evolog.open_run(path, SPACE) as run:
        await run.ask()


def reopen():
    with scratch() as ours, scratch() as theirs:
        run_ours(ours, 10_000)
        run_peer(RIVAL, theirs, 10_000)
        rounds = [
            (
                timed(asyncio.run, reopen_ours(ours)),
                timed(lambda: suggested(PEERS[RIVAL](theirs).ask())),
            )
            for _ in range(ROUNDS)
        ]
        mine, rivals = map(statistics.median, zip(*rounds, strict=True))
        rows = [["10,000", f"{mine:.2f}", f"{rivals:.2f}"]]
        for trials in (100_000, 1_000_000):
            run_ours(ours, trials)
            rows.append([f"{trials:,}", f"{timed(asyncio.run, reopen_ours(ours)):.2f}", ""])
    harness.print_table(["Seconds to reopen and ask", "evolog", RIVAL], rows)


def imports():
    statements = [
        "import evolog",
        "from evolog import minimize; from evolog.strategies import DE",
        "import optuna",
    ]
    rounds = [
        [timed(subprocess.check_call, [sys.executable, "-c", code]) for code in statements]
        for _ in range(ROUNDS)
    ]
    seconds = map(statistics.median, zip(*rounds, strict=True))
    rows = [[f"`{code}`", f"{s:.2f}"] for code, s in zip(statements, seconds, strict=True)]
    harness.print_table(["Statement", "Seconds, with Python's start"], rows)


def main():
    parts = {part.__name__: part for part in (throughput, busy, growth, size, reopen, imports)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    for name in parser.parse_args().only:
        parts[name]()


if __name__ == "__main__":
    main()
