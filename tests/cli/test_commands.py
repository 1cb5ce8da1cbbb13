import json
import os
import pty
import signal
from contextlib import suppress

import pytest

import evolog

SEARCH = """
trials = 6
strategy = "random"
space.x = { float = [-5, 5] }
"""


@pytest.fixture
def project(tmp_path):
    def write(body="return params['x'] ** 2", more=""):
        source = f"import pathlib, time\ndef loss(params, trial):\n    {body}\n"
        (tmp_path / "train.py").write_text(source)
        (tmp_path / "search.toml").write_text(f'objective = "train.py:loss"\n{more}{SEARCH}')

    write()
    return write


def test_run_show_replay_verify_and_fork(project, evolog_says):
    ran = evolog_says("run", "search.toml")
    history = evolog.replay("search.db")
    assert (ran.status, ran.err) == (0, ""), "the progress bar must keep quiet"
    assert f"(trial {history.best.id})" in ran.out
    assert evolog_says("show", "search.db").out == ran.out

    best = json.loads(evolog_says("show", "search.db", "--json").out)["best"]
    assert (best["params"], best["value"]) == (history.best.params, history.best.value)
    assert len(evolog_says("replay", "search.db").out.splitlines()) == history.seq
    assert len(evolog_says("replay", "search.db", "--upto", 5).out.splitlines()) == 5
    assert evolog_says("verify", "search.db").status == 0
    assert evolog_says("fork", "search.db", "new.db", "--upto", 7).status == 0
    assert evolog.replay("new.db").trials == history.at(7).trials


def test_ask_tell_and_retract_need_no_objective(tmp_path, evolog_says):
    (tmp_path / "lab.toml").write_text(SEARCH.replace("6", "4"))
    asks = [json.loads(evolog_says("ask", "lab.toml").out) for _ in range(4)]
    assert [ask["id"] for ask in asks] == [0, 1, 2, 3]
    assert "Raise `trials`" in evolog_says("ask", "lab.toml").err

    assert evolog_says("tell", "lab.toml", 1, "-0.5").out == "Trial 1 is done.\n"
    assert "decimal point" in evolog_says("tell", "lab.toml", 0, "0,31").err
    evolog_says("tell", "lab.toml", 0, '{"value": 0.31, "note": "warm"}')
    evolog_says("tell", "lab.toml", 2, "--error", "spilled")
    assert evolog.replay("lab.db").best.params == asks[1]["params"]

    evolog_says("retract", "lab.db", 1)
    evolog_says("retract", "lab.db", 3, "--reason", "no time")
    history = evolog.replay("lab.db")
    assert [t.status for t in history.trials] == ["done", "retracted", "failed", "abandoned"]
    assert history.best.metrics == {"value": 0.31, "note": "warm"}


def test_a_typo_in_the_objective_shows_its_traceback(project, evolog_says):
    project("return params['y']")
    said = evolog_says("run", "search.toml")
    assert said.status == 3
    assert "train.py" in said.err
    assert "KeyError: 'y'" in said.err
    assert json.loads(evolog_says("show", "search.db", "--json").out)["best"] is None


def test_users_text_cannot_steer_the_terminal(project, evolog_says):
    project(r"return {'value': 1, '\x1b[2J': '[red]\x07'} if trial.id else int('\x1b]0;')")
    for command in ("run", "show", "replay"):
        out = evolog_says(command, "search.toml").out
        assert r"\x1b" in out
        assert all(line.isprintable() for line in out.split("\n"))


def test_show_lists_the_pareto_front(project, evolog_says):
    project(
        "return {'a': params['x'], 'b': params['x']}", 'goal = { a = "minimize", b = "maximize" }'
    )
    assert "Pareto front (6 of 6)" in evolog_says("run", "search.toml").out
    assert len(json.loads(evolog_says("show", "search.db", "--json").out)["pareto_front"]) == 6


@pytest.mark.parametrize("command", ["show", "replay", "verify"])
def test_a_missing_run_is_a_message(evolog_says, command):
    said = evolog_says(command, "nothing.db")
    assert (said.status, said.err) == (
        2,
        "evolog: There is no run at nothing.db: it is not there.\n",
    )


@pytest.mark.parametrize(
    ("concurrency", "stop"), [(1, signal.SIGINT), (2, signal.SIGINT), (2, signal.SIGTERM)]
)
def test_ctrl_c_ends_long_trials_with_a_hint(project, start, until, tmp_path, concurrency, stop):
    project("pathlib.Path('began').touch(); time.sleep(9999)", f"concurrency = {concurrency}")
    search = start("-m", "evolog", "run", "search.toml")
    until((tmp_path / "began").exists)
    os.killpg(search.pid, stop)
    hint = "Interrupted. Every result so far is saved. To resume: evolog run search.toml\n"
    assert (search.communicate(), search.returncode) == (("", hint), 130)
    assert evolog.replay(tmp_path / "search.db").stop_reason == "interrupted"


async def test_follow_tails_a_live_run_until_it_closes(start, log):
    async with evolog.open_run(log, {"x": evolog.Float(0, 1)}) as run:
        follower = start("-m", "evolog", "replay", log, "--follow")
        assert "opened" in follower.stdout.readline()
        await run.add({"x": 0.5}, 0.25)
        assert any("done value = 0.25" in line for line in follower.stdout)
    assert (follower.wait(), follower.stdout.read().split()[-1]) == (0, "closed")


def test_a_terminal_gets_a_progress_bar(project, start):
    screen, terminal = pty.openpty()
    environment = {**os.environ, "TERM": "xterm"}
    search = start("-m", "evolog", "run", "search.toml", stderr=terminal, env=environment)
    os.close(terminal)
    shown = b""
    with suppress(OSError), os.fdopen(screen, "rb", buffering=0) as reader:
        while chunk := reader.read(4096):
            shown += chunk
    assert search.wait() == 0
    assert b"6/6" in shown
    assert b"best " in shown


def test_a_search_that_pauses_trials(evolog_says, tmp_path):
    (tmp_path / "train.py").write_text(
        "def train(params, trial):\n"
        "    for step in range(trial.step + 1, 5):\n"
        "        trial.report(step, params['x'] + 1 / step)\n"
        "    return params['x']\n"
    )
    (tmp_path / "search.toml").write_text(
        'objective = "train.py:train"\ntrials = 3\nlog = "run.db"\n'
        'pruner = { name = "FreezeThaw", steps = 4 }\n[space]\nx = { float = [0.0, 1.0] }\n'
    )
    assert evolog_says("run", "search.toml").status == 0
    assert " paused" in evolog_says("show", "run.db").out
    assert ": to its end" in evolog_says("replay", "run.db").out


def test_learn_from_is_read_from_the_files_folder_and_outlasts_the_source(
    project, evolog_says, tmp_path, monkeypatch
):
    evolog_says("run", "search.toml")
    (past := tmp_path / "past.db").write_bytes((tmp_path / "search.db").read_bytes())
    toml = (tmp_path / "search.toml").read_text().replace('"random"', '"ga"')
    (tmp_path / "next.toml").write_text(f'learn_from = ["past.db"]\n{toml}')
    monkeypatch.chdir(tmp_path.parent)
    assert evolog_says("run", tmp_path / "next.toml", "--trials", 3).status == 0
    past.unlink()
    assert evolog_says("run", tmp_path / "next.toml").status == 0
    assert "from past.db" in evolog_says("replay", tmp_path / "next.db").out
    assert "All 6 proposals" in evolog_says("verify", tmp_path / "next.db").out
