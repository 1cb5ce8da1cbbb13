import shutil
from pathlib import Path

import pytest

import evolog

EXAMPLE = Path(__file__).parents[2] / "examples" / "amplifier"


@pytest.mark.skipif(not shutil.which("ngspice"), reason="needs ngspice")
def test_ngspice_is_tuned_with_no_wrapper(start, tmp_path):
    shutil.copytree(EXAMPLE, tmp_path / "job", ignore=shutil.ignore_patterns("*.db*"))
    process = start("-m", "evolog", "run", "job/search.toml", "--trials", 60)
    output, errors = process.communicate()
    assert "Pareto front" in output, errors
    front = evolog.replay(tmp_path / "job" / "search.db").pareto_front
    assert len(front) > 2
    assert front[0].metrics["gain"] > 20
    for trial in front:
        assert trial.metrics["megahertz"] >= 1
        assert f"out {trial.params['collector']}\n" in (trial.folder / "deck.cir").read_text()
        assert f"gain = {trial.metrics['gain']:e}" in (trial.folder / "result.txt").read_text()
