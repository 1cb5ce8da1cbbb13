"""Make the docs' pictures again. In a clone: python -m docs.images.draw"""

import asyncio
import math
import random
import tempfile
import time
from functools import partial
from pathlib import Path
from threading import Thread

from PIL import Image

import evolog
from benchmarks.browser import chromium, dashboard
from evolog import Choice, Float, Int, plots
from evolog.strategies import DE, GA, Random
from evolog.testing import simulate

HERE = Path(__file__).parent

NETWORK = {
    "lr": Float(1e-5, 0.1, log=True),
    "dropout": Float(0, 0.8),
    "units": Int(8, 512, log=True),
    "activation": Choice(["relu", "tanh", "gelu"]),
    "decay": Float(1e-6, 0.1, log=True),
    "layers": Int(1, 6),
}


def himmelblau(params):
    x, y = params["x"], params["y"]
    return (x**2 + y - 11) ** 2 + (x + y**2 - 7) ** 2


async def made_up_loss(params, trial):
    luck = random.Random(trial.seed)
    await asyncio.sleep(luck.uniform(0.01, 0.05))
    if params["lr"] > 0.02:
        raise FloatingPointError("the loss diverged")
    return (
        0.03 * (math.log10(params["lr"]) + 3) ** 2
        + 0.4 * (params["dropout"] - 0.25) ** 2
        + 0.01 * (math.log2(params["units"]) - 7) ** 2
        + 0.01 * (math.log10(params["decay"]) + 4) ** 2
        + 0.02 * abs(params["layers"] - 3)
        + {"relu": 0.22, "tanh": 0.3, "gelu": 0.2}[params["activation"]]
        + luck.uniform(0, 0.02)
    )


async def made_up_training(params, trial):
    loss = await made_up_loss(params, trial)
    for epoch in range(1, 21):
        trial.report(epoch, loss + 1.5 * (0.7**epoch - 0.7**20))
    await asyncio.sleep(1000 * (trial.id >= 300))  # so that the search is still on
    return {"loss": loss, "size": params["units"] * params["layers"]}


def animation():
    strategy = DE(variant="rand/1/bin", F=0.7, CR=0.6, population=30)
    history = simulate(strategy, himmelblau, dict.fromkeys("xy", Float(-6, 6)), trials=1800)
    plots.population(history, function=himmelblau, frames=30).save(HERE / "population.gif")


def comparison():
    space = dict.fromkeys("xy", Float(-6, 6))
    runs = {
        name: [simulate(strategy, himmelblau, space, trials=150, seed=seed) for seed in range(9)]
        for name, strategy in {"DE": DE(), "random": Random()}.items()
    }
    plots.progress(runs).save(HERE / "compared.png")


def screenshot():
    options = {"goal": {"loss": "minimize"}, "constraints": {"size": (None, 600)}, "trials": 1000}
    options |= {"strategy": GA(population=30), "seed": 0, "concurrency": 8, "progress": False}
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        log = Path(folder, "tuning.db")
        page = browser.new_page(viewport={"width": 1400, "height": 960})
        search = partial(evolog.optimize, made_up_training, NETWORK, log=log, **options)
        (thread := Thread(target=search)).start()
        while not log.exists():
            time.sleep(1)
        with dashboard(log) as address, evolog.connect(log) as run:
            page.goto(address)
            page.locator("#trials tr[data-key='307']").wait_for(timeout=120_000)
            page.get_by_role("button", name="Best").click()
            page.get_by_label("Filter on").select_option(label="activation")
            page.get_by_label("Choice").select_option("gelu")
            page.get_by_role("button", name="Filter").click()
            page.locator("#facts .link").first.click()
            page.wait_for_selector("#trial canvas")
            last = run.history.seq
            for part in ("facts", "chart-progress", "trials", "trial"):
                page.wait_for_selector(f'#{part}[data-seq="{last}"]')
            page.screenshot(path=HERE / "dashboard.png")
            run.stop()
            for id in range(300, 308):
                run.cancel(id)
        thread.join()
    Image.open(HERE / "dashboard.png").quantize().save(HERE / "dashboard.png", optimize=True)


if __name__ == "__main__":
    animation()
    comparison()
    screenshot()
