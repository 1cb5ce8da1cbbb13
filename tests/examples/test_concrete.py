from pathlib import Path

import pytest

from examples import concrete

DATA = Path(__file__).parents[3] / "shared" / "data" / "concrete.csv"

pytestmark = pytest.mark.skipif(not DATA.exists(), reason=f"the concrete data is not at {DATA}")


def test_the_best_mix_keeps_to_the_limit_and_the_search_resumes(tmp_path, capsys):
    arguments = [str(DATA), "--cement", "200", "--log", str(tmp_path / "run.db")]
    first = concrete.main([*arguments, "--trials", "30"])
    second = concrete.main([*arguments, "--trials", "90"])

    assert second.trials[:30] == first.trials
    assert len(second.trials) == 90
    assert second.best.params["cement"] <= 200
    assert second.best.value > first.best.value
    assert f"{second.best.value:.1f} MPa" in capsys.readouterr().out


def test_on_the_front_more_cement_buys_more_strength(tmp_path):
    log = str(tmp_path / "run.db")
    history = concrete.main([str(DATA), "--tradeoff", "--trials", "80", "--log", log])

    front = sorted((t.metrics["cement"], t.metrics["strength"]) for t in history.pareto_front)
    assert len(front) >= 3
    assert front == sorted(front, key=lambda pair: pair[1])
