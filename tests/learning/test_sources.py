"""`learn_from` as a keyword: what goes into the log, and what is refused."""

import shutil
from pathlib import Path

import pytest

import evolog
from evolog import Choice, Float, UsageError
from evolog.engine.state.events import Learned
from evolog.strategies import DE, Grid, Random, Tracker
from evolog.testing import simulate

FIXTURES = Path(__file__).parents[1] / "fixtures"
SPACE = {"x": Float(-5, 5), "y": Float(-5, 5)}


def bowl(params):
    return (params["x"] - 3) ** 2 + (params["y"] + 2) ** 2


def search(log, trials=4, space=SPACE, **options):
    options = {"strategy": DE(), "seed": 0, "progress": False} | options
    return evolog.minimize(bowl, space, trials=trials, log=log, **options)


def learned(history):
    return [[run.sources for run in event.runs] for event in history.run_state.every(Learned)]


def points(history):
    return [trial.params for trial in history.trials]


@pytest.fixture
def a(tmp_path):
    evolog.minimize(
        lambda p: bowl(p) - 1000, SPACE, trials=20, log=tmp_path / "a.db", strategy=Random(), seed=1
    )
    return tmp_path / "a.db"


@pytest.fixture
def b():
    return simulate(Random(), bowl, SPACE, trials=20, seed=2)


def test_their_scores_are_never_this_runs(log, a):
    history = search(log, learn_from=[a])
    assert len(history.trials) == 4
    assert all(trial.value == bowl(trial.params) for trial in history.trials)
    assert history.best.value >= 0


def test_the_same_runs_again_add_nothing_in_any_order_or_form(log, a, b):
    copy = shutil.copy(a, a.with_name("copy.db"))
    search(log, learn_from=[a, b, str(a), copy, evolog.replay(a)])
    for same in ([b, a], (evolog.replay(copy), b), None, []):
        assert learned(search(log, learn_from=same)) == [[["a.db", "copy.db"], []]]


def test_another_list_takes_the_place_of_the_last_and_false_ends_it(log, a, b):
    search(log, 2)
    search(log, 4, learn_from=a)
    search(log, 6, learn_from=[b])
    assert learned(search(log, 8, learn_from=False)) == [[["a.db"]], [[]], []]
    assert evolog.verify(log).checked == 8


def test_the_same_call_goes_on_alike_once_the_files_are_gone(tmp_path, log, a, b, caplog):
    whole = search(None, 12, learn_from=[a, b])
    search(log, 3, learn_from=[a, b])
    a.unlink()
    assert points(search(log, 12, learn_from=[a, b])) == points(whole)
    assert evolog.verify(log).checked == 12
    assert "a.db" not in caplog.text

    (tmp_path / "elsewhere").mkdir()
    evolog.fork(log, fork := tmp_path / "elsewhere" / "fork.db", trials=5)
    assert points(search(fork, 12, learn_from=[a, b])) == points(whole)
    assert "a.db is not there, so the run goes on with what it took" in caplog.text


def test_a_mistyped_folder_is_not_taken_for_a_known_file(tmp_path, log, a):
    search(log, learn_from=[a])
    with pytest.raises(UsageError, match="there is no run at"):
        search(log, learn_from=[tmp_path / "typo" / "a.db"])


def test_a_history_brings_the_epoch_that_it_ranks(tmp_path, log):
    search(tmp_path / "a.db", 3, tag="one")
    history = search(tmp_path / "a.db", 8, tag="two")
    (event,) = search(log, 0, learn_from=[history, history.in_epoch(0)]).run_state.every(Learned)
    assert [len(run.points) for run in event.runs] == [5, 3]


@pytest.mark.parametrize("name", ["format-1.db", "format-1-crashed.db"])
def test_a_log_of_format_1_is_a_source_and_stays_as_it_is(tmp_path, log, name):
    files = [Path(shutil.copy(x, tmp_path)) for x in FIXTURES.glob(f"{name}*")]
    before = [file.read_bytes() for file in files]
    history = search(log, learn_from=[tmp_path / name])
    (run,) = history.run_state.latest(Learned).runs
    assert run.points[0]["x"] == evolog.replay(tmp_path / name).best.params["x"]
    assert [file.read_bytes() for file in files] == before


def test_an_imported_table_is_a_source(tmp_path, log):
    (tmp_path / "past.csv").write_text("x,y,value\n0,0,13\n3,-2,0\n-4,4,85\n")
    evolog.tables.load(tmp_path / "past.csv", tmp_path / "past.db", space=SPACE)
    assert search(log, learn_from=[tmp_path / "past.db"]).best.value < 1


def other(space, objective=lambda _: 0.0):
    return simulate(Random(), objective, space, trials=3)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (lambda log: log.with_name("none.db"), "there is no run at .*none.db. Correct the path"),
        (lambda log: log, "run.db is this run itself"),
        (lambda log: log.parent, "it is a folder"),
        (lambda _: __file__, "test_sources.py .* import it first"),
        (lambda _: [3], "must be a list of earlier runs"),
        (lambda _: True, "must be a list of earlier runs"),
        (lambda _: {"x": 1.0}, "must be a list of earlier runs"),
        (lambda _: other({"z": Float(0, 1)}), r"nothing in common.*are \['z'\], and these"),
        (lambda _: other({"x": Float(90, 99)}), r"nothing in common.*Both have \['x'\]"),
        (lambda _: other({"x": Choice(["a", "b", "c"])}), "nothing in common"),
        (lambda _: other(SPACE, lambda _: 1 / 0), "has no finished trial"),
    ],
)
def test_a_bad_source_is_refused_before_anything_is_logged(log, given, message):
    with pytest.raises(UsageError, match=message):
        search(log, learn_from=given(log))
    assert not log.exists()


def test_a_runs_own_history_is_refused_until_its_log_is_deleted(log):
    history = search(log)
    with pytest.raises(UsageError, match="is this run itself"):
        search(log, learn_from=[history])
    log.unlink()
    assert learned(search(log, learn_from=[history]))


@pytest.mark.parametrize("strategy", [Random(), Grid(), Tracker()], ids=lambda x: type(x).__name__)
def test_a_strategy_that_cant_learn_says_so_whether_given_or_logged(log, b, strategy):
    message = f"{type(strategy).__name__} can't learn from earlier runs"
    with pytest.raises(UsageError, match=message):
        search(log, strategy=strategy, learn_from=[b])
    before = search(log, 1, strategy=strategy)
    with pytest.raises(UsageError, match=message):
        search(log, strategy=None, learn_from=[b])
    assert evolog.replay(log).seq == before.seq


def test_open_run_learns_and_so_does_a_visitor_after_it(log, a):
    with evolog.open_run(log, SPACE, strategy=DE(), seed=0, learn_from=[a]) as run:
        first = run.ask()
    a.unlink()
    with evolog.connect(log) as run:
        asked = [first, run.ask()]
    assert [trial.params for trial in asked] == points(evolog.replay(log))
    assert bowl(first.params) < 5
    assert evolog.verify(log).checked == 2
