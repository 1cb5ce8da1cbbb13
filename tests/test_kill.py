"""Real processes, killed with SIGKILL at random moments."""

import json

import pytest

import evolog

# Each life is forked from a parent that has done the imports, so that the kills land in the engine.
SOURCE = """
import asyncio, json, os, random, signal, sys, time
import evolog, scipy.linalg, scipy.optimize, scipy.special, scipy.spatial
from evolog import Choice, Float, Int, strategies

name, concurrency, trials = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
pruner = evolog.pruners.FreezeThaw(steps=9) if sys.argv[4] == "True" else None
SPACE = {"x": Float(-5, 5), "y": Float(0.01, 9, log=True), "n": Int(0, 9), "c": Choice(list("ab"))}


async def objective(params, trial):
    with open("calls", "a") as calls:  # by name, as a suspected trial runs in a worker
        calls.write(f"{trial.id} ")
    loss = params["x"] ** 2 + params["y"] + params["n"] + (params["c"] == "a")
    await asyncio.sleep(random.random() / 500)
    for step in range(trial.step + 1, 10 if pruner else 0):
        trial.report(step, loss + params["y"] / step)
        await asyncio.sleep(random.random() / 500)
    return loss


def search(log):
    settings = {"population": 8} if name in ("DE", "GA") else {}
    evolog.minimize(objective, SPACE, trials=trials, log=log, seed=1, concurrency=concurrency,
                    ordered=concurrency > 1, pruner=pruner,
                    strategy=getattr(strategies, name)(**settings))


search("whole.db")
moments, lives = random.Random(0), []
while not lives or lives[-1]["killed"]:
    os.truncate("calls", 0)
    if not (pid := os.fork()):
        search("run.db")
        os._exit(0)
    # Some kills come while it opens the log, and the rest after a few more trials have begun.
    wanted = 0 if len(lives) % 4 == 0 else concurrency + moments.randint(1, trials // 12)
    while not (ended := os.waitpid(pid, os.WNOHANG))[0]:
        if len(open("calls").read().split()) >= wanted:
            time.sleep(moments.random() / (200 if wanted else 30))
            os.kill(pid, signal.SIGKILL)
            ended = os.waitpid(pid, 0)
            break
        time.sleep(0.001)
    assert ended[1] in (0, signal.SIGKILL)
    try:
        logged = evolog.replay("run.db").trials
    except evolog.LogError as error:
        assert "not there" in str(error) or "is empty" in str(error), error
        logged = []
    lives.append({
        "killed": bool(ended[1]),
        "called": list(map(int, open("calls").read().split())),
        "asked": len(logged),
        "paused": [trial.id for trial in logged if trial.status == "paused"],
        "done": [trial.id for trial in logged if trial.status == "done"],
    })
print(json.dumps(lives))
"""


@pytest.mark.parametrize("concurrency", [1, 3])
@pytest.mark.parametrize(
    ("strategy", "trials"),
    [
        ("DE", 120),
        ("GA", 120),
        ("Random", 80),
        ("Grid", 80),
        ("Tracker", 120),
        ("Bayes", 30),
        ("Bayes paused", 24),
    ],
)
def test_no_result_is_lost_and_the_end_is_the_same(script, tmp_path, strategy, trials, concurrency):
    output, errors = script(
        SOURCE, strategy.split()[0], concurrency, trials, "paused" in strategy
    ).communicate()
    assert output, errors
    lives, done = json.loads(output), set()
    assert len(lives) > 5
    for life in lives:
        called = set(life["called"])
        assert done <= set(life["done"]), "a committed result was lost"
        assert not done & called, "a finished trial ran again"
        assert all(id < life["asked"] for id in called), "a trial ran before its ask was committed"
        done = set(life["done"])
        assert len(called - done - {*life["paused"]}) <= concurrency, (
            "more was lost than the trials in flight"
        )

    killed, whole = (evolog.replay(tmp_path / name).trials for name in ("run.db", "whole.db"))
    assert [(t.params, t.value, t.reports) for t in killed] == [
        (t.params, t.value, t.reports) for t in whole
    ]
    assert evolog.verify(tmp_path / "run.db").ok
