"""How many workers one engine keeps busy, and what gives way first.

python -m benchmarks.scale [tasks] [dask] [ceilings]

Every run has the default DE on a 10-float sphere, and a log on disk with synced commits.
"""

import argparse
import asyncio
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil

import evolog
from benchmarks.harness import print_table, scratch
from evolog.evaluators import Command, Dask, Processes, Tasks
from evolog.strategies import DE

SPACE = {f"x{axis}": evolog.Float(-5, 5) for axis in range(10)}
DASK_WORKERS = 4
TASK_ROUNDS = 4
"""Trials for each async slot."""


def sleeping(seconds):
    """A plain and an async objective that sleep for 0.8 to 1.2 times `seconds`, and say when."""

    def nap(trial):
        return seconds * (0.8 + 0.4 * trial.seed / 2**32)

    def result(params, began):
        return {"loss": sum(x * x for x in params.values()), "began": began, "ended": time.time()}

    def plain(params, trial):
        began = time.time()
        time.sleep(nap(trial))
        return result(params, began)

    async def awaited(params, trial):
        began = time.time()
        await asyncio.sleep(nap(trial))
        return result(params, began)

    return plain, awaited


def search(objective, evaluator, slots, trials, goal="minimize"):
    options = {"strategy": DE(), "seed": 0, "evaluator": evaluator, "progress": False}
    with scratch() as log:
        return evolog.optimize(
            objective, SPACE, goal=goal, trials=trials, concurrency=slots, log=log, **options
        )


def busy(objective, evaluator, slots, rounds):
    """The share of the slots' time that was spent inside the objective, and the engine's load.

    It is counted until the last trial begins, since after that there is no work to hand out.
    """
    called, cpu = time.time(), time.process_time()
    history = search(objective, evaluator, slots, slots * rounds, {"loss": "minimize"})
    load = (time.process_time() - cpu) / (time.time() - called)
    spans = sorted((trial.metrics["began"], trial.metrics["ended"]) for trial in history.trials)
    full, last = spans[slots - 1][0], spans[-1][0]

    def share(start):
        inside = sum(max(0, min(ended, last) - max(began, start)) for began, ended in spans)
        return f"{inside / (slots * (last - start)):.1%}"

    return [f"{slots:,}", share(full), share(called), f"{full - called:.1f} s", f"{load:.0%}"]


@contextmanager
def cluster(slots):
    """A cluster's address and scheduler. It runs apart, so this process's load is the engine's."""
    from distributed import Client

    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        file = str(Path(folder, "scheduler.json"))
        shared = ["--scheduler-file", file, "--host", "127.0.0.1", "--no-dashboard"]
        shared += ["--dashboard-address", "127.0.0.1:0"]
        worker = ["worker", "--no-nanny", "--nthreads", str(slots // DASK_WORKERS)]
        for role, *own in [*[worker] * DASK_WORKERS, ["scheduler", "--port", "0"]]:
            command = [sys.executable, "-m", f"distributed.cli.dask_{role}", *own, *shared]
            env = {**os.environ, "DASK_TEMPORARY_DIRECTORY": folder}
            process = subprocess.Popen(command, env=env, stderr=subprocess.DEVNULL)
            stack.callback(process.wait)
            stack.callback(process.kill)
        with Client(scheduler_file=file, set_as_default=False) as client:
            client.wait_for_workers(DASK_WORKERS)
            address = client.scheduler.address
        yield address, psutil.Process(process.pid)


def print_busy(name, rows):
    print_table([name, "Busy once full", "Busy from the call", "Full after", "Engine's load"], rows)


def tasks(options):
    _, objective = sleeping(options.seconds)
    print_busy("Async trials", [busy(objective, Tasks(), n, TASK_ROUNDS) for n in options.tasks])


def dask(options):
    objective, _ = sleeping(options.seconds)
    with cluster(options.slots) as (address, _):
        print_busy("Dask slots", [busy(objective, Dask(address), options.slots, options.rounds)])


def ceilings(options):
    """Trials a second when they take no time, and the slots that a core could feed."""

    def sphere(params):
        return sum(x * x for x in params.values())

    async def awaited(params):
        return sphere(params)

    def costs(cpu, trials):
        return [
            f"{cpu / trials * 1000:.2f} ms",
            f"{round(options.seconds * trials / cpu, -2):,.0f}",
        ]

    def row(name, objective, evaluator, slots, trials):
        cpu = time.process_time()
        history = search(objective, evaluator, slots, trials)
        cpu = time.process_time() - cpu
        told = [event.time for event in history.events if event.kind == "told"][trials // 4 :]
        rate = (len(told) - 1) / (told[-1] - told[0])
        return [name, f"{rate:,.0f}", *costs(cpu, trials)]

    rows = [
        row("Engine, with Tasks", awaited, Tasks(), 256, 40 * options.trials),
        row("Engine, with Processes", sphere, Processes(), 16, 10 * options.trials),
        row("Engine, with Command", Command(["echo", "{x0}"]), None, 8, options.trials // 2),
    ]
    with cluster(16) as (address, scheduler):
        cpu = sum(scheduler.cpu_times()[:2])
        rows.append(row("Engine, with Dask", sphere, Dask(address), 16, options.trials))
        cpu = sum(scheduler.cpu_times()[:2]) - cpu
        rows.append(["Dask's scheduler", rows[-1][1], *costs(cpu, options.trials)])
    fed = f"Slots fed at {options.seconds:g} s a trial"
    print_table(["Process", "Trials a second", "CPU a trial", fed], rows)

    def footprint(params):
        me = psutil.Process()
        return sum(process.memory_full_info().uss for process in (me, me.parent())) / 2**20

    print(f"A worker and its guardian: {search(footprint, Processes(), 1, 1).best.value:.0f} MB")


def main():
    parts = {part.__name__: part for part in (tasks, dask, ceilings)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; by default all")
    parser.add_argument("--seconds", type=float, default=5.0, help="a sleeping trial's mean")
    parser.add_argument("--tasks", type=int, nargs="+", default=[10_000, 50_000], help="in flight")
    parser.add_argument("--slots", type=int, default=128, help="of the Dask cluster")
    parser.add_argument("--rounds", type=int, default=10, help="trials for each Dask slot")
    parser.add_argument("--trials", type=int, default=500, help="scales the ceilings' runs")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"there is no part {unknown.pop()!r}")
    for name in options.parts or parts:
        parts[name](options)


if __name__ == "__main__":
    main()
