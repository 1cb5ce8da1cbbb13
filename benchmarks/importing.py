"""What an import costs, beside a bare read of the file and beside Optuna's `add_trials`.

python -m benchmarks.importing
"""

import gc
import statistics
import time

import numpy as np
import optuna
import pandas as pd
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

import evolog
from benchmarks.harness import parser, print_table, scratch
from evolog import Choice, Float, Int, tables
from evolog.strategies import DE

SOLVERS = ["sgd", "adam", "lion"]
SPACE = {
    **{f"x{n}": Float(0, 1) for n in range(6)},
    "layers": Int(1, 8),
    "units": Int(8, 512),
    "solver": Choice(SOLVERS),
    "momentum": Float(0, 1, when={"solver": "sgd"}),
}
DISTRIBUTIONS = dict.fromkeys(SPACE, FloatDistribution(0, 1)) | {
    "layers": IntDistribution(1, 8),
    "units": IntDistribution(8, 512),
    "solver": CategoricalDistribution(SOLVERS),
}
REPEATS_ROWS = 300
"""A small import is repeated until so many rows have been timed, and the median is reported."""
MOST_FOR_SQLITE = 100
"""Optuna's SQLite storage would take many minutes for the large table."""


def table(rows):
    points = evolog.space.Space(SPACE).decode(np.random.default_rng(0).random((rows, len(SPACE))))
    frame = pd.DataFrame(points, columns=[*SPACE])
    return frame.assign(value=frame["x0"] + frame["x1"])


def into_optuna(frame, storage=None):
    study = optuna.create_study(storage=storage)
    for row in frame.to_dict("records"):
        params = {name: row[name] for name in SPACE if row[name] == row[name]}
        own = {name: DISTRIBUTIONS[name] for name in params}
        study.add_trial(optuna.create_trial(params=params, distributions=own, value=row["value"]))
    return study


def timings(frame, log):
    """The CPU seconds of each step, by its name."""
    seconds, folder, logs = {}, log.parent, (log.with_stem(str(n)) for n in range(99))

    def timed(name, work, *arguments, **options):
        gc.collect()
        began = time.process_time()
        result = work(*arguments, **options)
        seconds[name] = time.process_time() - began
        return result

    frame.to_csv(csv := folder / "past.csv", index=False)
    frame.to_csv(german := folder / "german.csv", index=False, sep=";", decimal=",")
    frame.to_json(jsonl := folder / "past.jsonl", orient="records", lines=True)
    frame.to_parquet(parquet := folder / "past.parquet")
    timed("pandas's `read_csv`, which imports nothing", pd.read_csv, csv)
    assert len(timed("CSV", tables.load, csv, log, SPACE).trials) == len(frame)
    assert len(timed("The same CSV again", tables.load, csv, log).trials) == len(frame)
    sources = {"CSV with decimal commas": german, "JSONL": jsonl, "Parquet": parquet}
    for name, source in (sources | {"Data frame": frame}).items():
        assert len(timed(name, tables.load, source, next(logs), SPACE).trials) == len(frame)
    tables.export(evolog.replay(log), own := folder / "own.csv")
    timed("evolog's own CSV", tables.load, own, next(logs), SPACE)
    options = {"trials": len(frame) + 1, "log": log, "strategy": DE(), "progress": False}
    timed("The next `minimize`, for one trial", evolog.minimize, lambda _: 1.0, SPACE, **options)
    study = timed("Optuna's `add_trial`, into memory", into_optuna, frame)
    timed("An Optuna study in memory", tables.load, study, next(logs))
    if len(frame) <= MOST_FOR_SQLITE:
        timed("Optuna's `add_trial`, into SQLite", into_optuna, frame, f"sqlite:///{folder}/o.db")
    return seconds


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--rows", type=int, nargs="+", default=[100, 100_000])
    sizes = arguments.parse_args().rows
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    columns = []
    for rows in sizes:
        repeats = []
        for _ in range(max(1, REPEATS_ROWS // rows)):
            with scratch() as log:
                repeats.append(timings(table(rows), log))
        columns.append({n: statistics.median(x[n] for x in repeats) for n in repeats[0]})
    cells = (
        [name, *(f"{x[name]:.3f}" if name in x else "" for x in columns)] for name in columns[0]
    )
    print_table(["CPU seconds", *(f"{rows:,} rows" for rows in sizes)], cells)


if __name__ == "__main__":
    main()
