"""Programs that read and write files, report steps, and clean up after themselves."""

import asyncio
import sys
from pathlib import Path

import pytest

import evolog
from evolog import Choice, Float, UsageError
from evolog.engine.call import RunningTrial
from evolog.engine.outcome import headline
from evolog.evaluators import Command, Processes
from evolog.evaluators.pool import program
from evolog.pruners import Median
from evolog.strategies import Grid, Random

pytestmark = [pytest.mark.usefixtures("no_child_left", "home"), pytest.mark.posix]


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def shell(text, **options):
    return Command(["sh", "-c", text, "{x}"], **options)


async def call(command, step=0, **params):
    trial = RunningTrial(3, 1003, None, step, str(Path("folder").absolute()))
    return await command({"x": 1, **params}, trial)


def test_a_solver_that_works_in_its_folder_gives_each_trial_its_own_value(log):
    command = shell("echo $0 > deck.inp; sleep 0.05; cp deck.inp result.dat; cat result.dat")
    options = {"trials": 23, "concurrency": 4, "strategy": Random(), "log": log}
    trials = evolog.minimize(command, {"x": Float(0, 1)}, **options).trials
    assert [t.value for t in trials] == [t.params["x"] for t in trials]


async def test_programs_scripts_and_modules_are_found_where_the_command_was_made():
    Path("sim.py").write_text("print(2)")
    Path("sim").write_text("#!/bin/sh\necho 2")
    Path("sim").chmod(0o755)
    for arguments in (
        ["./sim"],
        ["./{x}"],
        [sys.executable, "sim.py"],
        [sys.executable, "-m", "sim"],
    ):
        assert (await call(Command(arguments), x="sim")).result == 2


async def test_a_program_that_misses_its_input_is_told_the_remedies():
    Path("data").mkdir()
    Path("data/in.txt").write_text("4")
    reads = ["cat", "data/in.txt"]
    assert "in `files`, or choose one with `cwd`" in headline((await call(Command(reads))).error)
    assert "`files`" not in (await call(shell("exit 1"))).error
    for options in ({"cwd": "."}, {"files": ["data/in.txt"]}, {"files": ["data"]}):
        assert (await call(Command(reads, **options))).result == 4


async def test_values_in_a_template_stay_text_and_so_does_the_rest():
    Path("t").write_bytes(b"\xb5 {x} {{y}} ${HOME}\r\nunused {y}\r\nend")
    await call(shell("echo 1", templates={"in/deck": "t"}), x="{x} $(id) \\1")
    assert Path("folder/in/deck").read_bytes() == b"\xb5 {x} $(id) \\1 {y} ${HOME}\r\nend"


@pytest.mark.parametrize(
    ("written", "result"),
    [
        (b"0.5\n", 0.5),
        (b'\xef\xbb\xbf{\r\n "a": 0.5\r\n}\r\n', {"a": 0.5}),
        (b"Report\n a = 5e-1 volts\nby = me\nb=2", {"a": 0.5, "b": 2}),
        (b"0,5", None),
    ],
)
async def test_a_result_file_is_read_as_programs_write_one(written, result):
    Path("w").write_bytes(written)
    assert (await call(shell("cp w out", files=["w"], result="out"))).result == result


async def test_a_result_that_this_attempt_did_not_write_does_not_count():
    Path("out").write_text("1")
    outcome = await call(shell("true", files=["out"], result="out"))
    assert "left no out in" in outcome.error
    assert Path("folder/out.earlier").read_text() == "1"


async def test_a_failure_shows_the_end_of_both_streams_and_the_folder_keeps_them(monkeypatch):
    monkeypatch.setattr(program, "HEAD_BYTES", 6)
    monkeypatch.setattr(program, "TAIL_BYTES", 9)
    outcome = await call(shell("seq 1000; echo singular; echo careful >&2; exit 3"))
    assert (
        "status 3.\nIts standard output ended:\nsingular\nIts standard error ended:\ncareful"
        in outcome.error
    )
    assert Path("folder/stdout.txt").read_text() == "1\n2\n3\n\n[3,887 bytes left out]\nsingular\n"
    assert Path("folder/stderr.txt").read_text() == "careful\n"


@pytest.mark.parametrize("end", ["timeout", "cancel"])
@pytest.mark.parametrize(("grace", "is_clean"), [(20, True), (0.1, False)])
async def test_a_trap_gets_its_grace(until, end, grace, is_clean):
    script = "trap 'sleep 0.5; touch clean; exit' TERM; touch began; sleep 600 & wait"
    command = shell(script, grace=grace, timeout=0.5 if end == "timeout" else None)
    task = asyncio.create_task(call(command))
    await asyncio.to_thread(until, Path("folder/began").exists)
    if end == "cancel":
        task.cancel()
    await asyncio.wait([task])
    assert task.cancelled() or task.result().status == "timed_out"
    assert Path("folder/clean").exists() == is_clean


