from examples import boosted_trees


def test_three_searches_get_one_budget_and_resume(tmp_path, capsys):
    log = ["--log", str(tmp_path / "run")]
    first = boosted_trees.main([*log, "--trials", "2"])
    second = boosted_trees.main([*log, "--trials", "7", "--charts", str(tmp_path)])

    out = capsys.readouterr().out
    for name in ("grid", "random", "bayes"):
        assert second[name].trials[:2] == first[name].trials
        assert [trial.status for trial in second[name].trials] == ["done"] * 7
        assert f"{name}: RMSE {second[name].best.value:.3f}" in out
    assert (tmp_path / "boosted-trees.png").read_bytes().startswith(b"\x89PNG")


def test_rows_of_one_mix_share_a_group(data):
    X, y, groups = boosted_trees.load(data / "concrete.csv")
    assert (X.shape, len(y), len(set(groups))) == ((1030, 8), 1030, 427)
