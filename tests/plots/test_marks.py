"""What every chart says of a trial: its id, its standing, and where its parameters go."""

from functools import cache

import pytest

from evolog import Choice, Float, plots
from evolog.plots import over_space
from evolog.plots.over_time import has_schedules
from evolog.plots.scene import Scene
from evolog.strategies import DE, GA, Bayes, Random
from evolog.strategies.schedules import Exponential
from evolog.testing import simulate
from evolog.testing.simulation import Simulation
from tests.plots.reading import drawn, labels, layers
from tests.plots.runs import PLANE, run, sphere

OF_TRIALS = ["progress", "landscape", "slices", "parallel", "pareto", "curves", "timeline"]


@cache
def trade_off():
    """The lowest errors are infeasible."""

    def scores(p, trial):
        trial.report(1, sphere(p))
        return {"error": sphere(p), "speed": p["x"], "size": p["y"]}

    goal, bounds = {"error": "minimize", "speed": "maximize"}, {"size": (2, None)}
    return simulate(Random(), scores, PLANE, goal=goal, constraints=bounds, trials=40)


def ids(chart, label=None):
    return {row["trial"] for row in drawn(chart, label=label) if "trial" in row}


@pytest.mark.parametrize("name", OF_TRIALS)
def test_every_chart_marks_the_infeasible_and_the_front(name):
    history = trade_off()
    chart, front = plots.named(name)(history), {trial.id for trial in history.pareto_front}
    assert ids(chart) == set(range(40))
    assert ids(chart, "infeasible") == {t.id for t in history.trials if not t.feasible} != set()
    assert ids(chart, "on the front") | ids(chart, "best") == front
    assert len(front) > 1


@pytest.mark.parametrize("name", plots.CHARTS)
def test_a_mark_has_a_trials_id_if_its_tip_names_one(name):
    for history in map(run, ("mixed", "bayes", "pruned", "eventful")):
        for row in drawn(plots.named(name)(history)):
            assert row.get("tip", "").startswith("trial ") == ("trial" in row)
            assert "trial" not in row or row["tip"].startswith(f"trial {row['trial']}:")


def test_members_and_a_posteriors_results_are_marked_too():
    def scores(p):
        return {"loss": p["x"], "size": p["x"]}

    problem = {"goal": {"loss": "minimize"}, "constraints": {"size": (4, None)}, "trials": 8}
    for strategy, draw in ((GA(population=8), plots.population), (Bayes(), plots.posterior)):
        history = simulate(strategy, scores, PLANE, **problem)
        infeasible = {trial.id for trial in history.trials if not trial.feasible}
        assert ids(draw(history, frames=1), "infeasible") == infeasible != set()


def test_a_noisy_population_claims_no_best():
    for name, claims in (("plain", True), ("noisy", False)):
        (caption,) = drawn(plots.population(run(name), frames=1), "text")
        assert ("best" in caption["text"]) is claims


def test_the_best_leads_though_an_infeasible_trial_scores_lower():
    history = trade_off()
    assert min(trial.value for trial in history.trials) < history.best.value
    for draw in (plots.progress, plots.landscape, plots.slices):
        rings = [x for x in layers(draw(history), "point") if not x["mark"].get("filled")]
        assert {row["trial"] for x in rings for row in x["data"]["values"]} == {history.best.id}
    lines = drawn(plots.parallel(history), "line")
    assert min(lines, key=lambda row: row["rank"])["trial"] == lines[-1]["trial"] == history.best.id


def test_other_epochs_are_marked_or_left_out():
    for history in (run("eventful"), run("eventful").in_epoch(1)):
        others = {t.id for t in history.trials if t.epoch != history.epoch and t.status == "done"}
        for draw in (plots.progress, plots.timeline):
            assert ids(draw(history), "other epoch") == others
        for draw in (plots.landscape, plots.slices, plots.parallel):
            assert not ids(draw(history)) & others
            assert f"Only epoch {history.epoch}" in draw(history).subtitle


@pytest.mark.parametrize("name", ["eventful", "noisy", "several_goals", "mixed", "extreme"])
def test_standings_agree_with_the_history(name):
    history = run(name)
    standings = Scene.of(history).standings.tolist()
    ranked = {id for id, x in enumerate(standings) if x in ("best", "on the front", "trial")}
    assert standings.index("best") == history.best.id
    assert set(history.ranked()) <= ranked
    assert history.objective.noisy or ranked == set(history.ranked())


