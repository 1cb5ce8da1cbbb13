"""What each way of using evolog costs, on a small run and a large one of two kinds of space.

It measures wall time, so run it on a quiet machine.
"""

import argparse
import subprocess
import sys
from time import perf_counter

import numpy as np

import evolog
from benchmarks.harness import print_table, scratch
from evolog import Choice, Float, Int, tables
from evolog.evaluators import Command, Inline, Processes, Tasks, Threads
from evolog.strategies import DE

MIXED = {
    **{f"x{axis}": Float(-3, 7) for axis in range(4)},
    "rate": Float(1e-5, 1, log=True),
    "depth": Int(1, 30),
    "kind": Choice(["a", "b", None]),
    "share": Float(0, 1, when={"kind": "a"}),
}
ARRAY = {"x": Float(-3, 7, shape=100)}


def loss(params):
    return float(sum(np.sum(np.square(x)) for name, x in params.items() if name[0] == "x"))


async def async_loss(params):
    return loss(params)


def search(log, space, trials, objective=async_loss, **options):
    options = {"concurrency": 32, "strategy": DE(variant="rand/1/bin"), "tag": "a", **options}
    return evolog.minimize(objective, space, trials=trials, log=log, progress=False, **options)


def timed(function, *arguments, **options):
    started = perf_counter()
    function(*arguments, **options)
    return perf_counter() - started


def evaluators(_):
    entrants = {
        "`Tasks`, 32 in flight": (Tasks(), 32, 5000, async_loss),
        "`Inline`": (Inline(), 1, 1500, loss),
        "`Threads`, 4 in flight": (Threads(), 4, 3000, loss),
        "`Processes`, 2 in flight": (Processes(), 2, 3000, loss),
        "`Command`, 2 in flight": (None, 2, 60, Command(["echo", "1"])),
    }
    rows = []
    for name, (evaluator, slots, trials, objective) in entrants.items():
        rows.append([name])
        for space in (MIXED, ARRAY):
            for count in (10, trials):
                with scratch() as log:
                    options = {"evaluator": evaluator, "concurrency": slots}
                    seconds = timed(search, log, space, count, objective, **options)
                rows[-1].append(
                    f"{seconds * 1e3:,.0f}" if count == 10 else f"{seconds / count * 1e6:,.0f}"
                )
    kinds = [f"{x}: {y}" for x in ("Mixed", "Array") for y in ("ms for 10 trials", "µs a trial")]
    print_table(["`minimize` with", *kinds], rows)


def asking(opener, log, rounds=200):
    """Seconds for one ask and its tell, apart from the first."""
    with opener(log) as run:
        run.tell(run.ask().id, 1e9)
        return timed(lambda: [run.tell(run.ask().id, 1e9) for _ in range(rounds)]) / rounds


def connected(log):
    with evolog.open_run(log):
        return asking(evolog.connect, log)


def retract(log):
    """Until the next point, for which the strategy is built anew."""
    with evolog.open_run(log) as run:
        run.ask()
        return timed(lambda: (run.retract(run.history.best.id), run.ask()))


def command(*words):
    call = [sys.executable, "-m", "evolog", words[0]]
    return lambda log: timed(subprocess.check_output, [*call, log, *words[1:]])


def export(suffix):
    return lambda log: timed(tables.export, evolog.replay(log), log.with_suffix(suffix))


OPERATIONS = {
    "`replay` and `best`": lambda log: timed(lambda: evolog.replay(log).best),
    "List the trials": lambda log: timed(list, evolog.replay(log).trials),
    "`to_dataframe`": lambda log: timed(evolog.replay(log).to_dataframe),
    **{f"Export to {suffix}": export(suffix) for suffix in (".csv", ".jsonl", ".parquet")},
    "`verify`": lambda log: timed(evolog.verify, log),
    "`fork`": lambda log: timed(evolog.fork, log, log.with_stem("fork")),
    "`evolog show`": command("show"),
    "`evolog adjust`, closed": command("adjust", "--trials", "10000000"),
    "`ask` and `tell`": lambda log: asking(evolog.open_run, log),
    "The same by `connect`, live": connected,
    "The same by `connect`, closed": lambda log: asking(evolog.connect, log, 20),
    "`retract` and `ask`": retract,
}


def operations(options):
    columns = {}
    with scratch() as log:  # so that no import is timed
        tables.export(search(log, MIXED, 10), log.with_suffix(".parquet"))
    for kind, space, sizes in (("Mixed", MIXED, options.mixed), ("Array", ARRAY, options.array)):
        for trials in sizes:
            with scratch() as log:
                search(log, space, trials)
                columns[f"{kind}, {trials:,}"] = [each(log) for each in OPERATIONS.values()]
    rows = zip(OPERATIONS, *columns.values(), strict=True)
    cells = [[name, *(f"{x * 1e3:,.{int(x < 0.1)}f}" for x in each)] for name, *each in rows]
    print_table(["Milliseconds", *columns], cells)


def main():
    parts = {part.__name__: part for part in (evaluators, operations)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--mixed", type=int, nargs="*", default=[100, 100_000], help="trials")
    parser.add_argument("--array", type=int, nargs="*", default=[100, 20_000], help="trials")
    options = parser.parse_args()
    for name in options.only:
        parts[name](options)


if __name__ == "__main__":
    main()
