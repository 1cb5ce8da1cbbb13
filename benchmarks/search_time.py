"""Wall time beside RandomizedSearchCV on the same points, with 2 jobs and the log on.

    python -m benchmarks.search_time

Each fit has an interpreter of its own, so that both searches pay for starting their workers.
"""

import argparse
import json
import statistics
import subprocess
import sys
import time

from scipy import stats
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import ParameterSampler, RandomizedSearchCV
from sklearn.tree import DecisionTreeClassifier

from benchmarks import harness

SHAPE = {"max_depth": stats.randint(2, 30), "min_impurity_decrease": stats.loguniform(1e-5, 1e-2)}
WORKLOADS = {
    "forests": (RandomForestClassifier(random_state=0), 12),
    "trees": (DecisionTreeClassifier(random_state=0), 120),
}
ENTRANTS = ["RandomizedSearchCV", "evolog"]


def timed_fit(entrant, workload):
    model, count = WORKLOADS[workload]
    X, y = load_digits(return_X_y=True)
    points = list(ParameterSampler(SHAPE, count, random_state=0))
    shared = {"cv": 3, "n_jobs": 2, "random_state": 0}
    with harness.scratch() as log:
        if entrant == "evolog":
            from evolog.sklearn import EvologSearchCV

            search = EvologSearchCV(
                model, SHAPE, trials=count, start_from=points, log=log, **shared
            )
        else:
            search = RandomizedSearchCV(model, SHAPE, n_iter=count, **shared)
        started = time.perf_counter()
        search.fit(X, y)
        return time.perf_counter() - started, search.cv_results_["mean_test_score"].tolist()


def apart(entrant, workload):
    command = [sys.executable, "-m", __spec__.name, "--one", entrant, workload]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--one", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.one:
        print(json.dumps(timed_fit(*options.one)))
        return
    rows = []
    for workload, (_, count) in WORKLOADS.items():
        pairs = [[apart(entrant, workload) for entrant in ENTRANTS] for _ in range(options.repeats)]
        assert all(theirs[1] == ours[1] for theirs, ours in pairs), "the scores differ"
        theirs, ours = ([pair[side][0] for pair in pairs] for side in (0, 1))
        ratio = statistics.fmean(ours) / statistics.fmean(theirs)
        times = (harness.mean_and_error(side, 2) for side in (theirs, ours))
        rows.append([f"{count} {workload}, 3 folds", *times, f"{ratio:.2f}"])
    harness.print_table(["Search", *(f"{entrant}, s" for entrant in ENTRANTS), "Ratio"], rows)


if __name__ == "__main__":
    main()
