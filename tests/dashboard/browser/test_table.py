"""The table answers questions, and every trial is a click away."""

import math
import re

import pytest
from playwright.sync_api import expect

import evolog
from evolog import Choice, Float
from evolog.engine.decide.commands import Change
from evolog.strategies import DE, Random
from evolog.testing.simulation import Simulation, simulate
from tests.plots import runs
from tests.plots.runs import run

SPACE = {"x": Float(0, 1), "width": Choice([16, 128, 2]), "solver": Choice(["adam", "sgd"])}


def changed():
    """The best-looking scores are an old epoch's, and then the infeasible ones."""
    options = {"goal": {"gain": "maximize", "cost": "minimize"}, "constraints": {"x": (None, 0.5)}}
    simulation = Simulation(Random(), SPACE, tag="a", **options)
    for trials, tag, more in ((20, "a", 10), (60, "b", 0)):
        simulation.send(Change(tag=tag))
        simulation.search(
            lambda p, more=more: {"gain": p["x"] + more, "cost": p["width"], "x": p["x"]}, trials
        )
    return simulation.history


def test_the_best_leads_and_the_others_are_marked(visit, reader):
    history = changed()
    visit(history)
    reader.press("gain")
    reader.sees_trials(history.ranked()[:15])
    expect(reader.rows.first.locator(".badge")).to_have_text(["best", "front"])
    reader.press("Front")
    reader.sees_trials([trial.id for trial in history.pareto_front])
    expect(reader.rows).to_have_count(len(history.pareto_front))
    reader.press("Front")
    reader.filter("feasible", "is", "no")
    infeasible = sorted((t for t in history.trials if not t.feasible), key=lambda t: -t.value)
    reader.sees_trials([trial.id for trial in infeasible if trial.epoch][:15])
    expect(reader.rows.first.locator(".badge")).to_have_text(["infeasible"])
    reader.filter("epoch", "is", "0")
    reader.sees_trials([trial.id for trial in infeasible if not trial.epoch])
    expect(reader.rows.first.locator(".badge")).to_have_text(["old", "infeasible"])

    assert {"infeasible", "other epoch", "on the front"} <= {
        *reader.texts("progress", "legend-label")
    }
    for name in ("pareto", "landscape", "slices", "parallel"):
        assert {"infeasible", "on the front"} <= {*reader.texts(name, "legend-label")}, name
    labels = reader.texts("slices", "axis-label")
    assert [label for label in labels if label in ("2", "16", "128")][:3] == ["2", "16", "128"]


def test_the_top_five_with_a_choice_are_a_filter_away_and_the_address_keeps_it(visit, reader):
    page = reader.page
    history = simulate(Random(), lambda p: p["x"] + (p["solver"] == "sgd"), SPACE, trials=2000)
    wanted = [trial for trial in history.top(2000) if trial.params["solver"] == "sgd"]
    visit(history)
    reader.press("Best")
    reader.filter("solver", "is", "sgd")
    reader.sees_trials([trial.id for trial in wanted[:5]])
    reader.filter("value", ">", "many")
    expect(page.locator("#filter-text:invalid")).to_be_visible()
    reader.filter("width", ">=", "16")
    wide = [trial.id for trial in wanted if trial.params["width"] >= 16]
    expect(page.locator("#range")).to_have_text(f"1 to 15 of {len(wide)}")
    reader.press("Next")
    reader.row(wide[15]).click()
    page.reload()
    reader.sees_trials(wide[15:30])
    expect(reader.panel).to_contain_text(repr(history.trials[wide[15]].value))
    for _ in range(3):
        page.go_back()
    reader.sees_trials([trial.id for trial in wanted[:5]])
    expect(page.locator("#filters li")).to_have_count(1)
    reader.press("Remove solver is sgd")
    reader.sees_trials([history.best.id])

    page.get_by_role("button", name="width", exact=True).focus()
    for first in ("2", "128"):
        page.keyboard.press("Enter")
        expect(reader.rows.first.locator("td").nth(5)).to_have_text(first)
    expect(page.get_by_role("button", name="width", exact=True)).to_be_focused()
    page.goto(page.url.partition("#")[0] + '#where=[["a"]]&page=-1&seq=soon&sort=gone&trial=9999')
    reader.sees_trials([1999])
    expect(reader.panel).to_contain_text("no such trial")


