"""How many workers one engine keeps busy, and what gives way first.

python -m benchmarks.scale [tasks] [dask] [ceilings] [start]

Every run has the default DE on a 10-float sphere, and a log on disk with synced commits.
"""

import argparse
import asyncio
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil

import evolog
from benchmarks.harness import print_table
from evolog.evaluators import Command, Dask, Processes, Tasks
from evolog.strategies import DE

SPACE = {f"x{axis}": evolog.Float(-5, 5) for axis in range(10)}
DASK_WORKERS = 4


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
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "run.db")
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
    """The address of a cluster that runs apart, so that this process's load is the engine's."""
    from distributed import Client

    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        file = str(Path(folder, "scheduler.json"))
        shared = ["--scheduler-file", file, "--host", "127.0.0.1", "--no-dashboard"]
        shared += ["--dashboard-address", "127.0.0.1:0"]
        worker = ["worker", "--no-nanny", "--nthreads", str(slots // DASK_WORKERS)]
        for role, *own in [["scheduler", "--port", "0"], *[worker] * DASK_WORKERS]:
            command = [sys.executable, "-m", f"distributed.cli.dask_{role}", *own, *shared]
            process = stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
            stack.callback(process.kill)
        with Client(scheduler_file=file) as client:
            client.wait_for_workers(DASK_WORKERS)
            address = client.scheduler.address
        yield address


def print_busy(name, rows):
    print_table([name, "Busy once full", "Busy from the call", "Full after", "Engine's load"], rows)


def tasks(options):
    _, objective = sleeping(options.seconds)
    print_busy("Async trials", [busy(objective, Tasks(), n, 5) for n in options.tasks])


def dask(options):
    objective, _ = sleeping(options.seconds)
    with cluster(options.slots) as address:
        print_busy("Dask slots", [busy(objective, Dask(address), options.slots, options.rounds)])


def ceilings(options):
    """Trials a second when they take no time, and the engine's CPU time for each."""

    def sphere(params):
        return sum(x * x for x in params.values())

    async def awaited(params):
        return sphere(params)

    def row(name, objective, evaluator, slots, trials):
        cpu = time.process_time()
        history = search(objective, evaluator, slots, trials)
        cost = (time.process_time() - cpu) / trials
        told = [event.time for event in history.events if event.kind == "told"][trials // 4 :]
        rate = (len(told) - 1) / (told[-1] - told[0])
        return [name, slots, f"{rate:,.0f}", f"{cost * 1000:.2f} ms"]

    rows = [
        row("Tasks", awaited, Tasks(), 256, 40 * options.trials),
        row("Processes", sphere, Processes(), 16, 10 * options.trials),
        row("Command", Command(["echo", "{x0}"]), None, 8, options.trials // 2),
    ]
    with cluster(16) as address:
        rows.append(row("Dask", sphere, Dask(address), 16, options.trials))
    print_table(["Evaluator", "Slots", "Trials a second", "Engine's CPU a trial"], rows)


def start(options):
    """From nothing to one result on each of two workers and back, beside a cold joblib pool."""
    from joblib.externals.loky import ProcessPoolExecutor

    def with_joblib():
        with ProcessPoolExecutor(2) as pool:
            list(pool.map(lambda x: x, range(2)))

    def with_evolog():
        evolog.minimize(lambda p: 0, SPACE, trials=2, concurrency=2, strategy=DE(), progress=False)

    def median_ms(work):
        times = []
        for _ in range(7):
            began = time.perf_counter()
            work()
            times.append(time.perf_counter() - began)
        return f"{statistics.median(times) * 1000:.0f} ms"

    def footprint(params):
        me = psutil.Process()
        return sum(process.memory_full_info().uss for process in (me, me.parent())) / 2**20

    megabytes = search(footprint, Processes(), 1, 1).best.value
    header = ["evolog, two workers", "joblib, two workers", "A worker and its guardian"]
    print_table(header, [[median_ms(with_evolog), median_ms(with_joblib), f"{megabytes:.0f} MB"]])


def main():
    parts = {part.__name__: part for part in (tasks, dask, ceilings, start)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; by default all")
    parser.add_argument("--seconds", type=float, default=5.0, help="a sleeping trial's mean")
    parser.add_argument("--tasks", type=int, nargs="+", default=[10_000], help="in flight")
    parser.add_argument("--slots", type=int, default=128, help="of the Dask cluster")
    parser.add_argument("--rounds", type=int, default=12, help="trials for each Dask slot")
    parser.add_argument("--trials", type=int, default=1000, help="scales the ceilings' runs")
    options = parser.parse_args()
    for name in options.parts or parts:
        parts[name](options)


if __name__ == "__main__":
    main()
