"""Real Optuna studies, in memory, in storages and as tables."""

import shutil
import sqlite3
from contextlib import closing

import pytest

import evolog
from evolog import Choice, Float, Int, UsageError
from evolog.strategies import Random
from evolog.tables import load

optuna = pytest.importorskip("optuna")
pytestmark = pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")
optuna.logging.set_verbosity(optuna.logging.ERROR)

SPACE = {
    "lr": Float(1e-4, 1.0, log=True),
    "solver": Choice(["sgd", "adam", None]),
    "layers": Int(1, 3),
    "drop": Float(0, 0.5, step=0.1),
    "momentum": Float(0, 1, when={"solver": "sgd"}),
    "units": Int(8, 64, step=8, when={"layers": [2, 3]}),
}


def objective(trial):
    lr = trial.suggest_float("lr", 1e-4, 0.1 if trial.number < 10 else 1.0, log=True)
    if trial.suggest_categorical("solver", ["sgd", "adam", None]) == "sgd":
        trial.suggest_float("momentum", 0, 1)
    if trial.suggest_int("layers", 1, 3) > 1:
        trial.suggest_int("units", 8, 64, step=8)
    trial.suggest_float("drop", 0, 0.5, step=0.1)
    trial.set_user_attr("size", trial.number)
    trial.set_user_attr("host", "=a")
    for step in range(2):
        trial.report(lr * step, step)
    if trial.number % 7 == 1:
        raise optuna.TrialPruned
    if trial.number % 7 == 2:
        raise ValueError
    return lr


def searched(objective, trials, **options):
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0), **options)
    study.optimize(objective, trials, catch=ValueError)
    return study


@pytest.fixture(scope="module")
def study():
    study = searched(objective, 24, direction="maximize")
    study.ask()
    study.enqueue_trial({"lr": 0.5})
    return study


def assert_holds(history, study):
    statuses = {"COMPLETE": "done", "PRUNED": "pruned", "FAIL": "failed"}
    for ours, theirs in zip(history.trials, study.trials[:24], strict=True):
        assert ours.params == pytest.approx(theirs.params)
        assert ours.status == statuses[theirs.state.name]
        assert ours.value == (theirs.value if ours.status == "done" else None)
        assert ours.metrics.items() >= theirs.user_attrs.items()
        assert ours.duration == pytest.approx(theirs.duration.total_seconds())
    assert history.best.id == study.best_trial.number
    assert len(history.ranked()) == 16


def test_a_study_brings_its_space_its_goal_and_its_curves(study, log, caplog):
    history = load(study, log)
    assert_holds(history, study)
    assert history.space.to_data() == evolog.space.Space(SPACE).to_data()
    assert history.trials[1].reports == study.trials[1].intermediate_values
    assert "2 unfinished" in caplog.text
    searching = evolog.maximize(lambda p: 0, SPACE, trials=25, log=log, strategy=Random(), tag="v1")
    assert searching.best.id == history.best.id


def test_its_data_frame_gives_the_same_trials_also_as_a_csv(study, tmp_path, log):
    study.trials_dataframe().to_csv(tmp_path / "study.csv")
    history = load(tmp_path / "study.csv", log, SPACE, "maximize")
    assert_holds(history, study)
    assert load(study, log).seq == history.seq
    attrs = ("value", "duration", "params", "user_attrs", "intermediate_values", "state")
    frame = study.trials_dataframe(attrs, multi_index=True)
    assert_holds(history := load(frame, log.with_stem("other"), SPACE, "maximize"), study)
    assert history.trials[1].reports == study.trials[1].intermediate_values


def test_a_run_with_the_opposite_goal_refuses_it(study, log):
    with pytest.raises(UsageError, match="study's goal is to maximize"):
        load(study, log, goal="minimize")


