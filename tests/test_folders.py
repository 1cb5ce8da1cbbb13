"""Trials' folders, and going on from a checkpoint in one."""

import json
import shutil
import tempfile
from pathlib import Path

import pytest

import evolog
from evolog import Float, UsageError
from evolog.cli import text
from evolog.evaluators import Inline, Processes, Tasks, Threads
from evolog.pruners import Median
from evolog.strategies import DE, GA, Bayes, Random

SPACE = {"x": Float(0, 1)}


def writes(params, trial):
    assert not list(trial.folder.iterdir())
    if trial.id % 2 == 0:
        (trial.folder / "x").write_text(repr(params["x"]))
    return params["x"]


def search(log, trials=4, objective=writes, **options):
    options = {"strategy": Random(), "tag": "v1", **options}
    return evolog.minimize(objective, SPACE, trials=trials, log=log, **options)


def assert_own(history):
    for trial in history.trials:
        written = trial.folder and float((trial.folder / "x").read_text())
        assert written == (None if trial.id % 2 else trial.params["x"])


@pytest.mark.parametrize("evaluator", [Inline, Threads, Processes])
def test_each_trial_has_its_own_and_one_that_writes_nothing_has_none(log, evaluator):
    history = search(log, evaluator=evaluator())
    assert_own(history)
    assert evolog.replay(log).trials == history.trials
    assert sorted(x.name for x in history.trials[0].folder.parent.iterdir()) == ["0", "2"]


def test_a_run_that_uses_none_makes_none(log):
    search(log, objective=lambda params: params["x"])
    assert [x.name for x in log.parent.iterdir()] == ["run.db"]


def test_they_show_in_tables_and_json(log):
    pytest.importorskip("pandas")
    history = search(log, 1)
    folder = str(history.best.folder)
    assert history.to_dataframe()["folder"].tolist() == [folder]
    assert folder in text.run_text(history, 5)
    assert json.loads(text.as_json(text.run_data(history, 5)))["best"]["folder"] == folder


@pytest.mark.parametrize("renamed", [[], ["run.db"], ["run.db", "run.db-trials"]])
def test_they_follow_a_run_that_is_moved(tmp_path, renamed):
    search(tmp_path / "a" / "run.db")
    moved = (tmp_path / "a").rename(tmp_path / "b")
    for name in renamed:
        (moved / name).rename(moved / name.replace("run", "new"))
    log = moved / ("new.db" if renamed else "run.db")
    assert_own(evolog.replay(log))
    assert_own(search(log, 8))


def test_no_fork_or_copy_or_new_run_of_the_same_name_meets_anothers_files(log):
    fork, copy = log.with_name("fork.db"), log.with_name("copy.db")
    search(log)
    evolog.fork(log, fork)
    shutil.copy(log, copy)
    histories = [search(each, 8) for each in (log, fork, copy)]
    log.unlink()
    histories.append(search(log, 8))
    for history in histories:
        assert_own(history)
    assert len({history.trials[6].folder for history in histories}) == 4


def test_a_chosen_place_is_logged_and_can_be_shared(log, tmp_path):
    search(log, folders=tmp_path / "scratch")
    assert_own(search(log.with_name("other.db"), folders=tmp_path / "scratch"))
    assert search(log, 8).trials[6].folder.is_relative_to(tmp_path / "scratch")
    with pytest.raises(UsageError, match="the path of a folder"):
        search(log, folders=log / "below a file")


def test_a_chosen_place_keeps_copies_apart_and_can_be_moved(log, tmp_path):
    search(log, folders=tmp_path / "scratch")
    shutil.copy(log, copy := log.with_name("copy.db"))
    search(log, 8)
    assert_own(search(copy, 8, strategy=DE()))
    assert_own(search(log, 10, folders=(tmp_path / "scratch").rename(tmp_path / "moved")))


def test_a_log_from_a_backup_neither_meets_nor_destroys_later_files(log):
    search(log)
    backup, later = log.read_bytes(), search(log, 8).trials[6]
    log.write_bytes(backup)
    assert_own(search(log, 8, strategy=DE()))
    (kept,) = later.folder.parent.glob("6-earlier-*/x")
    assert float(kept.read_text()) == later.params["x"]


