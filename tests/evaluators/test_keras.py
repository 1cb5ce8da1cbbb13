"""Keras, with real models. Loading TensorFlow is dear, so a few scripts serve many tests."""

import json
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

import evolog
from evolog import UsageError
from evolog.evaluators import Keras
from evolog.fingerprint.reader import fingerprint

pytestmark = pytest.mark.skipif(not find_spec("tensorflow"), reason="needs the `keras` extra")

SCRIPTS = Path(__file__).parent / "keras_scripts.py"
DATA = np.zeros((4, 2)), np.zeros(4)


def report_of(scenario, folder):
    done = subprocess.run(
        [sys.executable, SCRIPTS, scenario], cwd=folder, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_after_a_kill_the_best_model_is_on_disk_and_the_run_resumes(start, tmp_path, until, log):
    engine = start(SCRIPTS, "search")
    until(lambda: (tmp_path / "stuck").exists() or engine.poll() is not None)
    until(lambda: evolog.replay(log).trials[2].reports)
    engine.kill()
    engine.wait()
    before = evolog.replay(log)
    assert [trial.status for trial in before.trials] == ["done", "done", "running"]
    assert Path(before.best.metrics["model"]).is_file()

    seen = report_of("search", tmp_path)
    after = evolog.replay(log)
    assert seen == {"tensorflow in the engine": False}
    assert after.trials[:2] == before.trials[:2]
    assert [trial.status for trial in after.trials] == ["done"] * 4
    assert [x.step for x in after.events if x.kind == "reported" and x.trial == 2] == [1, 2]
    assert not list(tmp_path.rglob("*.npz"))
    assert list((tmp_path / "models").iterdir()) == [Path(after.best.metrics["model"])]
    assert (tmp_path / "devices").read_text().split() == ["3"] * 5


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    return report_of("in_place", tmp_path_factory.mktemp("keras"))


def test_the_saved_model_scores_what_was_logged(seen):
    assert seen["saved"] == pytest.approx(seen["value"])
    assert seen["value"] == seen["curve"][-1] < seen["curve"][0]


def test_epochs_and_batch_size_come_from_the_parameters(seen):
    assert len(seen["curve"]) == 3
    assert seen["steps"] == 3 * 3  # 40 rows in batches of 16


def test_the_quick_path_trains_as_a_plain_fit_does(seen):
    assert seen["quick"] == pytest.approx(seen["plain"], rel=1e-4)
    assert seen["quick"] != pytest.approx(seen["unweighted"], rel=1e-2)


@pytest.mark.parametrize("model", ["stateful", "training only"])
def test_unusual_models_train_as_under_a_plain_fit(seen, model):
    ours, plain = seen[model]
    assert ours == pytest.approx(plain, rel=1e-4)


def test_the_scripts_custom_objects_and_dtype_policy_reach_every_trial(tmp_path):
    seen = report_of("with_globals", tmp_path)
    assert seen["worker"] == seen["inline"] == [[True, "float64"]] * 2
    assert seen["afterwards"] == seen["identity"] == "float64"


def test_a_dataset_and_a_callback_that_restores_weights_give_the_final_models_score(seen):
    restored = seen["restored"]
    assert restored["value"] == pytest.approx(restored["curve"][0])
    assert restored["value"] != pytest.approx(restored["curve"][-1])


def test_a_diverged_loss_is_a_failure_and_a_lagging_trial_is_pruned(seen):
    assert seen["statuses"] == ["done", "pruned", "failed"]
    assert "Training diverged" in seen["error"]
    assert seen["epochs of the pruned"] == 1


def test_slips_in_the_build_function_or_the_metric_are_named(seen):
    assert "must return a compiled Keras model" in seen["not compiled"]
    assert "['loss', 'val_loss']" in seen["wrong metric"]


def test_leaky_trials_after_the_parent_has_built_a_model_neither_hang_nor_grow(seen):
    workers, megabytes = zip(*seen["leaks"], strict=True)
    assert len(megabytes) == 16
    assert len(set(workers)) > 1
    assert max(megabytes) - min(megabytes) < 400  # against 750 with no recycling


def test_review_keeps_each_epochs_best_and_files_that_are_not_the_runs(tmp_path, log):
    keras = Keras(len, DATA, DATA, metric="loss", models=tmp_path / "models")
    keras.models.mkdir()
    strangers = {keras.models / name for name in ("trial-0-other.keras", "trial-x-1.keras")}
    for file in strangers:
        file.touch()

    class Pretend(evolog.Objective):
        review = staticmethod(keras.review)

        def __call__(self, params, trial):
            (file := keras.models / f"trial-{trial.id}-0.keras").touch()
            return {"value": params["x"], "model": str(file)}

    for tag, trials in (("old", 4), ("new", 8)):
        history = evolog.maximize(
            Pretend(), {"x": evolog.Int(0, 99)}, trials=trials, tag=tag, log=log, seed=0,
            strategy=evolog.strategies.Random(),
        )  # fmt: skip

    bests = {Path(best.metrics["model"]) for best in history.best_by_epoch.values()}
    assert len(bests) == 2
    assert set(keras.models.iterdir()) == bests | strangers

    narrow = {"x": evolog.Int(0, int(history.best.value) - 1)}
    history = evolog.maximize(Pretend(), narrow, trials=12, tag="new", log=log)
    assert set(keras.models.iterdir()) == {*bests, *strangers, Path(history.best.metrics["model"])}


def test_each_slot_gets_its_gpu_among_the_visible_ones(monkeypatch):
    def devices(gpus):
        env = Keras(len, DATA, DATA, metric="loss", gpus=gpus).evaluator.env
        return [env(slot).get("CUDA_VISIBLE_DEVICES") for slot in range(3)]

    monkeypatch.delitem(os.environ, "CUDA_VISIBLE_DEVICES", raising=False)
    assert devices(None) == [None] * 3
    assert devices([0, 2]) == ["0", "2", "0"]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,7")
    assert devices([1, 0]) == ["7", "4", "7"]
    with pytest.raises(UsageError, match="has only 2"):
        devices([2])


def test_other_data_or_settings_are_another_objective():
    def identity(data=DATA, **settings):
        return fingerprint(Keras(len, data, DATA, metric="loss", **settings))

    assert identity() == identity(timeout=5, models="elsewhere")
    assert identity() != identity(epochs=3)
    assert identity() != identity((DATA[0] + 1, DATA[1]))


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"build": "model"}, "takes a function"),
        ({"train": DATA[0]}, r"train must be \(x, y\)"),
        ({"callbacks": []}, "each trial gets its own"),
        ({"metric": None}, "metric=None"),
        ({"epochs": 0}, "epochs=0"),
        ({"models": __file__}, "path of a folder"),
        ({"gpus": 2}, "list of GPU numbers"),
        ({"timeout": -1}, "timeout=-1"),
    ],
)
def test_bad_settings_are_refused_by_name(keywords, message):
    with pytest.raises(UsageError, match=message):
        Keras(**{"build": len, "train": DATA, "validation": DATA, "metric": "loss", **keywords})


def test_a_missing_tensorflow_is_named_with_its_remedy(monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorflow", None)
    with pytest.raises(UsageError, match=r'pip install "\.\[keras\]"'):
        Keras(len, DATA, DATA, metric="loss")


def test_an_interrupted_or_paused_training_goes_on_exactly_and_leaves_no_checkpoint(tmp_path):
    seen = report_of("interrupted", tmp_path)
    assert seen["begun"] == [1, 2, 3, 3, 4, 5, 5, 6]
    assert seen["cut"] == seen["paused"] == seen["whole"]
    assert (seen["pauses"], seen["begun with pauses"]) == (3, [1, 2, 3, 4, 5, 6])
    assert seen["cut"][2] is None
