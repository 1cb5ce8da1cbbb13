import pytest
from PIL import Image

from examples import bayes_1d


def test_it_resumes_finds_the_peak_and_draws_each_step(tmp_path, capsys):
    log = ["--log", str(tmp_path / "run")]
    first = bayes_1d.main([*log, "--trials", "4", "--charts", str(tmp_path)])
    second = bayes_1d.main([*log, "--trials", "12"])

    assert [trial.params["x"] for trial in second["smooth"].trials[:2]] == [4, 6]
    assert second["smooth"].best.value == pytest.approx(2.8081, abs=0.02)
    assert second["rugged"].trials[:4] == first["rugged"].trials
    assert (len(second["smooth"].trials), len(second["rugged"].trials)) == (9, 12)
    assert f"{second['rugged'].best.value:.4f}" in capsys.readouterr().out
    with Image.open(tmp_path / "smooth.gif") as animation:
        assert animation.n_frames > 1
