"""How soon the dashboard shows a long run, and how fast its slider answers.

python -m benchmarks.dashboard [--trials 100000] [--starts 3] [--moves 10]

The run is the default DE on 10-D Rastrigin, with 16 trials in flight and 1% of them failing. It is
logged in two ways: in blocks, as a fast objective's is, and an event at a time, as a slow one's is.
"""

import argparse
import math
import os
import random
import tempfile
import time
from pathlib import Path

import psutil

import evolog
from benchmarks.browser import chromium, dashboard
from benchmarks.harness import mean_and_error, print_table
from evolog import Float
from evolog.engine.storage import writer
from evolog.strategies import DE
from evolog.testing import simulate

SPACE = {f"x{axis}": Float(-5.12, 5.12) for axis in range(10)}
LAPTOP = {"width": 1366, "height": 768}
PARTS = ("trials", "chart-landscape", "chart-slices", "chart-parallel")

FIRST = "document.querySelector('#chart-progress canvas')"
# Answers with the run's last event, once it has all been read and the chart shows that.
WHOLE = """() => {
  const { disabled, max } = document.getElementById("slider");
  return !disabled && document.getElementById("chart-progress").dataset.seq === max && Number(max);
}"""

# Moves the slider, and answers with the seconds until the head and every part in sight are drawn.
MOVE = """async (seq) => {
  const inSight = (part) => {
    const { top, bottom } = part.getBoundingClientRect();
    return part.id === "facts" || (top < innerHeight && bottom > 0);
  };
  const parts = () => [...document.querySelectorAll("#facts, .card")].filter(inSight);
  const began = performance.now();
  const slider = document.getElementById("slider");
  slider.value = seq;
  slider.dispatchEvent(new Event("input"));
  do await new Promise(requestAnimationFrame);
  while (parts().some((part) => part.dataset.seq !== String(seq)));
  return (performance.now() - began) / 1000;
}"""


def rastrigin(params):
    if params["x0"] * 1e6 % 1 < 0.01:
        raise ValueError("the simulation diverged")
    return sum(10 + (x - 1) ** 2 - 10 * math.cos(2 * math.pi * (x - 1)) for x in params.values())


def write_logs(folder, trials):
    async def at_once(params):
        return rastrigin(params)

    logs = {"In blocks": folder / "blocks.db", "An event at a time": folder / "events.db"}
    options = {"strategy": DE(), "concurrency": 16, "seed": 0, "progress": False}
    evolog.minimize(at_once, SPACE, trials=trials, log=logs["In blocks"], **options)
    history = simulate(DE(), rastrigin, SPACE, trials=trials, in_flight=16)
    writer.create(logs["An event at a time"], history.events)
    return logs


def server_seconds():
    """The CPU time of the dashboard that is running."""
    (server,) = (child for child in psutil.Process().children() if "dashboard" in child.cmdline())
    return sum(server.cpu_times()[:2])


def visit(browser, log, moves, rng):
    """The seconds that each thing took in one session, by name."""
    page, times = browser.new_page(viewport=LAPTOP), {}
    page.set_default_timeout(120_000)

    def slide(name, n):
        if n:
            times[name] = [page.evaluate(MOVE, rng.randrange(1, last)) for _ in range(n)]

    began = time.perf_counter()
    with dashboard(log) as address:
        page.goto(address)
        page.wait_for_function(FIRST)
        times["From the command to the first chart"] = [time.perf_counter() - began]
        last = page.wait_for_function(WHOLE).json_value()
        times["To the chart of the whole run"] = [time.perf_counter() - began]
        times["The server's CPU time until then"] = [server_seconds()]
        slide("Slider, right after that", moves)
        for part in PARTS if moves else ():
            page.locator(f"#{part}").evaluate("part => part.scrollIntoView()")
            page.evaluate(MOVE, last)
            slide(f"Slider, scrolled to the {part.removeprefix('chart-')}", math.ceil(moves / 3))
        page.close()
    return times


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=100_000)
    parser.add_argument("--starts", type=int, default=3)
    parser.add_argument("--moves", type=int, default=10)
    options, rng, rows = parser.parse_args(), random.Random(0), []

    def note(log, visits):
        for name in visits[0]:
            times = [seconds for each in visits for seconds in each[name]]
            mean = mean_and_error(times, 2) if len(times) > 1 else f"{times[0]:.2f}"
            rows.append([log, name, len(times), mean, f"{max(times):.2f}"])

    with tempfile.TemporaryDirectory() as folder:
        logs = write_logs(Path(folder), options.trials)
        os.environ["XDG_CACHE_HOME"] = folder
        with chromium() as browser:
            note("In blocks, a user's first start", [visit(browser, logs["In blocks"], 0, rng)])
            for (name, log), moves in zip(logs.items(), (0, options.moves), strict=True):
                note(name, [visit(browser, log, moves, rng) for _ in range(options.starts)])
    print_table(["The log", "What", "Times", "Mean (s)", "Slowest (s)"], rows)


if __name__ == "__main__":
    main()