def test_a_run_in_memory_keeps_them_among_the_temporary_files(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    assert_own(history := search(None))
    assert history.trials[0].folder.is_relative_to(tmp_path)


def test_a_check_has_its_own_which_goes_with_it_into_the_new_epoch(log):
    def shifted(by):
        def objective(params, trial):
            with (trial.folder / "value").open("x") as file:
                file.write(repr(params["x"] + by))
            return params["x"] + by

        return objective

    search(log, objective=shifted(0), tag=None)
    history = search(log, 10, objective=shifted(5), tag=None)
    assert "check" in [trial.origin for trial in history.trials]
    assert all(float((t.folder / "value").read_text()) == t.value for t in history.trials)


KILLED = """
    import os, sys, evolog
    from pathlib import Path

    def train(params, trial):
        weight = int((trial.folder / str(trial.step)).read_text()) if trial.step else 0
        for epoch in range(trial.step * (sys.argv[2] == "goes on") + 1, 6):
            print(epoch, flush=True)
            weight = epoch if sys.argv[2] == "starts again" else weight + 1
            (trial.folder / str(epoch)).write_text(str(weight))
            trial.report(epoch, weight)
            if epoch == 3 and not Path("killed").exists():
                Path("killed").touch()
                os.kill(engine, 9)
                os._exit(1)
        return weight

    engine, evaluator = os.getpid(), getattr(evolog.evaluators, sys.argv[1])()
    space = {"x": evolog.Float(0, 1)}
    evolog.minimize(train, space, trials=1, log=sys.argv[3], evaluator=evaluator)
"""


@pytest.mark.parametrize(
    ("evaluator", "habit", "then", "epochs"),
    [
        ("Inline", "goes on", None, "45"),
        ("Processes", "goes on", None, "45"),
        ("Threads", "starts again", None, "12345"),
        ("Inline", "goes on", "copy", "45"),
        ("Inline", "goes on", "fork", "12345"),
        ("Inline", "goes on", "lose the folder", "12345"),
    ],
)
def test_a_killed_trial_goes_on_from_its_last_report(script, log, evaluator, habit, then, epochs):
    assert script(KILLED, evaluator, habit, log).communicate()[0].split() == [*"123"]
    original, log = log, log.with_name("new.db") if then in ("copy", "fork") else log
    if then == "lose the folder":
        shutil.rmtree(f"{log}-trials")
    if then == "fork":
        evolog.fork(original, log)
    for ending in ("", "-wal") if then == "copy" else ():
        shutil.copy(f"{original}{ending}", f"{log}{ending}")
    output, errors = script(KILLED, evaluator, habit, log).communicate()
    assert output.split() == [*epochs], errors
    (trial,) = evolog.replay(log).trials
    assert (trial.value, trial.reports) == (5, {n: n for n in range(1, 6)})
    assert Path(f"{log}-trials") in trial.folder.parents


@pytest.mark.parametrize("evaluator", [Tasks, Processes])
def test_an_evaluators_own_retry_goes_on_too(log, evaluator):
    async def flaky(params, trial):
        trial.report(trial.step + 1, 0.5)
        return 1 / (trial.step // 2)

    history = search(log, 1, flaky, evaluator=evaluator(retries=2))
    assert history.best.reports == {1: 0.5, 2: 0.5, 3: 0.5}


def test_an_interrupt_changes_no_pruning(log):
    def run(log, interrupts):
        def train(params, trial):
            for epoch in range(trial.step + 1, 5):
                try:
                    trial.report(epoch, params["x"] + 1 / epoch)
                finally:
                    if interrupts:
                        raise KeyboardInterrupt
            return params["x"]

        try:
            return search(log, 12, train, pruner=Median(trials=2), seed=0).trials
        except KeyboardInterrupt:
            return run(log, interrupts)

    whole, broken = ([(t.status, t.reports) for t in x] for x in (run(None, 0), run(log, 1)))
    assert broken == whole
    assert "pruned" in dict(whole)


@pytest.mark.parametrize("strategy", [DE(population=5), GA(population=5), Bayes(initial=3)])
def test_a_trial_can_prune_itself_with_or_without_a_report(log, strategy):
    def picky(params, trial):
        if trial.id % 4 == 1:
            trial.report(1, 9.0)
        return trial.prune() if trial.id % 2 else params["x"]

    history = search(log, 12, picky, strategy=strategy)
    assert [trial.status for trial in history.trials] == ["done", "pruned"] * 6
    assert evolog.verify(log).ok


def test_pruning_with_no_report_steers_a_search_as_a_failure_does():
    def points(refuse):
        def objective(params, trial):
            return refuse(trial) if params["x"] < 0.3 else params["x"]

        history = search(None, 15, objective, strategy=Bayes(initial=4), seed=0)
        return [trial.params for trial in history.trials]

    assert points(lambda trial: trial.prune()) == points(lambda _: None)
