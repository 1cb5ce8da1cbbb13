"""Kill runs at random moments, over random mixes of features, and count what is lost. Linux only.

A result is acknowledged once `run.events()` has given it to the host. Each life of a run is forked
from this process, which has done the imports, so that the kills land in the engine.
"""

import argparse
import asyncio
import logging
import os
import random
import resource
import shutil
import signal
import sqlite3
import sys
import time
import traceback
from collections import Counter
from contextlib import closing, suppress
from functools import cache, partial
from pathlib import Path

import psutil

import evolog
from benchmarks import harness
from evolog import Choice, Float, Int, strategies
from evolog.evaluators import Command, Processes, Threads
from evolog.pruners import FreezeThaw, Median

LIVES = 25
SPACE = {"x": Float(-5, 5), "y": Float(0.01, 9, log=True), "n": Int(0, 9), "c": Choice(list("ab"))}
STRATEGIES = {"DE": 6, "GA": 4, "Random": 2, "Grid": 1, "Tracker": 2, "Bayes": 1}
EVALUATORS = {"async": 60, "threads": 30, "command": 4, "processes": 2}
FEATURES = (
    *("goals", "constraints", "noisy", "watch", "pruner", "failures", "epochs", "ordered"),
    *("pausing", "earlier run"),
)
STEPS = 5
MISHAPS = ("none", "copy", "evolog reader", "sqlite3 reader", "full disk")


def loss(params, trial, features=()):
    value = params["x"] ** 2 + params["y"] + params["n"] + (params["c"] == "a")
    for step in range(trial.step + 1, STEPS + 1) if {"pruner", "pausing"} & {*features} else ():
        trial.report(step, value + 1 / step)
    if "failures" in features and params["n"] == 7:
        raise ValueError("7 never works")
    return {"loss": value + random.gauss(0, 0.1) * ("noisy" in features), "size": params["n"]}


async def async_loss(params, trial, features):
    await asyncio.sleep(random.random() / 2000)
    return loss(params, trial, features)


@cache
def earlier_run():
    return evolog.minimize(lambda p: (p["x"] - 1) ** 2 + p["n"], SPACE, trials=20, seed=0)


def draw(rng):
    """A run's strategy, evaluator and features, as far as they go together."""
    name, evaluator = (rng.choices([*x], [*x.values()])[0] for x in (STRATEGIES, EVALUATORS))
    features = {feature for feature in FEATURES if rng.random() < 0.3}
    if name == "Tracker" or "pruner" in features:
        features.discard("goals")
    if not getattr(strategies, name).learns:
        features.discard("earlier run")
    return name, evaluator, set() if evaluator == "command" else features


async def live(mix, mishap, life, acknowledged):
    name, evaluator, features = mix
    goals = ["loss", "size"][: 1 + ("goals" in features)]
    opening = {
        "strategy": getattr(strategies, name)(),
        "goal": dict.fromkeys(goals, "minimize"),
        "constraints": {"size": (None, 6)} if "constraints" in features else {},
        "noisy": "noisy" in features,
        "watch": 10 if "watch" in features else None,
        "tag": f"v{life // 8 if 'epochs' in features else 0}",
        "learn_from": [earlier_run()] if "earlier run" in features else None,
    }
    pruner = Median() if "pruner" in features else False
    search = {
        "concurrency": 2 if evaluator in ("command", "processes") else random.choice([1, 3, 16]),
        "evaluator": {"threads": Threads(), "processes": Processes()}.get(evaluator),
        "pruner": FreezeThaw(steps=STEPS) if "pausing" in features else pruner,
        "ordered": "ordered" in features,
    }
    objective = partial(async_loss if evaluator == "async" else loss, features=features)
    if evaluator == "command":
        objective = Command(["sh", "-c", "sleep 9 & sleep 0.01; echo $0", "{x}"])
    async with evolog.open_run("runs/run.db", SPACE, **opening) as run:
        events = run.events(after=len(run.history.events))
        searching = asyncio.create_task(run.optimize(objective, **search))
        searching.add_done_callback(partial(leave, mishap=mishap))
        async for event in events:
            if event.kind in ("told", "frozen"):
                os.write(acknowledged, f"{event.seq} {event.time!r}\n".encode())
                if mishap == "copy" and random.random() < 0.3:
                    shutil.copytree("runs", "backup", dirs_exist_ok=True)


