from evolog import Int
from examples import digits_forest


def test_the_search_resumes_and_reports_beside_the_others(log, capsys, monkeypatch):
    monkeypatch.setitem(digits_forest.SPACE, "n_estimators", Int(3, 9))
    arguments = ["--log", str(log), "--jobs", "1"]
    first = digits_forest.main([*arguments, "--trials", "2"])
    second = digits_forest.main([*arguments, "--trials", "5", "--compare"])

    assert second.history_.trials[:2] == first.history_.trials
    assert len(second.cv_results_["params"]) == 5
    lines = capsys.readouterr().out.splitlines()[-3:]
    assert [line.split(":")[0] for line in lines] == ["GA", "random search", "untuned"]
    assert f"cross-validated {second.best_score_:.3f}" in lines[0]
