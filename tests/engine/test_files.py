"""What people and other programs do to a log's files, while it is live and afterwards."""

import asyncio
import os
import random
import shutil
import socket
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest

import evolog
from evolog import Float, LogError, UsageError
from evolog.api import summary, table
from evolog.cli import text
from evolog.engine.storage import hosts
from evolog.strategies import Random

SPACE = {"x": Float(0, 1)}
FIXTURES = Path(__file__).parents[1] / "fixtures"
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has such locks")
not_on_windows = pytest.mark.skipif(
    os.name == "nt", reason="Windows doesn't let a live log be moved"
)


def search(log, trials=50, objective=lambda p: p["x"], **options):
    return evolog.minimize(
        objective, SPACE, trials=trials, log=log, tag="v1", strategy=Random(), **options
    )


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def sql(path, script):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(script)


def test_a_clean_end_leaves_no_side_files_and_a_refused_start_none_at_all(log):
    goal = {"a": "minimize", "b": "minimize"}
    with pytest.raises(UsageError, match="one goal"):
        evolog.optimize(len, SPACE, goal=goal, strategy=evolog.strategies.Tracker(), log=log)
    assert names(log.parent) == []
    search(log)
    evolog.replay(log)
    assert names(log.parent) == ["run.db"]


COPYING = """
    import os, shutil, subprocess, sys, evolog
    READERS = ["import evolog; evolog.replay('runs/run.db')",
               "import sqlite3; db = sqlite3.connect('runs/run.db');"
               "db.execute('SELECT * FROM events').fetchall(); db.close()"]
    def objective(params, trial):
        if trial.id == 50:
            shutil.copytree("runs", "backup")
            for reader in READERS:
                subprocess.run([sys.executable, "-c", reader], check=True)
        return os.kill(os.getpid(), 9) if trial.id == 1200 else params["x"]
    evolog.minimize(objective, {"x": evolog.Float(0, 1)}, log="runs/run.db", tag="v1",
                    strategy=evolog.strategies.Random())
"""


@on_linux
def test_a_copy_from_inside_the_process_then_other_clients_then_a_kill_lose_nothing(
    script, tmp_path
):
    process = script(COPYING)
    assert (process.communicate()[1], process.returncode) == ("", -9)
    assert len(evolog.replay(tmp_path / "runs" / "run.db").trials) == 1201
    assert len(search(tmp_path / "backup" / "run.db", 60).trials) == 60


def other_run(log):
    search(other := log.with_name("other.db"), trials=3)
    return other


def wal(log):
    return Path(f"{log}-wal")


MISHAPS = {
    "deleted": (lambda log: log.unlink(), "run.db"),
    "renamed": (lambda log: log.rename(log.with_name("moved.db")), "run.db"),
    "its -wal deleted": (lambda log: wal(log).unlink(), "run.db"),
    "its -wal renamed": (lambda log: wal(log).rename(log.with_name("moved")), "run.db"),
    "its -wal emptied": (lambda log: wal(log).write_bytes(b""), "run.db"),
    "its -shm deleted": (lambda log: Path(f"{log}-shm").unlink(), "run.db"),
    "its folder deleted": (lambda log: shutil.rmtree(log.parent), "run.db"),
    "rows deleted": (
        lambda log: sql(log, "DROP TRIGGER no_delete; DELETE FROM events WHERE seq > 9"),
        "run.db",
    ),
    "its table dropped": (lambda log: sql(log, "DROP TABLE records"), "run-rescued.db"),
    "replaced": (lambda log: other_run(log).replace(log), "run-rescued.db"),
    "overwritten": (lambda log: shutil.copyfile(other_run(log), log), "run-rescued.db"),
    "overwritten with text": (lambda log: log.write_text("my notes"), "run-rescued.db"),
}


@not_on_windows
@pytest.mark.parametrize("is_idle", [False, True], ids=["at the end", "while idle"])
@pytest.mark.parametrize("mishap", MISHAPS)
async def test_every_result_ends_in_a_whole_file_that_is_named(
    tmp_path, mishap, is_idle, caplog, until
):
    (spoil, name), log = MISHAPS[mishap], tmp_path / "runs" / "run.db"
    async with evolog.open_run(log, SPACE, strategy=Random(), tag="v1") as run:
        await run.optimize(lambda p: p["x"], trials=40)
        spoil(log)
        theirs = log.read_bytes() if "replaced" in mishap or "overwritten" in mishap else None
        if is_idle:
            await asyncio.to_thread(until, lambda: "No result is lost" in caplog.text)
        await run.optimize(lambda p: p["x"], trials=50)
    (notice,) = caplog.messages
    whole = Path(notice.partition("run is in ")[2].partition(".db")[0] + ".db")
    assert evolog.replay(whole).events == run.history.events
    assert whole.name == name or mishap == "its table dropped"
    assert theirs is None or log.read_bytes() == theirs
    assert [name for name in names(log.parent) if not name.endswith((".db", "moved"))] == []


