"""The page in headless Chromium."""

import json
import re
import shutil
import subprocess
import textwrap

import pytest
from playwright.sync_api import expect

import evolog
from benchmarks.browser import chromium, dashboard
from evolog import plots
from evolog.dashboard import report
from tests.conftest import PATIENCE
from tests.plots import runs
from tests.plots.runs import run

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the PATH")
expect.set_options(timeout=1000 * PATIENCE)

SEARCH = """
    import sys
    import evolog
    from evolog.strategies import DE

    def loss(params):
        return 1 / float(sys.stdin.readline())  # each trial waits for the test

    space = {name: evolog.Float(0, 1) for name in "xyz"}
    evolog.minimize(loss, space, trials=99, log="run.db", strategy=DE(), progress=False)
"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def page(browser):
    """A page that must end with a clean console, and must have asked no other host for anything."""
    opened, trouble, requests = browser.new_page(viewport={"width": 1280, "height": 800}), [], []
    opened.set_default_timeout(1000 * PATIENCE)
    opened.on("console", lambda message: trouble.append(message.text))
    opened.on("pageerror", trouble.append)
    opened.on("request", lambda request: requests.append(request.url))
    yield opened
    opened.close()
    assert trouble == []
    assert [url for url in requests if not url.startswith(("file:", "http://127.0.0.1:"))] == []


def fact(page, name):
    return page.locator(f"dt:text-is('{name}') + dd")


def first_row(page):
    return page.locator("tbody tr").first.locator("td")


def has_begun(log):
    try:
        return evolog.replay(log).trials
    except evolog.LogError:
        return False


def see_every_part(page):
    expect(page.locator("#chart-timeline")).to_be_attached()
    for card in page.locator(".card").all():
        card.scroll_into_view_if_needed()
        expect(card).to_have_attribute("data-seq", re.compile(r"\d"))
    expect(page.locator("#trouble")).to_be_hidden()


def test_it_follows_a_live_run_and_replays_it(page, start, log, until):
    def feed(*numbers):
        print(*numbers, sep="\n", file=search.stdin, flush=True)

    (log.parent / "search.py").write_text(textwrap.dedent(SEARCH))
    search = start("search.py", stdin=subprocess.PIPE)
    feed(1, 0, 2)
    until(lambda: has_begun(log))
    with dashboard(log) as address:
        assert address.startswith("http://127.0.0.1:")
        page.goto(address)
        expect(fact(page, "Best")).to_have_text("0.5 (trial 2)")
        feed(4, 3, 5, 6, 7, 8, 10)
        expect(fact(page, "Best")).to_have_text("0.1 (trial 9)")
        expect(page.locator("#chart-progress")).to_contain_text("Best: 0.1.")

        moment = evolog.replay(log).run_state.told(3).seq
        page.locator("#slider").fill(str(moment))
        expect(fact(page, "Best")).to_have_text("0.25 (trial 3)")
        expect(page.locator("#chart-progress")).to_contain_text("Best: 0.25.")
        last = int(page.locator("#slider").get_attribute("max"))
        feed(20)
        expect(page.locator("#moment")).to_contain_text(f"event {moment} of {last + 2}")
        expect(fact(page, "Best")).to_have_text("0.25 (trial 3)")
        page.get_by_role("button", name="Live").click()
        expect(fact(page, "Best")).to_have_text("0.05 (trial 10)")

        see_every_part(page)
        page.get_by_label("Parameter up").scroll_into_view_if_needed()
        with page.expect_request(re.compile("across=x&up=z")):
            page.get_by_label("Parameter up").select_option("z")
        page.get_by_role("button", name="value").click()
        expect(first_row(page).first).to_have_text("10")
        page.get_by_label("Status").select_option("failed")
        page.get_by_role("cell", name="ZeroDivisionError").click()
        expect(page.locator("pre:visible")).to_contain_text("1 / float(sys.stdin.readline())")
        page.goto("about:blank")


def test_a_report_shows_users_text_as_text_on_a_phone(page, tmp_path):
    report.write(run("hostile"), tmp_path / "report.html", name=runs.SCRIPT)
    page.set_viewport_size({"width": 375, "height": 700})
    page.goto((tmp_path / "report.html").as_uri())
    see_every_part(page)
    assert page.title() == f"{runs.SCRIPT} - evolog"
    expect(fact(page, "Last error")).to_contain_text(f"\\x07{runs.SCRIPT}{runs.IMAGE}")
    page.get_by_role("button", name=runs.NAME).click()
    expect(first_row(page).first).to_have_text(str(run("hostile").best.id))
    page.get_by_role("button", name="Next").click()
    expect(page.locator("#range")).to_have_text("26 to 30 of 30")
    page.locator("tbody tr").first.click()
    expect(page.locator("pre:visible")).to_contain_text(runs.IMAGE)
    assert page.evaluate("[window.attacked, document.images.length]") == [None, 0]
    assert page.evaluate("document.documentElement.scrollWidth") == 375


@pytest.mark.parametrize("name", ["empty", "all_failed"])
def test_a_report_of_a_run_without_results_says_so(page, tmp_path, name):
    report.write(run(name), tmp_path / "report.html")
    page.goto((tmp_path / "report.html").as_uri())
    see_every_part(page)
    expect(fact(page, "Best")).to_have_text("none")
    expect(page.locator("#chart-slices")).to_contain_text("No trial of this epoch has a score")


def test_a_saved_animation_plays(page, tmp_path):
    plots.population(run("plain"), function=runs.sphere, frames=3).save(tmp_path / "moving.html")
    page.goto((tmp_path / "moving.html").as_uri())
    page.locator("input").fill("0")
    first = page.locator("canvas").screenshot()
    page.get_by_role("button", name="Play").click()
    expect(page.locator("input")).to_have_value("2")
    assert page.locator("canvas").screenshot() != first


def test_a_long_report_lists_improvements_and_failures(tmp_path, monkeypatch):
    monkeypatch.setattr(report, "MAX_ROWS", 10)
    history = run("mixed")
    report.write(history, tmp_path / "report.html")
    data = re.search('id="data">(.*?)</script>', (tmp_path / "report.html").read_text("utf-8"))
    listed = set(map(int, json.loads(data[1])["report"]["rows"]))
    assert {history.best.id, *(trial.id for trial in history.trials if trial.error)} <= listed
    assert len(listed) < 40
