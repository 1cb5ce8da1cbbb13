from PIL import Image

from examples import functions


def test_each_search_resumes_and_stops_when_its_scores_agree(tmp_path, capsys):
    log = ["--log", str(tmp_path / "run.db")]
    begun = functions.main([*log, "--trials", "40"])
    ended = functions.main(log)

    assert list(ended) == ["rosenbrock", "himmelblau", "griewank"]
    for name, history in ended.items():
        assert history.trials[:40] == begun[name].trials
        assert history.stop_reason == "spread"
        assert history.best.value < 0.01
    assert "himmelblau" in capsys.readouterr().out


def test_charts_are_animations(tmp_path):
    functions.main(["--log", str(tmp_path / "run.db"), "--trials", "4", "--charts", str(tmp_path)])

    for name in ("rosenbrock", "himmelblau", "griewank"):
        with Image.open(tmp_path / f"{name}.gif") as image:
            assert image.n_frames > 1