def leave(search, mishap):
    """End a life whose search has ended by itself. Only a full disk may make that an error."""
    error = None if search.cancelled() else search.exception()
    if error and not (mishap == "full disk" and isinstance(error, evolog.LogError)):
        traceback.print_exception(error)
        os._exit(1)
    os._exit(0)


def host(mix, mishap, life, acknowledged):
    if mishap == "full disk":
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        room = max(map(os.path.getsize, Path("runs").glob("*.db*")), default=0)
        resource.setrlimit(resource.RLIMIT_FSIZE, (room + random.randrange(60_000),) * 2)
    with suppress(*[evolog.LogError] * (mishap == "full disk")):
        asyncio.run(live(mix, mishap, life, acknowledged))


def read(mishap):
    while True:
        if mishap == "evolog reader":
            with suppress(evolog.LogError):
                evolog.replay("runs/run.db")
        else:
            with suppress(sqlite3.Error), closing(sqlite3.connect("runs/run.db")) as db:
                db.execute("SELECT count(*) FROM events").fetchall()
        time.sleep(0.002)


def forked(function, *arguments):
    if pid := os.fork():
        return pid
    try:
        random.seed()
        function(*arguments)
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def kill(pid):
    os.kill(pid, signal.SIGKILL)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def one_life(mix, life, rng, counts):
    """Start the run, kill it after a few results or while it opens, and give what it told us."""
    mishap = rng.choice(MISHAPS)
    ours, theirs = os.pipe()
    pid = forked(host, mix, mishap, life, theirs)
    os.close(theirs)
    reader = forked(read, mishap) if "reader" in mishap and life else None
    with os.fdopen(ours) as pipe:
        lines = [pipe.readline() for _ in range(rng.choice([0, 1, 2, 5, 12]))]
        time.sleep(rng.random() / (500 if lines else 50))
        status = kill(pid)
        lines += pipe.readlines()
    if reader:
        kill(reader)
    counts[{-signal.SIGKILL: "kills", 0: "lives that ended first"}.get(status, "crashes")] += 1
    counts[f"lives with {mishap}"] += mishap != "none"
    return {(int(seq), float(when)) for seq, when in map(str.split, filter(None, lines))}


def left_behind(folder):
    """The processes that still work in this folder two seconds on."""
    for _ in range(100):
        here = (x for x in psutil.process_iter(["cwd"]) if x.pid != os.getpid())
        if not (left := [x for x in here if (x.info["cwd"] or "").startswith(str(folder))]):
            break
        time.sleep(0.02)
    return left


def one_run(seed, counts):
    rng, home = random.Random(seed), Path.cwd()
    mix, acknowledged = draw(rng), set()
    with harness.scratch() as path:
        os.chdir(path.parent)
        for life in range(LIVES):
            acknowledged |= one_life(mix, life, rng, counts)
        events = evolog.replay("runs/run.db").events
        lost = acknowledged - {(event.seq, event.time) for event in events}
        faults = {
            "results lost": len(lost),
            "logs that don't verify": int(not evolog.verify("runs/run.db").ok),
            "processes left": len(left_behind(path.parent)),
        }
        os.chdir(home)
    counts.update({"runs": 1, "results acknowledged": len(acknowledged), **faults})
    if any(faults.values()):
        print(f"Run {seed}, {mix}: {faults}", file=sys.stderr)


def main():
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--kills", type=int, default=10_000)
    arguments.add_argument("--seed", type=int, default=0, help="the first run's")
    options = arguments.parse_args()
    logging.disable(logging.WARNING)
    os.environ["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, sys.path))
    for name in STRATEGIES:  # so that what they import on use is loaded
        evolog.minimize(lambda p: p["x"], SPACE, trials=15, strategy=getattr(strategies, name)())
    earlier_run()
    counts = Counter(crashes=0)
    while counts["kills"] < options.kills:
        one_run(options.seed + counts["runs"], counts)
    del counts["lives with none"]
    harness.print_table(["", "Count"], [(name, f"{n:,}") for name, n in sorted(counts.items())])
    faults = ("crashes", "results lost", "logs that don't verify", "processes left")
    sys.exit(any(counts[name] for name in faults))


if __name__ == "__main__":
    main()
