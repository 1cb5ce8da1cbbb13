import shutil
import threading

import pytest
from playwright.sync_api import expect

from benchmarks.browser import chromium
from evolog.dashboard import server
from evolog.engine.storage import writer
from evolog.service import listening
from tests.conftest import PATIENCE
from tests.dashboard.browser.reader import Reader

expect.set_options(timeout=1000 * PATIENCE)

# Keeps each chart's view on its element, so that a test can see what has been drawn.
SPY = """
let embed;
Object.defineProperty(window, "vegaEmbed", {
  set: (given) => (embed = given),
  get: () => async (holder, ...rest) => {
    const chart = await embed(holder, ...rest);
    holder.view = chart.view;
    return chart;
  },
});
"""


@pytest.fixture(scope="package")
def window():
    """One for all, as opening a window costs more than most tests do."""
    if not shutil.which("chromium"):
        pytest.skip("needs chromium on the PATH")
    with chromium() as browser:
        context = browser.new_context(viewport={"width": 1280, "height": 1300})
        context.set_default_timeout(1000 * PATIENCE)
        context.add_init_script(SPY)
        context.new_page()
        yield context


@pytest.fixture
def page(window):
    """A tab that must end with a clean console, and must have asked no other host for anything."""
    tab, trouble, requests = window.new_page(), [], []
    tab.on("console", lambda message: trouble.append(message.text))
    tab.on("pageerror", lambda error: trouble.append(str(error)))
    tab.on("request", lambda request: requests.append(request.url))
    yield tab
    for each in window.pages[1:]:
        each.close()
    window.clear_cookies()
    assert [text for text in trouble if not text.startswith("Failed to load resource")] == []
    assert [url for url in requests if not url.startswith(("file:", "http://127.0.0.1:"))] == []


@pytest.fixture
def reader(page):
    return Reader(page)


@pytest.fixture
def listen():
    """Serves an application on loopback, on a thread, and gives its address with the token."""
    started = []

    def start(app, token=None):
        address = listening.Address()
        listener = listening.listen(address)
        app = server.guarded(app, token, listening.names(address, listener)) if token else app
        running = listening.server(app, address)
        started.append((running, threading.Thread(target=running.run, args=[[listener]])))
        started[-1][1].start()
        return listening.url(address, listener, token)

    yield start
    for running, thread in started:
        running.should_exit = True
        thread.join()


@pytest.fixture
def visit(page, listen, log):
    """Opens the dashboard of a history, or else of what is at a path."""

    def open_page(history=None, at=log, **options):
        if history:
            writer.create(at, history.run_state.records(upto=history.seq))
        page.goto(listen(server.unguarded(at, **options), "a-secret"))

    return open_page
