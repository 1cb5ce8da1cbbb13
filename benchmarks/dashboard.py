"""How soon the dashboard shows a long run, and how fast its slider answers.

python -m benchmarks.dashboard [--trials 100000] [--starts 3] [--moves 10]

The run is the default DE on 10-D Rastrigin, with 16 trials in flight and 1% of them failing.
"""

import argparse
import math
import random
import tempfile
import time
from pathlib import Path

from benchmarks.browser import chromium, dashboard
from benchmarks.harness import mean_and_error, print_table
from evolog import Float
from evolog.engine.storage import writer
from evolog.strategies import DE
from evolog.testing import simulate

SPACE = {f"x{axis}": Float(-5.12, 5.12) for axis in range(10)}
LAPTOP = {"width": 1366, "height": 768}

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


def visit(browser, log, last, moves, rng):
    """The seconds that each thing took in one session, by name."""
    page, times = browser.new_page(viewport=LAPTOP), {}
    page.set_default_timeout(120_000)

    def slide(name, n):
        times[name] = [page.evaluate(MOVE, rng.randrange(1, last)) for _ in range(n)]

    began = time.perf_counter()
    with dashboard(log) as address:
        page.goto(address)
        page.wait_for_selector("#chart-progress canvas")
        times["From the command to the first chart"] = [time.perf_counter() - began]
        slide("Slider, right after that", moves)
        for card in page.locator(".card").all():
            card.scroll_into_view_if_needed()
            page.wait_for_selector(f"#{card.get_attribute('id')}[data-seq]")
        for part in ("chart-landscape", "chart-slices", "chart-parallel", "trials"):
            page.locator(f"#{part}").evaluate("part => part.scrollIntoView()")
            slide(f"Slider, scrolled to the {part.removeprefix('chart-')}", math.ceil(moves / 3))
        page.close()
    return times


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=100_000)
    parser.add_argument("--starts", type=int, default=3)
    parser.add_argument("--moves", type=int, default=10)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        log, rng = Path(folder, "run.db"), random.Random(0)
        history = simulate(DE(), rastrigin, SPACE, trials=options.trials, in_flight=16)
        writer.create(log, history.events)
        visits = [
            visit(browser, log, history.seq, options.moves, rng) for _ in range(options.starts)
        ]
    times = {name: [t for each in visits for t in each[name]] for name in visits[0]}
    print_table(
        ["What", "Times", "Mean (s)", "Slowest (s)"],
        [[name, len(ts), mean_and_error(ts, 2), f"{max(ts):.2f}"] for name, ts in times.items()],
    )


if __name__ == "__main__":
    main()
