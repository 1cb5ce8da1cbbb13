import math
import re
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

import evolog
from examples import titanic_network

EXAMPLES = Path(titanic_network.__file__).parent

# One interpreter for both, since loading TensorFlow is most of the cost.
BOTH = """
    import runpy, sys
    examples, titanic, mnist = sys.argv[1:]
    for name, data in (("titanic", titanic), ("mnist", mnist)):
        sys.argv[1:] = [data, "--trials", "2"]
        runpy.run_path(f"{examples}/{name}_network.py", run_name="__main__")
"""


def test_the_features_of_a_passenger(data):
    features, survived = titanic_network.load(data / "titanic_train.csv")

    assert (features.shape, survived.sum()) == ((891, 11), 342)
    # Gosta Palsson, aged 2, who sailed third class from Southampton with three of his family.
    expected = [0, 0, 1, 0, 0, 1, 0, 1, math.log(22), 4, math.log(21.075 / 4 + 0.5)]
    assert features[7].tolist() == pytest.approx(expected)
    assert features[5, 8] == pytest.approx(math.log(28 + 20))  # no age is known, so the median


@pytest.mark.skipif(not find_spec("tensorflow"), reason="needs the `keras` extra")
def test_both_examples_tune_and_score_the_saved_model(data, script, tmp_path, monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    few = np.loadtxt(data / "mnist_5k.csv.gz", delimiter=",", dtype=np.uint8)[::100]
    np.savetxt(tmp_path / "few.csv", few, fmt="%d", delimiter=",")
    process = script(BOTH, EXAMPLES, data / "titanic_train.csv", "few.csv")
    output, errors = process.communicate()

    assert process.returncode == 0, errors
    assert len(re.findall(r"^(DE|untuned): .* test accuracy \d\.\d{3}$", output, re.MULTILINE)) == 4
    for name in ("titanic", "mnist"):
        history = evolog.replay(tmp_path / f"{name}.db")
        assert [trial.status for trial in history.trials] == ["done"] * 2
        assert f"DE: validation accuracy {history.best.value:.3f}" in output
