"""What an import does to a run, and what the next search makes of it."""

import signal
import threading

import pandas as pd
import pytest

import evolog
from evolog import Choice, Float, Int, UsageError, inspect
from evolog.strategies import DE, GA, Bayes, Random
from evolog.tables import load

SPACE = {"x": Float(-5, 5)}
POINTS = [-4.0, -1.5, 0.7, 2.1, 4.4]


def table(centre=2, points=POINTS, digits=17):
    values = [round(abs(x - centre) / 3, digits) for x in points]
    return pd.DataFrame({"x": points, "value": values})


def search(log, centre=2, trials=8, space=SPACE, edit=0, **options):
    def objective(params):
        return abs(params["x"] - centre) / 3 + 0 * edit

    options = {"strategy": Random(), "progress": False, **options}
    return evolog.minimize(objective, space, trials=trials, log=log, **options)


def checks(history):
    return sum(event.kind == "checked" for event in history.events)


def counted(history):
    return sum(history.trials[id].origin == "imported" for id in history.ranked())


def test_a_row_is_imported_as_often_as_one_table_has_it(log):
    rows = table(points=[1.0, 1.0, 3.0])
    first = load(rows, log, SPACE)
    assert len(first.trials) == 3
    assert load(rows[::-1] * (1 + 1e-14), log).seq == first.seq
    grown = load(table(points=[1.0, 1.0, 3.0, 1.0, 4.0]), log)
    assert [trial.params["x"] for trial in grown.trials] == [1, 1, 3, 1, 4]


def test_a_row_is_known_again_under_another_space_or_default_and_once_retracted(log):
    load(table(), log, {"x": Float(0, 1)})
    with evolog.connect(log) as run:
        run.retract(3)
    for default in (0, 1):
        space = SPACE | {"n": Int(0, 1, default=default)}
        search(log, trials=5, space=space)
        history = load(table(), log, space)
        assert (len(history.trials), history.best.id) == (5, 2)


@pytest.mark.parametrize("options", [{}, {"tag": "v1"}, {"seed": 7}, {"tag": "v1", "seed": 7}])
def test_the_next_search_counts_them_on_the_users_word(log, options):
    load(table().assign(value=[3, 2, -1, 4, 5]), log, SPACE)
    history = search(log, **options)
    assert (len(history.trials), history.epoch, history.best.id, checks(history)) == (8, 0, 2, 0)
    assert evolog.verify(log).checked == 3
    assert history.seed == options.get("seed", history.seed)


def test_so_it_does_with_no_tag_where_the_import_had_one(log):
    load(table(centre=0), log, SPACE, tag="lab")
    assert counted(search(log)) == 5


@pytest.mark.parametrize("strategy", [DE(population=5), GA(population=5)], ids=["DE", "GA"])
def test_a_population_is_bred_from_them(log, strategy):
    load(table(points=[*POINTS, 9.0]), log, SPACE)
    history = search(log, trials=7, strategy=strategy)
    assert len({trial.id for trial in inspect.population(history)} & {0, 1, 2, 3, 4}) >= 4


def test_bayes_goes_straight_to_the_optimum_that_they_show(log):
    points = [x / 2 for x in range(-10, 11) if x not in (3, 4, 5)]
    load(pd.DataFrame({"x": points, "value": [(x - 2) ** 2 for x in points]}), log, SPACE)
    history = search(log, trials=len(points) + 1, strategy=Bayes(), seed=0)
    assert history.trials[-1].params["x"] == pytest.approx(2, abs=0.4)


def test_rows_outside_the_space_count_nowhere_until_it_holds_them(log, caplog):
    space = {"x": Float(-5, 5), "n": Int(1, 3), "c": Choice(["a"])}
    rows = [(1, 1, "a", 9), (7, 1, "a", 3), (1, 1, "b", 2), (1, 2.5, "a", 1), (1, None, "a", 0)]
    history = load(pd.DataFrame(rows, columns=[*space, "value"]), log, space)
    assert "4 of the 5 new trials are outside" in caplog.text
    assert "Trial 1 has x = 7.0" in caplog.text
    assert {history.at(seq).best.id for seq in range(history.seq) if history.at(seq).best} == {0}
    assert evolog.replay(log).trials[3].params == {"x": 1, "n": 2.5, "c": "a"}
    for best, wider in enumerate(
        [{"x": Float(-9, 9)}, {"c": Choice(["a", "b"])}, {"n": Float(1, 3)}], 1
    ):
        space |= wider
        assert search(log, trials=5, space=space).best.id == best
    assert search(log, trials=5, space=space | {"n": Float(1, 3, default=2)}).best.id == 4


