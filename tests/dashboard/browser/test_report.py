"""The page as one file, and the charts as a browser draws them."""

import json
import math
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from evolog import Choice, Float, plots
from evolog.dashboard import report
from evolog.dashboard.table import Filter, Table
from evolog.plots.scene import Scene
from evolog.strategies import DE, Random
from evolog.testing import simulate
from tests.plots import runs
from tests.plots.runs import run


@pytest.fixture
def show(page, tmp_path, monkeypatch):
    def open_report(history, moments=1, **options):
        monkeypatch.setattr(report, "MOMENTS", moments)
        report.write(history, tmp_path / "report.html", **options)
        page.goto((tmp_path / "report.html").as_uri())

    return open_report


def test_a_long_report_holds_the_top_hundred_at_each_stop_of_its_slider(show, reader):
    page, history = reader.page, simulate(Random(), runs.sphere, {"x": Float(-5, 5)}, trials=5000)
    show(history, moments=2)
    reader.press("Best")
    for first in range(0, 100, 15):
        reader.sees_trials(history.ranked()[:100][first : first + 15])
        reader.press("Next")
    expect(page.locator("#range")).to_contain_text("of the run's 5,000 trials")
    page.locator("#slider").press("ArrowLeft")
    half = history.at(math.ceil(history.seq / 2))
    expect(reader.fact("Trials")).to_contain_text(f"{len(half.trials):,}")
    expect(page.locator("#chart-progress")).to_contain_text(f"{half.best.value:.6g}.")
    reader.press("Best")
    reader.sees_trials(half.ranked()[:15])
    reader.rows.first.click()
    expect(reader.panel).to_contain_text(repr(half.best.value))


def test_a_reports_table_filters_and_sorts_as_the_servers_does(show, reader):
    values = iter([math.inf, 1 / 3, 2e-7, math.nan, 3.0, 1e300, 0.0, 2.0] * 2)
    space = {"x": Float(0, 1, shape=2), "size": Choice([1, 10, None, "Auto", 2.5])}
    history = simulate(Random(), lambda _: next(values), space, trials=15)
    table, bare = Table(Scene.of(history)), show(history) or reader.page.url
    texts = {
        "metrics.value": ["0.333333", "2e-7", "inf", "3", ""],
        "params.size": ["2.5", "None", "a"],
    }
    relations = ("is", "is not", "<", ">=", "contains")
    filters = [Filter(key, x, text) for key in texts for text in texts[key] for x in relations]
    filters += [Filter("params.x", "contains", "0.5"), Filter("gone", "is not", "1")]
    for n, each in enumerate(filters):
        sort, descending = [*texts, "params.x"][n % 3], bool(n % 2)
        ids = [str(row["id"]) for row in table.page([each], sort, descending)["rows"]]
        where = {"where": json.dumps([each]), "sort": sort, "descending": json.dumps(descending)}
        reader.page.goto(f"{bare}#{urlencode(where)}")
        expect(reader.rows.locator("td:first-child"), f"{each}").to_have_text(ids)


def test_users_text_stays_text_on_a_phone(show, reader):
    page, history = reader.page, run("hostile")
    page.set_viewport_size({"width": 375, "height": 700})
    show(history, name=runs.SCRIPT)
    reader.sees_every_part()
    assert page.title() == f"{runs.SCRIPT} - evolog"
    expect(reader.fact("Last error")).to_contain_text(f"\\x07{runs.SCRIPT}{runs.IMAGE}")
    reader.press(runs.NAME)
    reader.sees_trials([history.best.id])
    reader.filter("datum.x", "is", runs.IMAGE)
    reader.press("Errors")
    reader.rows.first.click()
    expect(reader.panel.locator("pre")).to_contain_text(runs.IMAGE)
    assert page.evaluate("[window.attacked, document.images.length]") == [None, 0]
    assert page.evaluate("document.documentElement.scrollWidth") == 375


def test_a_phone_cuts_off_no_label_and_an_inactive_parameter_has_no_blank_panel(show, reader):
    solver = Choice(["sgd_nesterov", "adam"])
    space = {"x": Float(0, 1), "solver": solver, "beta": Float(0, 1, when={"solver": "adam"})}
    history = simulate(DE(), lambda p: p["x"], space, trials=12, allow=lambda p: "beta" not in p)
    reader.page.set_viewport_size({"width": 350, "height": 700})
    show(history)
    for name in ("progress", "population", "landscape", "slices", "timeline"):
        width = reader.chart(name).locator("figure").bounding_box()["width"]
        labels = reader.drawn(name, kind="text")
        assert [x for x in labels if x["from"] < -1 or x["to"] > width + 1] == [], name
    assert "sgd_nesterov" in reader.texts("landscape", "axis-label")
    assert "beta" not in reader.texts("slices", "axis-title") + reader.texts(
        "population", "axis-title"
    )


def test_bayes_has_its_posterior_and_no_flat_schedule(show, reader):
    show(run("bayes"))
    assert reader.drawn("posterior", kind="area")
    expect(reader.page.locator("#chart-schedules")).to_have_count(0)


@pytest.mark.parametrize("name", ["empty", "all_failed"])
def test_a_report_of_a_run_without_results_says_so(show, reader, name):
    show(run(name), moments=12)
    reader.sees_every_part()
    expect(reader.fact("Best")).to_have_text("none")
    expect(reader.page.locator("#chart-slices")).to_contain_text(
        "No trial of this epoch has a score"
    )
    expect(reader.page.locator(".card > .failure")).to_have_count(0)


def test_a_saved_animation_plays(page, tmp_path):
    plots.population(run("plain"), function=runs.sphere, frames=3).save(tmp_path / "moving.html")
    page.goto((tmp_path / "moving.html").as_uri())
    page.locator("input").fill("0")
    first = page.locator("canvas").screenshot()
    page.get_by_role("button", name="Play").click()
    expect(page.locator("input")).to_have_value("2")
    assert page.locator("canvas").screenshot() != first
