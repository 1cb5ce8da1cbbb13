from examples import concrete


def test_the_best_mix_keeps_to_the_limit_and_the_search_resumes(data, tmp_path, capsys):
    arguments = [str(data / "concrete.csv"), "--cement", "200", "--log", str(tmp_path / "run.db")]
    first = concrete.main([*arguments, "--trials", "30"])
    second = concrete.main([*arguments, "--trials", "90"])

    assert second.trials[:30] == first.trials
    assert len(second.trials) == 90
    assert second.best.params["cement"] <= 200
    assert second.best.value > first.best.value
    assert f"GA: {second.best.value:.1f} MPa" in capsys.readouterr().out


def test_on_the_front_more_cement_buys_more_strength(data, tmp_path):
    files = ["--log", str(tmp_path / "run.db"), "--charts", str(tmp_path)]
    history = concrete.main([str(data / "concrete.csv"), "--tradeoff", "--trials", "80", *files])

    front = sorted((t.metrics["cement"], t.metrics["strength"]) for t in history.pareto_front)
    assert len(front) >= 3
    assert front == sorted(front, key=lambda pair: pair[1])
    assert (tmp_path / "concrete-pareto.png").read_bytes().startswith(b"\x89PNG")
