import asyncio
import sys
import tracemalloc
from pathlib import Path

import pytest

import evolog
from evolog import Choice, Float
from evolog.engine.call import RunningTrial
from evolog.engine.state.events import Checked
from evolog.errors import UsageError
from evolog.evaluators import Command, Processes
from evolog.objectives.command_line import fill
from evolog.strategies import Random

pytestmark = pytest.mark.usefixtures("no_child_left")

ECHO = """
import json, os, sys
seen = {"arguments": sys.argv[1:], "input": json.load(sys.stdin), "cwd": os.getcwd()}
print("starting")
print(json.dumps({"trial": int(os.environ["EVOLOG_TRIAL"]), **seen}))
"""


def shell(text, **options):
    return Command(["sh", "-c", text], **options)


async def call(command, **params):
    return await command(params, RunningTrial(3, 1003, None))


@pytest.fixture
def echo(tmp_path):
    (tmp_path / "echo.py").write_text(ECHO)
    return lambda *arguments: Command([sys.executable, "-S", "echo.py", *arguments], cwd=tmp_path)


async def test_parameters_arrive_as_whole_arguments_and_as_json(echo, tmp_path):
    params = {"lr": 0.1 + 0.2, "text": "a b; touch made $(id) 'é' {lr}", "on": True, "n": [5, 5]}
    outcome = await call(echo("--lr", "{lr}", "{text}", "--on={on}", "{n}"), **params)
    assert outcome.result == {"trial": 3}
    assert outcome.extras == {
        "arguments": ["--lr", "0.30000000000000004", params["text"], "--on=true", "[5, 5]"],
        "input": params,
        "cwd": str(tmp_path.resolve()),
    }


@pytest.mark.parametrize(
    ("arguments", "filled"),
    [
        (["--momentum", "{momentum}", "--lr", "{lr}"], ["--lr", "0.5"]),
        (["--quiet", "--momentum={momentum}"], ["--quiet"]),
        (["{lr}", "{momentum}", "-1", "{momentum}"], ["0.5", "-1"]),
        (['{"rate": {lr}}', "{print $1}", "${HOME}"], ['{"rate": 0.5}', "{print $1}", "${HOME}"]),
        (["{{lr}}", "{}", "a{2}"], ["{lr}", "{}", "a{2}"]),
    ],
)
def test_inactive_parameters_drop_out_and_other_braces_stay(arguments, filled):
    Command(["sim", *arguments]).check_space({"lr": None, "momentum": None})
    assert fill(["sim", *arguments], {"lr": 0.5}) == ["sim", *filled]


@pytest.mark.parametrize("placeholder", ["{rate}", "{lr:.3f}"])
def test_an_unknown_placeholder_is_refused(placeholder):
    with pytest.raises(UsageError, match=r"placeholder \{.*the space has \['lr'\]"):
        evolog.minimize(Command(["echo", placeholder]), {"lr": Float(0, 1)}, trials=1)


@pytest.mark.parametrize(
    ("text", "result"),
    [
        (r"printf 'epoch 1\n 2.5e-1 \r\n\n'", 0.25),
        (r"printf '\377 10%%\r-3'", -3),
        ("""echo '{"loss": 1, "ms": 2}'""", {"loss": 1, "ms": 2}),
        ("echo 1; sleep 600 &", 1),
    ],
)
async def test_the_last_line_is_the_result(text, result):
    assert (await call(shell(text))).result == result


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("echo 1; echo done", "ended its output with 'done'"),
        ("echo '{broken'", "must be a number or a JSON object"),
        ("true", "printed nothing"),
        ("echo 1; seq 100000 >&2; exit 4", "exited with status 4"),
        ("kill -SEGV $$", "SIGSEGV"),
    ],
)
async def test_a_failure_says_why(text, reason):
    outcome = await call(shell(f"trap 'echo the end >&2' EXIT; {text}"))
    assert outcome.status == "failed"
    assert reason in outcome.error
    assert outcome.error.endswith("\nthe end") or reason == "SIGSEGV"
    assert len(outcome.error) < 5000


