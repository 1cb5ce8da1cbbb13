"""What the benchmarks share: runs that survive an interruption, statistics and tables."""

import argparse
import hashlib
import json
import math
import statistics
import tempfile
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path

from joblib import Parallel, delayed

RESULTS = Path(__file__).parent / ".results"


def parser(description, entrants=()):
    """An argument parser with the options that `measure` needs, and one to pick among entrants."""
    arguments = argparse.ArgumentParser(description=description)
    if entrants:
        arguments.add_argument("--entrants", nargs="+", default=[*entrants], choices=[*entrants])
    arguments.add_argument("--jobs", type=int, default=1, help="processes to run cases in")
    arguments.add_argument(
        "--resume",
        action="store_true",
        help="keep the cases that an earlier call finished, even if the code has changed since",
    )
    arguments.add_argument(
        "--again", nargs="*", default=[], metavar="ENTRANT", help="with --resume, redo these"
    )
    return arguments


def measure(function, cases, options):
    """`function(*case)` for each case, as a dict. A case is a tuple that starts with its entrant.

    Each result, which JSON must be able to hold, is saved as soon as it is known.
    """
    benchmark = Path(function.__code__.co_filename).stem
    folder = RESULTS / benchmark
    # A worker has no `__main__` of ours, in which to find what the function refers to.
    function = getattr(import_module(f"benchmarks.{benchmark}"), function.__name__, function)
    results = Parallel(options.jobs)(
        delayed(_saved)(function, case, folder, options.resume and case[0] not in options.again)
        for case in cases
    )
    return dict(zip(cases, results, strict=True))


@contextmanager
def scratch():
    """A path for a log under the current folder, since a temporary one may be in memory."""
    with tempfile.TemporaryDirectory(dir=".", prefix=".benchmark") as folder:
        yield Path(folder, "run.db").absolute()


def mean_and_error(values, digits=3):
    """The mean and its standard error, as text."""
    values = list(values)
    error = statistics.stdev(values) / math.sqrt(len(values)) if len(values) > 1 else math.nan
    return f"{statistics.fmean(values):.{digits}f} ± {error:.{digits}f}"


def print_table(header, rows):
    """Print a Markdown table, ready for the docs."""
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |")
    print(flush=True)


def _saved(function, case, folder, keep):
    digest = hashlib.sha256(repr((function.__name__, case)).encode()).hexdigest()[:20]
    path = folder / f"{digest}.json"
    if not (keep and path.exists()):
        text = json.dumps(function(*case))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.with_suffix(".part").write_text(text)
        path.with_suffix(".part").replace(path)
    return json.loads(path.read_text())
