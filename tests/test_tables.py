import csv
import json
import math

import pandas as pd
import pytest

from evolog import Choice, UsageError, tables
from evolog.strategies import Grid
from evolog.testing import simulate
from tests.plots import runs
from tests.plots.runs import run


def read_csv(history, folder):
    tables.export(history, folder / "out.csv")
    with (folder / "out.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def read_jsonl(history, folder):
    tables.export(history, folder / "out.jsonl")
    lines = (folder / "out.jsonl").read_text().splitlines()
    return [json.loads(line, parse_constant=pytest.fail) for line in lines]


def read_parquet(history, folder):
    tables.export(history, folder / "out.parquet")
    return pd.read_parquet(folder / "out.parquet")


def test_a_dataframe_has_a_typed_row_for_each_trial():
    history = run("mixed")
    frame = history.to_dataframe()
    params = [f"params.{name}" for name in runs.MIXED]
    assert list(frame.columns) == [*tables.COLUMNS, *params, "metrics.value"]
    assert frame.loc[frame["value"].idxmin(), "id"] == history.best.id
    assert frame["params.layers"].dtype == "Int64"
    assert frame["params.momentum"].isna().equals((frame["params.solver"] == "adam").astype(bool))
    assert frame["error"].notna().tolist() == [t.status == "failed" for t in history.trials]
    waited = (frame["ended"] - frame["asked"]).dt.total_seconds()
    assert waited.tolist() == pytest.approx(frame["duration"].tolist(), abs=1e-5)


@pytest.mark.parametrize("name", runs.NAMES)
def test_every_format_holds_the_same_exact_values(name, tmp_path):
    history = run(name).at(run(name).seq - 2)
    values = [trial.value for trial in history.trials]
    assert [
        float(r["value"]) if r["value"] else None for r in read_csv(history, tmp_path)
    ] == values
    assert [r["value"] and float(r["value"]) for r in read_jsonl(history, tmp_path)] == values
    assert [
        None if math.isnan(x) else x for x in read_parquet(history, tmp_path)["value"]
    ] == values


def test_parameters_that_came_and_went_have_columns():
    frame = run("eventful").to_dataframe()
    assert frame["params.z"].notna().tolist() == (frame["epoch"] == 1).tolist()
    assert frame.loc[frame["status"] == "retracted", "error"].tolist() == ["a fluke"]


def test_choices_keep_their_types_and_objects_their_labels(tmp_path):
    values = [None, 1, 1.0, True, "1", (50, 50)]
    space = {"c": Choice(values), "model": Choice({"mine": object()})}
    history = simulate(Grid(), lambda _: 0, space, trials=6)
    frame = history.to_dataframe()
    assert sorted(map(repr, frame["params.c"])) == sorted(map(repr, values))
    assert set(frame["params.model"]) == {"mine"}
    spelled = ["'1'", "(50, 50)", "1", "1.0", "None", "True"]
    assert sorted(row["params.c"] for row in read_csv(history, tmp_path)) == spelled
    assert sorted(read_parquet(history, tmp_path)["params.c"]) == spelled


def test_a_csv_holds_no_formula_and_no_escape(tmp_path):
    rows = read_csv(run("hostile"), tmp_path)
    assert "\x1b" not in (tmp_path / "out.csv").read_text(encoding="utf-8")
    assert {row["metrics.note"] for row in rows} == {"'@SUM(A1)", ""}
    assert f"'{runs.LABELS[-1]}" in {row["params.datum.x"] for row in rows}
    assert all(float(row[f"metrics.{runs.SCRIPT}"]) < 0 for row in rows if row["value"])


def test_jsonl_keeps_text_exactly(tmp_path):
    history = run("hostile")
    assert [row["error"] for row in read_jsonl(history, tmp_path)] == [
        t.error for t in history.trials
    ]


def test_a_run_cant_be_exported_over_itself(log):
    log.write_text("a run")
    with pytest.raises(UsageError, match=r"\.csv or \.jsonl or \.parquet"):
        tables.export(run("plain"), log)
    assert log.read_text() == "a run"