@pytest.mark.parametrize("evaluator", [None, Processes()])
def test_a_program_reports_is_pruned_and_goes_on_from_its_step(log, evaluator):
    script = """
        [ $EVOLOG_STEP = 0 ] && { echo EVOLOG_REPORT 1 $0; [ $0 = 9 ] && sleep 600; exit 75; }
        echo $0; echo EVOLOG_REPORT $((EVOLOG_STEP + 1)) $0
    """
    options = {"strategy": Grid(), "pruner": Median(trials=1), "evaluator": evaluator, "log": log}
    starts = [{"x": 1}, {"x": 9}]
    trials = evolog.minimize(
        shell(script), {"x": Choice([1, 9])}, start_from=starts, **options
    ).trials
    assert [(t.status, t.reports) for t in trials] == [("done", {1: 1, 2: 1}), ("pruned", {1: 9})]


def test_inputs_are_part_of_the_objective():
    def identity(template, data):
        Path("t").write_text(template)
        Path("d").write_text(data)
        return shell("", files=["d"], templates={"deck": "t"}).identity()

    assert identity("a", "b") == identity("a", "b") != identity("c", "b") != identity("c", "d")


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"files": ["nothing"]}, "is not there"),
        ({"files": ["."]}, "holds the search itself"),
        ({"templates": ["t"]}, "a dict"),
        ({"templates": {"../deck": "t"}}, "within the trial's folder"),
        ({"templates": {"deck": "t"}}, "The template of deck, in its line 'a {typo}'"),
        ({"templates": {"deck": "wide"}}, "Save it as UTF-8"),
        ({"result": "/tmp/out"}, "within the trial's folder"),
        ({"grace": -1}, "grace"),
    ],
)
def test_bad_settings_are_refused(options, reason):
    Path("t").write_text("{x}\na {typo}")
    Path("wide").write_text("{x}", encoding="utf-16")
    with pytest.raises(UsageError, match=reason):
        evolog.minimize(shell("", **options), {"x": Float(0, 1)}, trials=1)


def test_a_toml_file_gives_them_from_its_own_folder(start, log):
    Path("job").mkdir()
    Path("job/deck.tmpl").write_text("{x}")
    Path("job/run.toml").write_text("""
        command = ["sh", "-c", "cp $EVOLOG_FOLDER/deck.inp $EVOLOG_FOLDER/out; ls deck.tmpl"]
        templates = { deck.inp = "deck.tmpl" }
        result = "out"
        cwd = "."
        folders = "trials"
        space.x.choice = [5]
    """)
    errors = start("-m", "evolog", "run", "job/run.toml").communicate()[1]
    best = evolog.replay("job/run.db").best
    assert best.value == 5, errors
    assert best.folder.is_relative_to(Path("job/trials").resolve())


async def test_a_script_within_a_copied_folder_runs_from_the_copy():
    Path("case").mkdir()
    for name, text in {"case/run": 'cd "${0%/*}"; tee log < k', "case/k": "9", "t": "{x}"}.items():
        Path(name).write_text(text)
    command = Command(["sh", "./case/run"], files=["case"], templates={"case/k": "t"})
    assert (await call(command)).result == 1
    assert not Path("case/log").exists()


def test_a_script_that_would_import_the_unfilled_module_is_refused():
    for name in ("run.py", "cfg.py", "t"):
        Path(name).touch()
    with pytest.raises(UsageError, match=r"List run\.py in `files`"):
        Command([sys.executable, "run.py"], templates={"cfg.py": "t"})


async def test_an_old_output_that_is_marked_executable_is_no_program():
    Path("out.dat").write_text("9")
    Path("out.dat").chmod(0o755)
    assert (await call(Command(["sh", "-c", "echo 1 | tee $0", "out.dat"]))).result == 1
    assert Path("out.dat").read_text() == "9"


async def test_with_cwd_arguments_still_lead_to_the_trials_own_files():
    Path("deck").write_text("9")
    Path("t").write_text("{x}")
    command = Command(["cp", "deck", "out"], cwd=".", templates={"deck": "t"}, result="out")
    assert (await call(command)).result == 1


async def test_a_file_that_is_edited_in_mid_search_gives_no_result_until_that_is_undone():
    Path("k").write_text("1")
    command, outcomes = shell("cat k", files=["k"]), []
    for text in ("1", "100", "1"):
        Path("k").write_text(text)
        outcomes.append(await call(command))
    assert [(x.result, x.retry) for x in outcomes] == [(1, False), (None, True), (1, False)]
    Path("k").write_text("200")
    assert evolog.minimize(command, {"x": Choice([0])}).best.value == 200


async def test_a_folder_is_not_copied_into_itself():
    Path("folder").mkdir()
    assert "holds the trials' own folders" in (await call(shell("", files=["folder"]))).error


async def test_so_is_one_that_would_read_an_old_deck_beside_itself():
    texts = {"deck": "9", "t": "{x}", "here.sh": "cat deck", "there.sh": 'cat "${0%/*}/deck"'}
    for name, text in texts.items():
        Path(name).write_text(text)
    with pytest.raises(UsageError, match=r"List there\.sh in `files`"):
        Command(["sh", "./there.sh"], templates={"deck": "t"})
    for script, files in (("./here.sh", []), ("./there.sh", ["there.sh"])):
        assert (
            await call(Command(["sh", script], templates={"deck": "t"}, files=files))
        ).result == 1


async def test_no_attempts_result_is_written_over():
    for x in (1, 2, 3):
        await call(shell("echo $0 > out", result="out"), x=x)
    assert sorted(int(file.read_text()) for file in Path("folder").glob("out*")) == [1, 2, 3]