def test_a_wide_array_of_another_length_stays_in_the_history(log):
    rows = pd.DataFrame({"w": [[0.5] * 100, [0.5] * 99, [0.5] * 99], "value": [2, 1, 1]})
    load(rows, log, {"w": Float(0, 1, shape=100)})
    assert (evolog.replay(log).ranked(), len(load(rows, log).trials)) == ([0], 3)
    shorter = {"w": Float(0, 1, shape=99)}
    assert evolog.minimize(lambda _: 9, shorter, trials=4, log=log, strategy=Random()).best.id == 1


def test_an_edit_sets_them_aside_and_the_same_script_does_not_bring_them_back(log):
    for centre, trials in ((2, 8), (-2, 16), (-2, 18)):
        load(table(), log, SPACE)
        history = search(log, centre, trials)
    assert (history.epoch, counted(history)) == (1, 0)
    assert history.best.value == abs(history.best.params["x"] + 2) / 3


@pytest.mark.parametrize("trials", [5, 8], ids=["no result of its own", "some"])
def test_rounded_results_outlast_a_harmless_edit_and_not_a_real_one(log, trials):
    load(table(digits=2), log, SPACE)
    search(log, trials=trials)
    assert counted(search(log, trials=trials, edit=1)) == 5
    assert counted(search(log, centre=2.1, trials=20)) == 0


def test_they_outlast_the_fix_of_an_objective_that_never_worked(log):
    load(table().assign(value=range(5)), log, SPACE)
    with pytest.raises(evolog.ObjectiveError, match="No trial has worked"):  # and is no outage
        evolog.minimize(lambda params: params["y"], SPACE, trials=30, log=log, strategy=Random())
    assert counted(search(log, trials=30)) == 5


@pytest.mark.parametrize("tags", [(None, None), ("v1", "v2")])
@pytest.mark.parametrize(("centre", "count"), [(-2, 5), (2, 0)], ids=["new", "old"])
def test_between_two_objectives_they_go_to_the_one_that_scores_so(log, tags, centre, count, caplog):
    search(log, 2, 4, tag=tags[0])
    load(table(centre, digits=3), log)
    history = search(log, -2, 20, tag=tags[1])
    assert (history.epoch, counted(history)) == (1, count)
    assert "5 trials were imported before the objective changed" in caplog.text
    again = search(log, -2, 21, tag=tags[1])
    assert (checks(again), counted(again)) == (checks(history), count)
    assert evolog.verify(log).ok


def test_under_noise_a_lucky_one_is_sampled_again(log):
    load(table().assign(value=[-9, 1, 1, 1, 1]), log, SPACE)
    assert search(log, trials=40, noisy=True, seed=0).best.samples > 1


def test_a_fork_by_trials_keeps_their_results(log):
    history = load(table(), log, SPACE)
    evolog.fork(log, copy := log.with_stem("copy"), trials=3)
    assert search(copy, trials=5).trials[:3] == history.trials[:3]


def test_a_live_search_takes_them_in(log):
    begun, gate, ended = threading.Event(), threading.Event(), []

    def objective(params):
        begun.set()
        gate.wait()
        return abs(params["x"] - 2) + 1

    def run():
        options = {"strategy": DE(population=5), "tag": "v1", "progress": False}
        ended.append(evolog.minimize(objective, SPACE, trials=12, log=log, **options))

    thread = threading.Thread(target=run)
    thread.start()
    try:
        begun.wait()
        with pytest.raises(UsageError, match="is live with another space"):
            load(table(), log, {"x": Float(0, 1)})
        rows = table(centre=9, points=[*POINTS, 9.0]).assign(value=lambda x: x["value"] - 3)
        assert load(rows, log, SPACE).best.id == 5
    finally:
        gate.set()
        thread.join()
    assert (len(ended[0].trials), ended[0].best.id) == (12, 5)
    assert evolog.verify(log).ok


KILLED = """
    import os, signal, sys
    from evolog import Float, tables
    from evolog.engine.storage.writer import Appender

    insert, left = Appender._insert, int(sys.argv[1])

    def insert_and_die(self, rows):
        global left
        insert(self, rows)
        if (left := left - 1) == 0:
            os.kill(os.getpid(), signal.SIGKILL)

    Appender._insert = insert_and_die
    tables.load("past.csv", "run.db", {"x": Float(0, 1)})
"""


@pytest.mark.posix
def test_a_kill_in_the_middle_of_the_commit_leaves_no_row(script, tmp_path, log):
    """Each row with a note is a row of the log, and a statement inserts a thousand."""
    rows = "".join(f"{n / 2500},{n},note\n" for n in range(2500))
    (tmp_path / "past.csv").write_text(f"x,value,note\n{rows}")
    assert script(KILLED, 3).wait() == -signal.SIGKILL
    assert len(evolog.replay(log).trials) == 0
    assert len(load(tmp_path / "past.csv", log).ranked()) == 2500
