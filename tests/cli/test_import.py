from pathlib import Path

import pytest

import evolog

SEARCH = """
objective = "train.py:loss"
goal = { acc = "maximize" }
constraints = { ms = { max = 10 } }
tag = "v1"
seed = 3
trials = 4
strategy = "random"

[space]
x = { float = [0, 1] }
"""


@pytest.fixture
def files(evolog_says):
    Path("search.toml").write_text(SEARCH)
    Path("past.csv").write_text("x;score;ms\n0,1;0,9;20\n0,2;0,8;5\n7;1;1\n")


def test_it_needs_none_of_the_searchs_code_and_the_next_run_counts_it(files, evolog_says):
    said = evolog_says("import", "search.toml", "past.csv", "--value", "score")
    assert said.out == "Imported 3 trials into search.db. The goal 'acc' is the column 'score'.\n"
    assert said.err.startswith("1 of the 3 new trials are outside the space")
    again = evolog_says("import", "search.db", "past.csv", "--value", "score")
    assert "Imported 0 trials into search.db. It had 3 of the rows already." in again.out
    Path("train.py").write_text("def loss(params):\n    return {'acc': 0.5, 'ms': 1}\n")
    assert evolog_says("run", "search.toml").status == 0
    history = evolog.replay("search.db")
    assert (len(history.trials), history.best.id, history.seed) == (4, 1, 3)


def test_imported_results_dont_hide_that_the_objective_fails(files, evolog_says):
    evolog_says("import", "search.toml", "past.csv", "--value", "score")
    Path("train.py").write_text("def loss(params):\n    return params['y']\n")
    assert evolog_says("run", "search.toml").status == 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["search.toml", "past.csv"], "it has no column 'acc'. Name the one with the results"),
        (["past.csv", "search.toml"], "evolog import search.toml past.csv"),
        (["search.toml", "other.csv"], "other.csv can't be read"),
        (["search.db", "past.csv"], "needs a space"),
    ],
)
def test_a_mistake_is_named_and_begins_no_run(files, evolog_says, arguments, message):
    said = evolog_says("import", *arguments)
    assert (said.status, message in said.err) == (2, True)
    assert not Path("search.db").exists()
