"""The page tells the truth of a run that goes on, and lets its reader act."""

import re
import signal

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect
from starlette.responses import HTMLResponse

import evolog
from benchmarks.browser import dashboard
from evolog.engine.storage import writer
from evolog.strategies import DE
from tests.plots import runs
from tests.plots.runs import run

SEARCH = """
    import asyncio
    import evolog
    from evolog.strategies import Random

    async def loss(params, trial):
        (trial.folder / "stdout.txt").write_text(f"warming up {trial.id}")
        trial.report(1, 9.0)
        if trial.id > 1:
            await asyncio.sleep(1000)
        return 1 / (trial.id + 1)

    space = {"x": evolog.Float(0, 1), "kind": evolog.Choice({"plain": 1, "<b>": print})}
    options = {"strategy": Random(), "concurrency": 4, "progress": False}
    evolog.minimize(loss, space, trials=99, log="run.db", **options)
"""


@pytest.fixture
def search(script, log, until):
    """A search with two trials done, and four that never end."""

    def is_stuck():
        try:
            return sum(bool(trial.reports) for trial in evolog.replay(log).trials) == 6
        except evolog.LogError:
            return False

    process = script(SEARCH)
    until(is_stuck)
    return process


@pytest.fixture
def held(log):
    """A run that the test holds, and takes further by calling this with results."""
    with evolog.open_run(log, runs.PLANE, strategy=DE(population=5), seed=0) as live:

        def feed(*results):
            for result in results:
                error = result if isinstance(result, str) else None
                live.tell(live.ask().id, None if error else result, error=error)
            return live.history.seq

        yield feed


@pytest.mark.posix
@pytest.mark.parametrize(("death", "word"), [("SIGKILL", "crashed"), ("SIGINT", "stopped")])
def test_a_search_that_dies_shows_so_without_waiting_for_a_chart(
    visit, reader, search, death, word
):
    reader.page.route("**/chart?*", lambda route: None)
    reader.page.add_init_script("performance.now = () => 0")  # so no part's rest ever ends
    visit()
    expect(reader.fact("Trials")).to_contain_text("4 running")
    expect(reader.page.get_by_role("button", name="Live")).to_be_visible()
    search.send_signal(getattr(signal, death))
    search.wait()
    with reader.page.expect_response("**/poll?*"):
        pass  # which may have been under way
    with reader.page.expect_response("**/poll?*") as second:
        pass
    assert second.value.json()["condition"] == word
    expect(reader.condition).to_have_text(word)
    expect(reader.fact("Trials")).to_have_text("6 (4 interrupted, 2 done)")
    expect(reader.rows.locator(".status")).to_have_text(["interrupted"] * 4 + ["done"] * 2)
    expect(reader.page.get_by_role("button", name=re.compile("Live|Pause"))).to_have_count(0)


def test_it_follows_and_replays_and_is_current_at_once_after_a_long_drag(visit, reader, held, log):
    page, progress = reader.page, reader.page.locator("#chart-progress")
    early = held(1.0, 0.5)
    visit()
    expect(reader.fact("Best")).to_have_text("0.5 (trial 1)")
    held(0.7, 0.25)
    expect(progress).to_contain_text("0.25.")

    # Each look at this clock takes 10 s, and after the drag it stands still: no rest ever ends.
    page.evaluate("() => { let now = 1e6; performance.now = () => (now += 1e4) }")
    for seq in (early + 1, early - 1, early):
        page.locator("#slider").fill(str(seq))
    expect(progress).to_have_attribute("data-seq", str(early))
    page.evaluate("() => { performance.now = () => 0 }")
    last = held(0.125)
    expect(page.locator("#moment")).to_contain_text(f"event {early} of {last}")
    expect(reader.fact("Best")).to_have_text("0.5 (trial 1)")
    expect(page).to_have_url(re.compile(f"#seq={early}$"))
    reader.press("Live")
    expect(reader.fact("Best")).to_have_text("0.125 (trial 4)")
    expect(progress).to_contain_text("0.125.")
    reader.sees_trials([4, 3])