async def test_a_client_that_only_adds_an_index_or_checkpoints_is_no_mishap(log, caplog):
    async with evolog.open_run(log, SPACE, strategy=Random(), tag="v1") as run:
        for n, script in enumerate(
            ["CREATE INDEX k ON records (kind)", "PRAGMA wal_checkpoint(TRUNCATE)", "VACUUM"]
        ):
            await run.optimize(lambda p: p["x"], trials=400 * (n + 1))
            sql(log, script)
    assert (evolog.replay(log).events, caplog.messages) == (run.history.events, [])


@pytest.mark.parametrize("lets_go", [True, False])
async def test_a_client_that_holds_a_lock_is_waited_for_but_cannot_hang_the_end(
    log, caplog, until, lets_go
):
    with closing(sqlite3.connect(log, check_same_thread=False)) as db:
        async with evolog.open_run(log, SPACE, strategy=Random(), tag="v1") as run:
            db.execute("BEGIN IMMEDIATE")
            adding = asyncio.create_task(run.add({"x": 0}, 1.0))
            await asyncio.to_thread(until, lambda: "The run waits" in caplog.text)
            if lets_go:
                db.rollback()
        await adding
    assert evolog.replay(log if lets_go else log.with_name("run-rescued.db")).best.value == 1


async def test_a_second_writer_through_a_hard_link_is_refused(log, start):
    async with evolog.open_run(log, SPACE):
        os.link(log, link := log.with_name("link.db"))
        assert "already open" in start("-m", "evolog", "retract", link, 0).communicate()[1]
        with pytest.raises(LogError, match="already open"):
            search(link)


@on_linux
def test_a_forked_child_that_outlives_the_writer_holds_no_lock(script, log):
    process = script("""
        import os, time, evolog
        def objective(params):
            if not (child := os.fork()):
                os.closerange(0, 3)
                time.sleep(600)
            print(child, flush=True)
            os.kill(os.getpid(), 9)
        evolog.minimize(objective, {"x": evolog.Float(0, 1)}, log="run.db", tag="v1")
    """)
    child = int(process.communicate()[0])
    try:
        assert len(search(log).trials) == 50
    finally:
        os.kill(child, 9)


@pytest.fixture
def crashed(log):
    for ending in ("", "-wal"):
        shutil.copy(f"{FIXTURES / 'format-1-crashed.db'}{ending}", f"{log}{ending}")
    return log


def test_a_backup_copied_over_a_crashed_log_names_the_stale_wal(crashed):
    backup = other_run(crashed)
    shutil.copyfile(backup, crashed)
    for use in (evolog.replay, search):
        with pytest.raises(LogError, match=r"Delete run\.db-wal"):
            use(crashed)
    wal(crashed).unlink()
    assert crashed.read_bytes() == backup.read_bytes()
    assert len(search(crashed).trials) == 50


ELSEWHERE = """
    import socket, time, evolog
    socket.gethostname = lambda: "node-2"
    def objective(params, trial):
        if trial.id == 3000:
            print(flush=True)
            time.sleep(600)
        return params["x"]
    evolog.minimize(objective, {"x": evolog.Float(0, 1)}, log="run.db", tag="v1",
                    strategy=evolog.strategies.Random())
"""


def test_on_a_second_host_a_reader_reads_a_copy_and_a_writer_waits_its_turn(
    script, log, until, monkeypatch
):
    connect, opened = sqlite3.connect, []
    monkeypatch.setattr(
        sqlite3, "connect", lambda name, **more: opened.append(name) or connect(name, **more)
    )
    process = script(ELSEWHERE)
    until(lambda: wal(log).exists() and log.stat().st_size > 9000)
    counts = [len(evolog.replay(log).trials) for _ in range(8)]
    process.stdout.readline()
    assert [*counts, 3001] == sorted([*counts, len(evolog.replay(log).trials)])
    assert not any(log.parent.name in uri for uri in opened)
    with pytest.raises(LogError, match="already open for writing, on node-2"):
        search(log)
    process.kill()
    process.wait()
    monkeypatch.setattr(hosts, "SILENCE_SECONDS", 0.2)
    assert len(search(log, 3005).trials) == 3005
    assert names(log.parent) == ["run.db", "search.py"]