def test_several_goals_and_constraints_give_the_studys_own_front(log):
    def two(trial):
        x, y = (trial.suggest_float(name, 0, 1) for name in "xy")
        trial.set_constraint("cost", 0.3 - x)
        return x, x * y

    study = searched(two, 20, directions=["minimize", "maximize"])
    front = {trial.number for trial in study.best_trials}
    assert {trial.id for trial in load(study, log).pareto_front} == front
    goal = {"time": "minimize", "gain": "maximize"}
    frame, space = study.trials_dataframe(), dict.fromkeys("xy", Float(0, 1))
    history = load(frame, log.with_stem("named"), space, goal)
    assert {trial.id for trial in history.pareto_front} == front
    with pytest.raises(UsageError, match="Give the run as many"):
        load(frame, log.with_stem("bare"), space)
    study.set_metric_names(["time", "gain"])
    assert load(study, log.with_stem("own")).objective.goals.directions == goal


def test_a_named_metric_among_others_counts_for_minimize(log):
    def one(trial):
        trial.set_user_attr("size", 3)
        return trial.suggest_float("x", 0, 1)

    (study := searched(one, 4)).set_metric_names(["loss"])
    space = load(study, log).space
    history = evolog.minimize(lambda p: 2.0, space, trials=5, log=log, strategy=Random())
    assert history.best.value == study.best_value


def test_a_parameter_that_came_later_or_changed_its_kind(log, caplog):
    distributions, study = optuna.distributions, optuna.create_study()
    for value, (params, own) in enumerate(
        [
            ({"n": "auto"}, {"n": distributions.CategoricalDistribution(["auto"])}),
            ({"n": 2}, {"n": distributions.IntDistribution(1, 100)}),
            ({"n": 0.5, "m": 1}, dict.fromkeys("nm", distributions.FloatDistribution(0, 3))),
        ]
    ):
        study.add_trial(optuna.create_trial(params=params, distributions=own, value=value))
    history = load(study, log)
    assert (history.ranked(), history.trials[0].params) == ([2], {"n": "auto"})
    assert "2 of the 3 new trials are outside" in caplog.text
    space = {"n": history.space["n"], "m": Float(0, 3, default=0)}
    assert load(study, log.with_stem("other"), space).ranked() == [1, 2]


def files(folder):
    return {x.name: (x.read_bytes(), x.stat().st_mtime_ns) for x in folder.iterdir()}


def test_a_storage_is_only_read(tmp_path, log):
    def square(trial):
        return trial.suggest_float("x", -1, 1) ** 2

    (folder := tmp_path / "my 100% #studies").mkdir()
    journal = optuna.storages.journal.JournalFileBackend(str(folder / "a.log"))
    best = searched(square, 3, storage=optuna.storages.JournalStorage(journal)).best_value
    database = optuna.storages.RDBStorage(f"sqlite:///{tmp_path}/a.db")
    searched(square, 3, storage=database, study_name="one")
    optuna.create_study(storage=database, study_name="two")
    shutil.copy(tmp_path / "a.db", folder)
    with closing(sqlite3.connect(folder / "other.db")) as other:
        other.execute("CREATE TABLE notes (text)")
    before = files(folder)

    assert load(folder / "a.log", log).best.value == best
    assert load(folder / "a.db", log.with_stem("b"), study="one").best.value == best
    assert len(load(f"sqlite:///{tmp_path}/a.db", log, study="one").trials) == 3
    for source, name, message in [
        (folder / "a.db", None, r"2 studies. Name one of \['one', 'two'\]"),
        (folder / "a.db", "three", "no study 'three'"),
        (folder / "other.db", "one", "can't be read as an Optuna storage"),
        (folder / "missing.log", None, "There is no Optuna storage"),
        (f"sqlite:///{tmp_path}/missing.db", "one", "There is no Optuna storage"),
    ]:
        with pytest.raises(UsageError, match=message):
            load(source, log, study=name)
    assert files(folder) == before
    assert not (tmp_path / "missing.db").exists()
