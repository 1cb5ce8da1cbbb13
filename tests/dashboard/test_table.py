import math
from itertools import chain

import pytest

from evolog import Choice, Float, History
from evolog.dashboard import columns
from evolog.dashboard.details import details
from evolog.dashboard.table import Filter, Table
from evolog.engine.state.events import Frozen
from evolog.engine.state.run import RunState
from evolog.plots.scene import Scene
from evolog.strategies import Random
from evolog.testing import simulate
from tests.plots import runs
from tests.plots.runs import run


def table_of(history):
    return Table(Scene.of(history))


def passing(history, *filter):
    return list(table_of(history).matching([Filter(*filter)]))


@pytest.mark.parametrize("name", runs.NAMES)
def test_any_column_sorts_and_the_first_goals_order_is_the_historys(name):
    for history in runs.moments(run(name), 4)[1:]:
        scene, ids = Scene.of(history), range(len(history.trials))
        table, ranked = Table(scene), history.ranked()
        for key in table.columns:
            assert sorted(chain(*table.order(key, ids))) == [*ids]
        if ranked:
            goal = next(column for column in table.columns.values() if column.goal)
            rows = table.page(sort=goal.key, descending=goal.goal == "maximize")["rows"]
            assert [row["id"] for row in rows][: len(ranked)] == ranked[: len(rows)]
            assert goal.read(ranked[:3]) == [trial.value for trial in history.top(3)]
            assert "best" in rows[0]["marks"]
        assert [details(scene, table.merit, id)["status"] for id in ids] == scene.conditions


def test_trials_without_a_value_come_last_in_either_order():
    table, ranked = table_of(run("mixed")), run("mixed").ranked()
    for descending in (False, True):
        first, last = (table.page([], "metrics.value", descending, n)["rows"] for n in (0, 99))
        assert first[0]["id"] == ranked[-descending]
        assert run("mixed").trials[last[-1]["id"]].error


def test_each_relation_keeps_what_it_says():
    history = run("mixed")
    lr, adam = history.trials[3].params["lr"], "Adam"
    for filter, passes in [
        (("params.solver", "is", adam), lambda t: t.params["solver"] == "adam"),
        (("params.solver", "contains", "sgd"), lambda t: t.params["solver"] == "sgd"),
        (("params.lr", "is", f"{lr:.6g}"), lambda t: math.isclose(t.params["lr"], lr)),
        (("params.lr", "<", "1e-3"), lambda t: t.params["lr"] < 1e-3),
        (("params.layers", ">=", "3"), lambda t: t.params["layers"] >= 3),
        (("params.momentum", "is", ""), lambda t: "momentum" not in t.params),
        (("params.momentum", "<=", "1"), lambda t: "momentum" in t.params),
        (("metrics.value", ">", "0.5"), lambda t: (t.value or 0) > 0.5),
        (("status", "is not", "done"), lambda t: t.error),
        (("error", "contains", "Diverged"), lambda t: t.error),
    ]:
        assert [] != passing(history, *filter) == [t.id for t in history.trials if passes(t)], (
            filter
        )


def test_a_column_that_is_not_shown_appears_once_it_is_filtered_on(monkeypatch):
    monkeypatch.setattr(columns, "SHOWN_PARAMETERS", 1)
    space = {"w": Float(0, 1, shape=2), "kind": Choice([1, 2])}
    history = simulate(Random(), lambda p: {"loss": p["kind"], "note": "fine"}, space, trials=120)
    filters = [Filter("params.w[1]", "<", "0.2"), Filter("params.kind", "is", "2")]
    plain, filtered = table_of(history).page(), table_of(history).page(filters)
    assert plain["keys"][3:6] == ["metrics.loss", "metrics.note", "params.w"]
    assert {*filtered["keys"]} - {*plain["keys"]} == {"params.w[1]", "params.kind"}
    wanted = [t for t in history.trials if t.params["w"][1] < 0.2 and t.params["kind"] == 2]
    assert [row["id"] for row in filtered["rows"]] == [t.id for t in wanted[::-1][:15]]


def test_a_paused_trial_shows_how_far_it_came():
    report = next(event for event in run("pruned").events if event.kind == "reported")
    pause = Frozen(report.trial, 2.5, seq=report.seq + 1, time=report.time)
    history = History(RunState([*run("pruned").events[: report.seq], pause]), pause.seq)
    assert passing(history, "status", "is", "paused") == [report.trial]
    (row,) = table_of(history).rows(["step", "reported", "seconds"], [report.trial])
    assert row["cells"] == [report.step, report.value, 2.5]


def test_a_goal_with_no_name_takes_each_results_only_number():
    results = iter([3.0, {"loss": 2.0, "note": "text"}, {"error": 1.0}])
    table = table_of(simulate(Random(), lambda _: next(results), runs.PLANE, trials=3))
    assert table.columns["metrics.value"].read(range(3)) == [3.0, 2.0, 1.0]
