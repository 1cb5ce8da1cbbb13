"""Tables as people and spreadsheets write them."""

import random

import pandas as pd
import pytest

from evolog import Choice, Float, Int, Permutation, UsageError
from evolog.tables import load, spelling

SPACE = {
    "learning_rate": Float(1e-4, 1, log=True),
    "units": Int(1, 5000),
    "solver": Choice(["sgd", "adam", "café"]),
    "bias": Choice([True, False]),
    "momentum": Float(0, 1, when={"solver": "sgd"}),
}
CLEAN = """learning_rate,units,solver,bias,momentum,loss
0.01,1200,sgd,True,0.9,0.315
0.5,3,café,False,,1234.5
"""
TRIALS = [
    ({"learning_rate": 0.01, "units": 1200, "solver": "sgd", "bias": True, "momentum": 0.9}, 0.315),
    ({"learning_rate": 0.5, "units": 3, "solver": "café", "bias": False}, 1234.5),
]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
X = {"x": Float(0, 5000)}


@pytest.fixture
def loaded(tmp_path, log):
    def load_text(text, space=SPACE, name="past.csv", **options):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return load(tmp_path / name, log, space, **options)

    return load_text


def results(history):
    return [(trial.params, trial.value) for trial in history.trials]


SPELLINGS = {
    "clean": CLEAN,
    "bom": CLEAN.encode("utf-8-sig"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "semicolons": GERMAN,
    "hint": f"sep=;\n{GERMAN}",
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "booleans": CLEAN.replace("True", "TRUE").replace("False", "false"),
    "ones": CLEAN.replace("True", "1").replace("False", "0"),
    "whole": CLEAN.replace(",3,", ",3.0,").replace("0.01", "1.00E-02"),
    "blanks": ",,,\n\n" + "".join(f",{line},,\n,,,,\n" for line in CLEAN.splitlines()),
    "title": f"Runs of March, by Ada\n\n{CLEAN}",
    "header": CLEAN.replace("learning_rate,units", " Learning Rate , UNITS"),
    "padded": CLEAN.replace(",", " , ").replace("sgd", "SGD"),
    "percent": CLEAN.replace("0.315", "31.5%").replace("0.9", "90%"),
    "thousands": CLEAN.replace("1200", '"1,200"').replace("1234.5", '"1,234.50"'),
    "points": GERMAN.replace("1200", "1.200").replace("1234,5", "1\u00a0234,5"),
    "inactive": CLEAN.replace(",,", ",0.5,"),
    "n/a": CLEAN.replace(",,", ",n/a,"),
    "decomposed": CLEAN.replace("é", "e\u0301"),
    "joined": "\n".join(CLEAN.splitlines()[n] for n in (0, 1, 0, 2)),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_a_spreadsheets_csv_gives_what_a_clean_one_does(loaded, name):
    history = loaded(SPELLINGS[name])
    assert repr(results(history)) == repr(TRIALS)
    assert history.ranked() == [0, 1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,value\n1,2\né,3".encode("cp1252"), "line 3: it is not utf-8 text.*--encoding cp1252"),
        ("x;value\n1,234;2\n", r"line 2, column 'x': '1,234' may be 1234 or 1.234.*--decimal"),
        ("x,value\n0,5,1,5\n", "line 2: it has more cells than the header"),
        ('x,value\n0.5,1.5\n"0,5",2.5\n', "line 3, column 'x': '0,5' is not a number such as"),
        ("x,value\n1,2\n2,$3\n", r"line 3, column 'value': '\$3' is not a number"),
        ('x,value\n1,"2\n3,4\n', "line 2: unexpected end of data. Close the quotes"),
        ("y,value\n1,2\n", "no column for the parameter 'x'.*give 'x' a default"),
        ("x,a,b\n1,2,3\n", r"--value COLUMN.*\['a', 'b'\]"),
        ("x,id\n1,2\n", "it has no column 'value'"),
        ("x,value,value\n1,2,3\n", "2 columns named 'value'"),
        ("x,X,value\n1,2,3\n", "'x' and 'X' are both 'x'"),
        ("x,value\n1,2\n,2\n", "line 3: it has no parameter"),
        ("x,value,status\n1,2,great\n", "line 2, column 'status': 'great' is no status"),
        ("params.x,status,value\n1,done,2\n,,2\n", "line 3: it has no parameter"),
        ("\n", "is empty"),
    ],
)
def test_what_cant_be_read_is_named_and_leaves_no_run(loaded, log, text, message):
    with pytest.raises(UsageError, match=message):
        loaded(text, X)
    assert [path.name for path in log.parent.iterdir()] == ["past.csv"]


def test_an_encoding_and_a_decimal_mark_can_be_named(loaded):
    assert results(loaded(CLEAN.encode("cp1252"), encoding="cp1252")) == TRIALS
    assert results(loaded("x;value\n1,234;2\n", X, decimal=","))[-1] == ({"x": 1.234}, 2)


def test_a_row_without_a_result_has_failed_and_an_unfinished_one_waits(loaded, caplog):
    rows = ["1,,", "2,#DIV/0!,", "3,nan,done", "4,,Running", "5,inf,OK", "6,7,pruned", "7,-inf,"]
    rows += ["8,,paused"]
    history = loaded("\n".join(["x,value,Status", *rows]), X)
    statuses = [trial.status for trial in history.trials]
    assert statuses == ["failed", "failed", "failed", "done", "pruned", "failed", "pruned"]
    assert history.best.params == {"x": 5}
    assert "1 unfinished" in caplog.text


def test_another_number_never_stands_in_for_a_missing_result(loaded):
    history = loaded("x,loss,seconds\n1,50,140\n2,,12\n", X, value="loss")
    assert ([trial.status for trial in history.trials], history.best.id) == (["done", "failed"], 0)


def test_other_columns_are_metrics_and_decide_constraints(loaded):
    text = "x,Acc,memory,epoch,note\n1,0.9,8,3,large\n2,0.8,2,4,\n"
    history = loaded(text, X, goal="maximize", value="acc", constraints={"memory": (None, 4)})
    assert (history.best.id, history.epoch) == (1, 0)
    expected = {"value": 0.9, "Acc": 0.9, "memory": 8, "epoch": 3, "note": "large"}
    assert history.trials[0].metrics == expected
    with pytest.raises(UsageError, match="no column for the constraint on 'time'"):
        loaded(text, X, value="acc", constraints={"time": (None, 4)})


def test_several_goals_are_found_by_name_or_in_the_order_given(loaded):
    goal = {"f1": "maximize", "ms": "minimize"}
    assert loaded("MS,x,F1\n5,1,0.5\n", X, goal=goal).best.metrics == {"f1": 0.5, "ms": 5}
    history = loaded("b,x,a\n9,2,0.7\n", X, value=["a", "b"])
    assert [trial.metrics["ms"] for trial in history.pareto_front] == [9, 5]


def test_what_a_row_lacks_is_its_default_or_a_choice_that_tables_leave_empty(loaded):
    space = {
        "x": Float(0, 1, default=0.5),
        "decay": Float(0, 1, default=0.0),
        "depth": Choice([None, 3]),
    }
    history = loaded("x,depth,value\n,3.0,1\n0.2,,2\n", space)
    points = [{"x": 0.5, "decay": 0, "depth": 3}, {"x": 0.2, "decay": 0, "depth": None}]
    assert [trial.params for trial in history.top(2)] == points


def test_an_array_is_a_list_in_a_cell_or_has_a_column_for_each_element(loaded):
    space = {"w": Float(0, 1, shape=2), "route": Permutation(["a", "b"])}
    best = loaded("""w[0],w[1],route,value\n0.5,1,"['b', 'a']",2\n""", space).best
    assert (best.params["w"].tolist(), best.params["route"]) == ([0.5, 1], ["b", "a"])


def test_jsonl_may_be_flat_or_nested_and_a_bad_line_is_named(loaded):
    loaded('{"x": "1.5", "loss": 2}\n\n', X, "a.jsonl")
    history = loaded('{"params": {"x": 3}, "value": 4}\n', X, "b.jsonl")
    assert results(history) == [({"x": 1.5}, 2), ({"x": 3}, 4)]
    with pytest.raises(UsageError, match=r"c\.jsonl, line 2: "):
        loaded('{"x": 1, "value": 2}\n{"x": 2, "val', X, "c.jsonl")


def test_a_data_frame_and_parquet_give_what_a_csv_does(tmp_path, log):
    frame = pd.DataFrame([point | {"loss": value} for point, value in TRIALS])
    assert results(load(frame.set_index("solver"), log, SPACE)) == TRIALS
    frame.to_parquet(tmp_path / "past.parquet")
    assert results(load(tmp_path / "past.parquet", log.with_stem("other"), SPACE)) == TRIALS


@pytest.mark.parametrize(
    ("name", "message"),
    [("a.xlsx", "Save a workbook as CSV"), ("a.parquet", "not a whole Parquet file")],
)
def test_a_file_of_another_kind_is_refused(loaded, name, message):
    with pytest.raises(UsageError, match=message):
        loaded("PK", name=name)


def test_any_text_comes_back_from_its_cell():
    rng, parts = random.Random(0), [*"'\"=-+ \n\t\\1.,%[]eb\x1bé", "None", "true", "nan"]
    for _ in range(2000):
        text = "".join(rng.choices(parts, k=rng.randrange(5)))
        cell = spelling.spelled(text, lambda x, text=text: spelling.value(x, ".") == text, True)
        assert spelling.value(cell, ".") == text
        assert not cell.lstrip().startswith(spelling.FORMULA_STARTS)