def test_a_traceback_and_a_frame_stay_while_the_run_goes_on(visit, reader, held):
    page = reader.page
    held(*range(1, 9), "Traceback:\n  the cause\nValueError: bad")
    visit()
    reader.row(8).click()
    traceback = reader.panel.locator("pre")
    traceback.select_text()
    selected, place = page.evaluate("String(getSelection())"), traceback.bounding_box()
    last = held(*range(10, 30))
    reader.sees_trials([28])
    expect(reader.panel).to_have_attribute("data-seq", str(last))
    assert "the cause" in selected == page.evaluate("String(getSelection())")
    assert traceback.bounding_box() == place
    page.keyboard.press("Escape")

    page.set_viewport_size({"width": 1280, "height": 2200})
    population = reader.chart("population")
    expect(population).to_have_attribute("data-seq", str(last))
    population.locator("input").fill("1")
    later = held(0.5, 0.25)
    expect(page.locator("#chart-landscape")).to_have_attribute("data-seq", str(later))
    expect(population).to_have_attribute("data-seq", str(last))
    expect(population.locator("input")).to_have_value("1")
    population.locator("input").press("End")
    expect(population).to_have_attribute("data-seq", str(later))


def test_it_recovers_from_dropped_requests_and_from_a_replaced_log(visit, reader, log):
    for path in ("trials", "overview", "chart", "poll"):
        reader.page.route(f"**/{path}?*", lambda route: route.abort(), times=1)
    visit(run("several_goals"))
    expect(reader.trouble).to_contain_text("doesn't answer")
    reader.row(59).click()
    reader.chart("progress")
    expect(reader.page.locator("#chart-pareto")).to_be_attached()
    expect(reader.trouble).to_be_hidden()

    log.unlink()
    expect(reader.trouble).to_contain_text("There is no run at")
    expect(reader.condition).to_have_text("unknown")
    writer.create(log, [replace(event, time=event.time + 1) for event in run("one_trial").events])
    expect(reader.fact("Trials")).to_have_text("1 (1 done)")
    expect(reader.rows).to_have_count(1)
    expect(reader.page.locator("#chart-pareto")).to_have_count(0)
    expect(reader.page.locator("#trouble:visible, #trial:visible")).to_have_count(0)


def test_every_command_reaches_a_search_in_another_process(visit, reader, search, log):
    page, notice = reader.page, reader.page.locator("#notice")
    visit()
    reader.press("Pause")
    expect(reader.condition).to_have_text("paused")
    reader.row(2).click()
    expect(reader.panel.locator("pre")).to_have_text("warming up 2")
    (evolog.replay(log).trials[2].folder / "stdout.txt").write_text("more, with no event")
    expect(reader.panel.locator("pre")).to_have_text("more, with no event")
    reader.press("Cancel")
    reader.press("Back")
    reader.row(3).click()
    reader.press("Cancel")
    reader.press("Cancel the trial")
    expect(notice).to_have_text("Trial 3 is abandoned.")
    reader.fact("Best").get_by_role("button").click()
    reader.press("Retract")
    page.get_by_label("Reason").fill("a fluke")
    reader.press("Retract the result")
    expect(reader.fact("Best")).to_have_text("1 (trial 0)")

    reader.press("Try a point like this")
    page.get_by_label("x", exact=True).fill("7")
    reader.press("Enqueue")
    expect(page.locator("#enqueue output")).to_contain_text("Float(0.0, 1.0)")
    page.get_by_label("x", exact=True).fill("0.25")
    page.locator("#fields select").select_option(label="<b>")
    page.get_by_role("button", name="Enqueue").dblclick()
    expect(page.locator("#queue li")).to_have_text(["x = 0.25, kind = <b>"])
    page.get_by_label("Budget").fill("50")
    page.get_by_label("Concurrency").fill("5")
    reader.press("Adjust")
    expect(reader.fact("Budget")).to_contain_text("50 trials")
    page.keyboard.press("Escape")
    reader.press("Close")
    reader.press("Resume")
    expect(reader.fact("Trials")).to_contain_text("5 running")
    reader.press("Stop")
    reader.press("Stop the search")
    expect(reader.condition).to_have_text("stopping")

    trials = evolog.replay(log).trials
    assert [trial.status for trial in trials[1:4]] == ["retracted", "running", "abandoned"]
    assert (trials[1].error, trials[6].params) == ("a fluke", {"x": 0.25, "kind": "<b>"})
    assert [trial.origin for trial in trials[6:]] == ["enqueued", "strategy"]