def test_where_locks_do_not_reach_other_hosts_a_live_writers_signature_keeps_one_out(script, log):
    source = script(ELSEWHERE.replace("3000", "3"))
    source.stdout.readline()
    view = log.parent / "view"  # the same data with locks of its own, as another host has
    view.mkdir()
    shutil.copy(log, view)
    os.link(f"{log}-host", view / "run.db-host")
    assert socket.gethostname() != "node-2"
    with pytest.raises(LogError, match="already open for writing, on node-2"):
        search(view / "run.db")


@pytest.mark.parametrize("damage", ["bit", "cut"])
def test_the_sound_beginning_of_a_damaged_log_can_be_forked(log, damage, caplog):
    whole, data = search(log, 300), bytearray(log.read_bytes())
    if damage == "bit":
        data[data.index(b'"trial":200,"status":"done"') + 23] |= 0x80
    log.write_bytes(data if damage == "bit" else data[:-10_000])
    with pytest.raises(LogError, match=r"damaged at event \d+.*evolog fork run.db saved.db"):
        evolog.replay(log)
    evolog.fork(log, saved := log.with_name("saved.db"))
    events = evolog.replay(saved).events[:-1]
    assert events == whole.events[: len(events)]
    assert len(events) > 400
    assert "is damaged after event" in caplog.text
    assert search(saved, 300, seed=whole.seed).best.params == whole.best.params


@pytest.mark.parametrize("name", ["format-1.db", "format-2.db", "format-1-crashed.db"])
def test_any_damage_gives_a_log_error_or_a_run_that_reads(name, tmp_path):
    rng, verdicts = random.Random(name), set()
    originals = {
        x: Path(f"{FIXTURES / name}{x}").read_bytes()
        for x in ("", "-wal")
        if Path(f"{FIXTURES / name}{x}").exists()
    }
    for n in range(int(os.environ.get("EVOLOG_FUZZ", 300))):
        log, victim = tmp_path / f"{n}.db", rng.choice(list(originals))
        for ending, original in originals.items():
            data = bytearray(original)
            for _ in range(rng.choice([1, 1, 3]) * (ending == victim)):
                at = rng.randrange(len(data) if n % 4 else min(len(data), 9000))
                flipped = bytes([data[at] ^ 1 << rng.randrange(8)])
                data[at : at + 1] = flipped if n % 10 else rng.choice([b"", bytes(99)])
            Path(f"{log}{ending}").write_bytes(data)
        try:
            history = evolog.replay(log)
        except LogError:
            verdicts.add("refused")
        else:
            verdicts.add("read")
            assert len(table.as_columns(history)["id"]) == len(history.trials)
            assert summary.as_html(history)
            assert text.as_json(text.run_data(history, 5))
            assert all(text.event_text(event, history) for event in history.events)
        for file in tmp_path.iterdir():
            file.unlink()
    assert verdicts >= ({"read"} if "-wal" in originals else {"refused", "read"})


def test_a_low_limit_on_variables_is_kept_to(log, monkeypatch):
    def limited(*arguments, **keywords):
        db = connect(*arguments, **keywords)
        db.setlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER, 99)
        return db

    async def objective(params):
        return params["x"]

    connect = sqlite3.connect
    monkeypatch.setattr(sqlite3, "connect", limited)
    assert search(log, 900, objective, concurrency=256).events == evolog.replay(log).events


@not_on_windows
@pytest.mark.parametrize("name", ["loop/run.db", "a\0b.db", "x" * 999])
def test_a_path_that_cannot_be_is_refused(tmp_path, name):
    (tmp_path / "loop").symlink_to("loop")
    for use in (search, evolog.replay):
        with pytest.raises(UsageError, match="must be the path of a file"):
            use(tmp_path / name)


@pytest.mark.skipif(os.name != "nt", reason="only Windows has UNC paths")
def test_a_unc_path_will_do(log):
    unc = Path(f"//localhost/{log.drive[0]}$", *log.parts[1:])
    if not unc.parent.exists():
        unc = Path(f"//?/{log}")
    assert search(unc).events == evolog.replay(unc).events
