"""A run's file: who may write it, and what happens when it or the disk is not as it should be."""

import os
import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

import evolog
from evolog import Float, LogError
from evolog.strategies import Random

SPACE = {"x": Float(0, 1)}
CRASH = """
    import os, evolog
    def objective(params, trial):
        return os.kill(os.getpid(), 9) if trial.id == 20 else params["x"]
    evolog.minimize(objective, {"x": evolog.Float(0, 1)}, log="run.db", tag="v1",
                    strategy=evolog.strategies.Random())
"""


def search(log, trials=50):
    return evolog.minimize(
        lambda p: p["x"], SPACE, trials=trials, log=log, tag="v1", strategy=Random()
    )


def sql(path, script):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(script)


def cut(path, size):
    search(path, trials=200)
    os.truncate(path, size)


def altered(script):
    return lambda path: (search(path), sql(path, script))


@pytest.mark.posix
async def test_a_second_writer_is_refused_at_once(log, tmp_path, start):
    (tmp_path / "link.db").symlink_to(log)
    async with evolog.open_run(log, SPACE):
        for path in (log, tmp_path / "link.db"):
            with pytest.raises(LogError, match="already open for writing"):
                search(path)
        other = start("-c", "import evolog; evolog.open_run('run.db').__enter__()")
        assert "already open for writing" in other.communicate()[1]
    assert len(search(log).trials) == 50


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: path.write_text("a,b\n1,2\n" * 100), "not an evolog run, nor any SQLite"),
        (lambda path: path.write_text("x"), "not an evolog run"),
        (lambda path: sql(path, "CREATE TABLE events (x)"), "a database, but not an evolog run"),
        (lambda path: cut(path, 20_000), "cut short"),
        (lambda path: cut(path, 4096 * 5), "cut short"),
        (altered("PRAGMA user_version = 99"), r"newer format \(99"),
        (altered("INSERT INTO records VALUES (999, 0, 'dreamt', 1, '{}', NULL)"), "newer format"),
        (altered("DROP TRIGGER no_delete; DELETE FROM events WHERE seq = 9"), "event 9 is missing"),
        (
            altered("DROP TRIGGER no_update; UPDATE events SET body = '{' WHERE seq = 9"),
            "damaged at event 9",
        ),
    ],
)
def test_a_bad_file_is_named_for_what_it_is_and_left_untouched(log, spoil, cause):
    spoil(log)
    before = log.read_bytes()
    for use in (search, evolog.replay):
        with pytest.raises(LogError, match=cause):
            use(log)
    assert log.read_bytes() == before


def test_reading_a_missing_file_makes_none(log):
    with pytest.raises(LogError, match="no run at"):
        evolog.replay(log)
    assert not log.exists()


@pytest.mark.parametrize("name", ["new/folder/run.db", "a b?c#d%20é.db"])
@pytest.mark.posix
def test_any_path_will_do(tmp_path, name):
    assert search(tmp_path / name).events == evolog.replay(tmp_path / name).events


@pytest.mark.parametrize("statement", ["DELETE FROM events", "UPDATE events SET time = 0"])
def test_rows_cannot_be_changed(log, statement):
    search(log)
    with pytest.raises(sqlite3.IntegrityError, match="append-only"):
        sql(log, statement)


def test_sql_can_query_the_bodies(log):
    best = search(log).best.value
    with closing(sqlite3.connect(log)) as db:
        query = "SELECT min(json_extract(body, '$.result')) FROM events WHERE kind = 'told'"
        assert db.execute(query).fetchone() == (pytest.approx(best),)


def test_a_run_that_ended_is_one_whole_file(log, tmp_path):
    history = search(log)
    assert evolog.replay(shutil.copy(log, tmp_path / "copy.db")).events == history.events


def test_a_crashed_run_copied_without_its_wal_does_not_pass_for_whole(script, log, caplog):
    script(CRASH).wait()
    copy = shutil.copy(log, log.with_name("copy.db"))
    assert len(evolog.replay(log).trials) == 21
    assert not caplog.records
    assert len(evolog.replay(copy).trials) < 21
    assert "newest events are missing" in caplog.text


@pytest.mark.parametrize("crashed", [False, True])
@pytest.mark.posix
def test_a_run_in_a_read_only_folder_can_be_read(script, log, start, crashed):
    script(CRASH).wait() if crashed else search(log, trials=21)
    # Permissions don't bind root, so the reader gives that up, and needs a folder open to all.
    source = """
import os, sys
from evolog import replay
if os.getuid() == 0:
    os.setuid(65534)
assert not os.access(sys.argv[1], os.W_OK)
print(len(replay(sys.argv[1] + "/run.db").trials))
"""
    with tempfile.TemporaryDirectory() as folder:
        for path in {log, log.with_name("run.db-wal")} & set(log.parent.iterdir()):
            Path(shutil.copy(path, folder)).chmod(0o444)
        Path(folder).chmod(0o555)
        output, errors = start("-c", source, folder).communicate()
    assert output == "21\n", errors


@pytest.mark.posix
def test_a_full_disk_stops_the_run_and_it_resumes_once_there_is_room(script, log):
    full = script("""
        import resource, evolog
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))
        def objective(params, trial):
            print(trial.id)
            return params["x"]
        evolog.minimize(objective, {"x": evolog.Float(0, 1)}, trials=999, log="run.db", tag="v1",
                        seed=0, strategy=evolog.strategies.Random())
    """)
    output, errors = full.communicate()
    assert "LogError" in errors
    assert "disk may be full" in errors
    assert len(output.split()) == len(evolog.replay(log).trials), "memory ran ahead of the disk"
    whole = evolog.minimize(lambda p: p["x"], SPACE, trials=99, seed=0, strategy=Random())
    assert [t.value for t in search(log, 99).trials] == [t.value for t in whole.trials]