def test_it_takes_the_token_and_no_other_site_can_read_or_steer(reader, held, log, listen):
    page, last = reader.page, held(1.0)
    with dashboard(log) as address:
        bare, _, token = address.partition("?token=")
        assert page.goto(f"{bare}#trial=0").status == 401
        assert page.request.get(f"{bare}trial?id=0").status == 401
        page.get_by_label("Token").fill(token)
        reader.press("Open")
        expect(reader.panel).to_contain_text("Metrics")
        assert page.url == f"{bare}#trial=0"

        order = {"command": "pause", "reading": page.request.get(f"{bare}poll").json()["reading"]}
        key = page.evaluate("localStorage.getItem('evolog-key')")
        page.goto(listen(HTMLResponse("Another port, which the cookie is sent from too")))
        assert page.evaluate("localStorage.getItem('evolog-key')") != key
        post = """([url, order, key]) => fetch(url, {
            method: "POST", body: JSON.stringify(order), headers: {"Evolog-Key": key},
            mode: "no-cors", credentials: "include"}).catch(() => 0)"""
        with page.expect_response(f"{bare}steer") as refused:
            page.evaluate(post, [f"{bare}steer", order, key])
        assert (refused.value.status, evolog.replay(log).seq) == (401, last)


def test_a_read_only_page_offers_no_command(visit, reader, held):
    held(1.0)
    visit(read_only=True)
    reader.row(0).click()
    expect(reader.panel).to_contain_text("Metrics")
    expect(
        reader.page.get_by_role("button", name=re.compile("Pause|St|Retract|Try"))
    ).to_have_count(0)


def test_it_works_inside_a_served_run(reader, start, tmp_path):
    search = "trials = 5\n[space]\nx = {float = [0, 1]}\n"
    (tmp_path / "search.toml").write_text(search)
    server = start("-m", "evolog", "serve", "search.toml", "--port", 0)
    assert "Serving" in server.stdout.readline(), server.stderr.read()
    address = re.search(r"http\S+", server.stdout.readline())[0]
    reader.page.goto(address)
    with evolog.connect(tmp_path / "search.db") as served:
        served.tell(served.ask().id, 0.5)
        expect(reader.fact("Best")).to_have_text("0.5 (trial 0)")
        reader.press("Pause")
        expect(reader.condition).to_have_text("paused")
        assert served.history.state == "paused"
        reader.press("Resume")
        expect(reader.condition).to_have_text("running")
    server.kill()
    expect(reader.condition).to_have_text("unknown")


def test_a_folder_lists_its_runs_and_compares_those_chosen(visit, reader, held, tmp_path):
    page, odd = reader.page, "a&b #1 'x'.db"
    held(3.0)
    writer.create(tmp_path / "old" / odd, run("plain").events)
    (tmp_path / "notes.db").write_text("no run")
    visit(at=tmp_path)
    expect(page.locator("#runs tbody a")).to_have_text([f"old/{odd}", "run.db"])
    for name in ("run.db", f"old/{odd}"):
        page.get_by_label(f"Compare {name}").check()
    held(0.5)
    scores = page.locator("#comparison tr", has_text="score").locator("td")
    expect(scores).to_have_text([f"{run('plain').best.value:.6g}", "0.5"])
    expect(page.locator("#comparison canvas")).to_be_visible()
    reader.press("Best")
    expect(page.locator("#runs tbody a")).to_have_text(["run.db", f"old/{odd}"])
    page.get_by_role("link", name=f"old/{odd}").click()
    expect(reader.fact("Trials")).to_have_text("60 (60 done)")
    page.go_back()
    expect(scores).to_have_count(2)
    page.get_by_role("link", name="run.db").click()
    reader.press("Pause")
    expect(reader.condition).to_have_text("paused")
