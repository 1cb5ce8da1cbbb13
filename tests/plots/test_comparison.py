"""`progress` with several histories for a name."""

import math
import random
import statistics

import pytest

from evolog import Float, UsageError, plots
from evolog.strategies import Random
from evolog.testing import simulate
from tests.plots.reading import drawn, layers
from tests.plots.runs import run


def scripted(values, goal="minimize"):
    """A run with these results in turn. None is infeasible, and would be the best otherwise."""
    results = iter(values)

    def objective(_):
        value = next(results)
        return {
            "y": (-99 if goal == "minimize" else 99) if value is None else value,
            "ok": bool(value),
        }

    problem = {"goal": {"y": goal}, "constraints": {"ok": (1, None)}}
    return simulate(Random(), objective, {"x": Float(0, 1)}, trials=len(values), **problem)


def at(marks, trial, field="y"):
    """What a line of steps shows at a trial."""
    return next(
        (row[field] for row in sorted(marks, key=lambda r: -r["x"]) if row["x"] <= trial), None
    )


@pytest.mark.parametrize("seed", range(12))
def test_the_median_and_quartiles_are_those_of_each_runs_best(seed):
    rng = random.Random(seed)
    goal, sign = rng.choice([("minimize", 1), ("maximize", -1)])
    scripts = [
        [rng.choice([None, rng.randint(1, 50)]) for _ in range(rng.randint(1, 12))]
        for _ in range(rng.randint(2, 7))
    ]
    chart = plots.progress({"a": (scripted(values, goal) for values in scripts)})
    line, band = drawn(chart, "line", "a"), drawn(chart, "area", "a")
    edge = layers(chart, "area")[0]["encoding"]["y"]["scale"]["domain"][sign > 0]
    for trial in range(max(map(len, scripts))):
        bests = sorted(
            min((sign * x for x in values[: trial + 1] if x), default=math.inf)
            for values in scripts
        )
        median, quarter = statistics.median(bests), (len(bests) - 1) // 4
        low, high = bests[quarter], bests[-1 - quarter]
        assert at(line, trial) == (sign * median if median < math.inf else None)
        if low < math.inf:
            assert at(band, trial) == sign * low
            assert at(band, trial, "worst") == (sign * high if high < math.inf else edge)


def test_the_line_is_dashed_from_where_the_first_run_ended():
    runs = [scripted([5, 4]), scripted([9, 8, 7, 1]), scripted([6, 6, 2, 2, 2])]
    chart = plots.progress({"a": runs, "b": scripted([3]), "c": [], "d": [scripted([None])] * 2})
    dashed, solid = layers(chart, "line")
    assert [(r["x"], r["y"]) for r in drawn(solid, "line", "a")] == [(0, 6), (1, 6)]
    assert [(r["x"], r["y"]) for r in drawn(dashed, "line", "a")][-3:] == [(2, 4), (3, 2), (4, 2)]
    assert not drawn(chart, "area", "b")
    assert "1 to 3 runs. Dashed" in chart.subtitle
    assert chart.subtitle.endswith("Too few results for a line: c, d.")


def test_a_runs_line_is_the_same_alone_and_in_a_comparison():
    history = run("eventful")
    alone, compared = (drawn(plots.progress(x), "line") for x in (history, {"a": [history] * 2}))
    for trial in range(len(history.trials)):
        assert at(compared, trial) == at(alone, trial)
    assert len({row["stretch"] for row in compared}) == 3


def test_mistakes_are_named():
    with pytest.raises(UsageError, match="Some runs of 'a' minimize and some maximize"):
        plots.progress({"a": [scripted([1]), scripted([1], "maximize")]})
    for given in ("run.db", ["run.db"]):
        with pytest.raises(UsageError, match=r"not 'run\.db'"):
            plots.progress({"a": given})
    assert "No trial" in plots.progress({}).subtitle