def test_goals_go_by_their_own_names():
    history = trade_off()
    best, chart = history.best, plots.parallel(history)
    assert labels(layers(chart, "line")[0]["encoding"]["x"]["axis"]) == ["x", "y", "error", "speed"]
    metrics = f"error {best.value:.6g}, speed {best.metrics['speed']:.6g}"
    assert drawn(chart, "line")[-1]["tip"] == f"trial {best.id}: {metrics} (best)"
    assert plots.progress(history).subtitle == f"Best: error {best.value:.6g}."
    assert layers(plots.curves(history))[0]["encoding"]["y"]["title"] == "reported error"


def test_numeric_choices_stand_in_their_order():
    space = {"n": Choice([128, None, 16, 2.5, 1024]), "word": Choice(["b", "a"])}
    history = simulate(Random(), lambda p: p["n"] or 2000, space, trials=10)
    n, word = layers(plots.slices(history), "circle")
    assert labels(n["encoding"]["x"]["axis"]) == ["2.5", "16", "128", "1024", "None"]
    assert labels(word["encoding"]["x"]["axis"]) == ["b", "a"]
    dots = sorted((round(row["x"]), row["y"]) for row in n["data"]["values"])
    assert dict(dots) == {0: 2.5, 1: 16, 2: 128, 3: 1024, 4: 2000}


BRANCHES = {
    "model": Choice(["svm", "tree", "net"]),
    "c": Float(0, 1, when={"model": "svm"}),
    "width": Float(0, 1, when={"model": "net"}),
    "depth": Float(0, 1, when={"model": "tree"}),
}


def test_an_inactive_parameter_gives_no_blank_panel():
    def loss(p):
        return p.get("depth", 2 + p.get("width", 0))

    history = simulate(GA(), loss, BRANCHES, trials=30, allow=lambda p: p["model"] != "svm")
    for chart in (plots.slices(history), plots.slices(history, [*BRANCHES])):
        panels = layers(chart, "circle")
        assert [x["encoding"]["x"]["title"] for x in panels] == ["model", "width", "depth"]
        assert all(panel["data"]["values"] for panel in panels)
    for draw in (plots.landscape, plots.population):
        (encoding,) = {str(x["encoding"]["y"]["title"]) for x in layers(draw(history), "point")}
        assert encoding == "depth"
    rails = layers(plots.parallel(history), "line")[0]["encoding"]["x"]["axis"]
    assert labels(rails) == ["model", "width", "depth", "value"]
    for chart in (plots.slices(history, "c"), plots.population(history, ["c", "depth"])):
        assert "has these parameters" in chart.subtitle


def test_thinning_keeps_a_branch_that_the_search_left(monkeypatch):
    monkeypatch.setattr(over_space, "MAX_DOTS", 20)
    history = simulate(GA(), lambda p: p.get("depth", 2), BRANCHES, trials=600)
    rare = [trial.id for trial in history.trials if "c" in trial.params]
    assert 15 < len(rare) < 200
    assert len(ids(plots.slices(history, "c"))) >= 15


def test_the_posterior_runs_through_a_trial_that_has_the_parameter():
    history = simulate(
        Bayes(), lambda p: p.get("depth", 2 + 9 * p.get("c", 0)), BRANCHES, trials=12
    )
    assert "c" not in history.best.params
    mean = drawn(plots.posterior(history, "c", frames=1), "line", "mean")
    assert len({row["y"] for row in mean}) > 10


def test_rates_that_never_change_are_no_chart():
    assert not drawn(chart := plots.schedules(run("bayes")))
    assert chart.subtitle.startswith("No rate has changed")
    assert not has_schedules(run("bayes").run_state)
    for strategy in (Bayes(acquisition="ucb", kappa=Exponential(3, 1, 0.2)), DE()):
        assert has_schedules(simulate(strategy, sphere, PLANE, trials=1).run_state)


def test_after_a_crash_no_trial_is_running():
    def train(p, trial):
        trial.report(1, sphere(p))
        return sphere(p)

    live = Simulation(Random(), PLANE)
    live.run(train, 6, 3)
    flying = {trial.id for trial in live.history.trials if trial.status == "running"}
    for label in ("running", "interrupted"):
        for draw in (plots.timeline, plots.curves):
            assert ids(draw(live.history), label) == flying != set()
        live.state.found_dead = live.state.seq