async def test_a_program_that_cannot_start_is_named(tmp_path):
    (tmp_path / "sim").touch()
    missing = await call(Command(["./nothing"], cwd=tmp_path))
    assert "./nothing can't start" in missing.error
    assert "No such file" in missing.error
    assert "Permission denied" in (await call(Command(["./sim"], cwd=tmp_path))).error
    assert "null byte" in (await call(Command(["echo", "{x}"]), x="a\0b")).error


async def test_a_timeout_kills_the_tree(roll):
    text = "trap '' TERM; echo stuck >&2; sleep 600 & touch $! $$; wait"
    outcome = await call(shell(text, timeout=1, cwd=roll.folder))
    assert outcome.status == "timed_out"
    assert outcome.error.endswith("\nstuck")
    assert len(roll.pids()) == 2
    assert roll.running() == []


async def test_cancelling_kills_the_tree(roll):
    task = asyncio.create_task(call(shell("sleep 600 & touch $! $$; wait", cwd=roll.folder)))
    await asyncio.to_thread(roll.wait_for, 2)
    task.cancel()
    await asyncio.wait([task])
    assert roll.running() == []


async def test_a_flood_and_unread_input_do_no_harm():
    flood = "head -c 150000000 /dev/zero"
    tracemalloc.start()
    try:
        outcome = await call(shell(f"{flood}; {flood} >&2; echo; echo 7"), unread="x" * 500_000)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert outcome.result == 7
    assert peak < 20e6


def test_the_identity_follows_programs_and_inputs_but_not_outputs(tmp_path):
    folder = tmp_path / "work"
    folder.mkdir()
    arguments = ["./sim", "--model=net.py", "data.txt", "-o", "built.sh", "../other.py", "x" * 999]
    command = Command(arguments, cwd=folder)

    def changes(name, text):
        before = command.identity()
        (folder / name).write_text(text)
        return command.identity() != before

    for version in "12":
        assert changes("sim", f"#!/bin/sh\necho {version}")
        assert changes("net.py", version)
        assert changes("data.txt", version)
        assert changes("../other.py", f"import helper; open('calls', 'a')  # {version}")
        assert changes("../helper.py", version)
        assert not any(changes(name, version) for name in ("built.sh", "calls", "unnamed.txt"))
    assert Command(arguments, timeout=5, cwd=folder).identity() == command.identity()
    assert Command([*arguments, "-v"], cwd=folder).identity() != command.identity()


def test_a_run_resumes_verifies_and_keeps_its_results_through_a_harmless_edit(echo, tmp_path):
    space = {"solver": Choice(["sgd", "adam"]), "momentum": Float(0, 1, when={"solver": "sgd"})}
    log = tmp_path / "run.db"

    def search(trials):
        command = echo("{solver}", "--momentum", "{momentum}")
        options = {"goal": {"trial": "minimize"}, "strategy": Random(), "seed": 0, "concurrency": 2}
        return evolog.optimize(command, space, trials=trials, log=log, **options)

    search(3)
    history = search(6)
    assert [trial.metrics["trial"] for trial in history.trials] == list(range(6))
    assert history.epoch == 0
    (tmp_path / "echo.py").write_text(ECHO.replace("starting", "edited"))
    assert search(7).epoch == 0
    assert evolog.replay(log).run_state.count(Checked) == 4
    assert evolog.verify(log).ok


async def test_it_keeps_its_status_inside_a_worker_process(evaluate):
    (outcome,) = await evaluate(Processes(), shell("sleep 600", timeout=0.1))
    assert outcome.status == "timed_out"


@pytest.mark.parametrize(
    ("arguments", "options", "reason"),
    [
        ("./sim --lr {lr}", {}, "No shell"),
        ([], {}, "list of a program"),
        (["./sim", 3], {}, "argument 3 must be text"),
        ([Path("sim")], {"timeout": -1}, "timeout=-1"),
        (["./sim"], {"cwd": "no such folder"}, "no such folder"),
    ],
)
def test_bad_settings_are_refused(arguments, options, reason):
    with pytest.raises(UsageError, match=reason):
        Command(arguments, **options)
