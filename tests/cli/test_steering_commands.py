"""The commands that steer a run, whether or not a process holds it."""

import json
from contextlib import nullcontext

import pytest

import evolog

TOML = """
objective = "train.py:loss"
trials = 20
strategy = "random"
log = "run.db"
space = { x = { float = [0, 1] } }
"""
HANGS = """
import time

def loss(params, trial):
    return time.sleep(600 * (trial.id > 1)) or 1
"""


@pytest.fixture(autouse=True)
def toml(tmp_path):
    (tmp_path / "search.toml").write_text(TOML)


@pytest.mark.parametrize("is_live", [False, True])
def test_each_command(evolog_says, log, is_live):
    def says(*arguments):
        said = evolog_says(*arguments)
        assert said.status == 0, said.err
        return said.out

    first = says("ask", "search.toml", "--key", "a")
    with evolog.open_run(log) if is_live else nullcontext():
        assert says("ask", log, "--key", "a") == first
        assert says("tell", log, 0, -1.5) == "Trial 0 is done.\n"
        assert says("add", log, '{"x": 0.5}', -2) == "Trial 1 is done.\n"
        assert says("retract", log, 1) == "Trial 1 is retracted.\n"
        says("enqueue", "search.toml", '{"x": 0.25}')
        asked = says("ask", "search.toml", "--expires", 0.001)
        assert json.loads(asked) == {"id": 2, "params": {"x": 0.25}}
        assert says("cancel", log, 2) == "Trial 2 is abandoned.\n"
        says("pause", log)
        assert json.loads(says("show", log, "--json"))["state"] == ["closed", "paused"][is_live]
        assert "paused" in says("show", log)
        assert "paused" in evolog_says("ask", log).err
        assert ("No process" in says("resume", log)) != is_live
        says("adjust", log, "--trials", 3)
        assert "All 3 trials" in evolog_says("ask", "search.toml").err
        says("stop", log)
    assert (evolog.replay(log).stop_reason, evolog.verify(log).ok) == ("asked", True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["adjust", "run.db"], "nothing to adjust"),
        (["adjust", "run.db", "--concurrency", 0], "whole number from 1"),
        (["enqueue", "run.db", "x=1"], "not a point"),
        (["enqueue", "run.db", '{"x": 7}'], "not a value of 'x'"),
        (["add", "run.db", "{}", 1], "needs a value for 'x'"),
        (["cancel", "run.db", 9], "no trial 9"),
        (["ask", "run.db", "--expires", 0], "expires"),
        (["pause", "other.db"], "no run at"),
    ],
)
def test_a_mistake_changes_nothing(evolog_says, log, arguments, message):
    evolog_says("ask", "search.toml")
    before, said = log.read_bytes(), evolog_says(*arguments)
    assert (said.status, message in said.err, log.read_bytes() == before) == (2, True, True)


def test_eight_at_once(evolog_says, start, log):
    ids = [json.loads(evolog_says("ask", "search.toml").out)["id"] for _ in range(8)]
    tells = [start("-m", "evolog", "tell", log, id, id / 2) for id in ids]
    assert [process.wait() for process in tells] == [0] * 8
    assert [trial.value for trial in evolog.replay(log).trials] == [id / 2 for id in ids]


def test_show_tells_a_killed_run_from_a_live_one(evolog_says, start, until, tmp_path):
    def shown():
        return json.loads(evolog_says("show", "run.db", "--json").out or "{}")

    (tmp_path / "train.py").write_text(HANGS)
    with start("-m", "evolog", "run", "search.toml") as process:
        live = until(lambda: (data := shown()).get("trials") == 3 and data)
        process.kill()
    assert (live["state"], live["unfinished"][0]["phase"]) == ("running", "running")
    assert live["seconds_left"] > 0
    dead = shown()
    assert (dead["state"], dead["unfinished"][0]["phase"]) == ("crashed", "interrupted")
    text = evolog_says("show", "run.db").out
    assert (dead["seconds_left"], "running" in text, "left" in text) == (None, False, False)
    assert evolog_says("retract", "run.db", 2).out == "Trial 2 is abandoned.\n"