def test_an_error_is_summed_up_by_its_type_and_message(visit, reader):
    def fail(_):
        raise errors.pop()

    errors = [ValueError("bad table\n+-----"), ExceptionGroup("two", [KeyError(1), OSError(2)])]
    visit(simulate(Random(), fail, SPACE, trials=2))
    summaries = ["ValueError: bad table", "ExceptionGroup: two (2 sub-exceptions)"]
    reader.press("Errors")
    expect(reader.rows.locator("td:nth-child(3)")).to_have_text(summaries)
    expect(reader.fact("Last error")).to_have_text(f"trial 1: {summaries[0]}")
    reader.row(0).press("Enter")
    expect(reader.panel.locator("pre")).to_contain_text("KeyError: 1")
    reader.page.keyboard.press("Escape")
    expect(reader.row(0)).to_be_focused()


def test_a_click_in_any_chart_opens_the_trial_with_its_curve_folder_and_output(visit, reader, log):
    def train(params, trial):
        (trial.folder / "stdout.txt").write_text(f"10%\r100%\n{runs.SCRIPT} {trial.id}")
        (trial.folder / "plot.html").write_text(runs.SCRIPT)
        for step in (1, 2, 3):
            trial.report(step, params["x"] + 1 / step)
        return {"a": params["x"], "b": params["y"]}

    page, goal = reader.page, {"a": "minimize", "b": "minimize"}
    options = {"strategy": Random(), "seed": 0, "progress": False}
    history = evolog.optimize(train, runs.PLANE, goal=goal, trials=6, log=log, **options)
    visit()
    for name in (
        "progress",
        "pareto",
        "curves",
        "population",
        "landscape",
        "slices",
        "parallel",
        "timeline",
    ):
        items = [item for item in reader.drawn(name, role="mark") if item["trial"] is not None]
        aside = 8 * (items[0]["kind"] == "symbol")  # a finger needn't hit a dot exactly
        lonely = max(items, key=lambda item: room(item, items))
        position = {"x": lonely["x"], "y": lonely["y"] + aside}
        reader.chart(name).locator("canvas").click(position=position)
        expect(page.locator("#trial-title"), name).to_have_text(f"Trial {lonely['trial']}")
        expect(reader.panel.locator("pre")).to_have_text(f"100%\n{runs.SCRIPT} {lonely['trial']}")
        reader.press("Close")

    reader.row(4).click()
    trial = history.trials[4]
    expect(reader.panel.locator("figure")).to_contain_text(f"{trial.reports[3]:.6g}, at step 3")
    expect(reader.panel.locator("code")).to_have_text(str(trial.folder))
    with page.context.expect_page() as opened:
        page.get_by_role("link", name="plot.html").click()
    expect(opened.value.locator("body")).to_have_text(runs.SCRIPT)


def room(item, items):
    """How far a mark is from the nearest of another trial."""
    others = (other for other in items if other["trial"] != item["trial"])
    return min(math.dist((item["x"], item["y"]), (x["x"], x["y"])) for x in others)


def test_the_landscape_takes_any_pair_and_the_address_keeps_it(visit, reader):
    visit(run("mixed"))
    reader.chart("landscape").get_by_label("Parameter up").select_option("layers")
    expect(reader.page).to_have_url(re.compile("#across=lr&up=layers"))
    reader.page.reload()
    assert reader.texts("landscape", "axis-title") == ["lr", "layers"]


def test_importance_is_near_the_truth_or_says_that_the_trials_cant_tell(visit, reader):
    def loss(p):
        return (math.log10(p["lr"]) + 2.5) ** 2 + 3.4 * p["decay"]  # variances: 124/45 and 3.4²/12

    space = {"lr": Float(1e-5, 0.1, log=True), "decay": Float(0, 1)}
    visit(simulate(DE(), loss, space, trials=2000))
    shares = [float(x["text"][:-1]) for x in reader.drawn("importance", kind="text", role="mark")]
    assert reader.texts("importance", "axis-label")[-2:] == ["lr", "decay"]
    assert shares == pytest.approx([74, 26], abs=15)
    reader.page.locator("#slider").fill("12")
    expect(reader.chart("importance")).to_contain_text("The trials can't tell")
    assert reader.drawn("importance", kind="rect") == []
