"""Blocks stand for events exactly: in the state, in the file, and in the view for SQL."""

import json
import math
import random
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace

import evolog
from evolog import Choice, Float, Int, Permutation
from evolog.api.history import History
from evolog.engine.outcome import Status
from evolog.engine.state.blocks import packed
from evolog.engine.state.events import Asked, RuledOut, Told
from evolog.engine.state.run import RunState
from evolog.engine.storage import codec, reader, writer
from evolog.engine.strategy import Proposal, Search, Strategy
from evolog.strategies import DE, GA

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "format-1.db"
FLOATS = {"x": Float(-1, 1), 'a "b".c': Float(1e-9, 1, log=True)}
MIXED = {
    **FLOATS,
    "kind": Choice([None, "it's", 1.5]),
    "big": Int(0, 2**62, when={"kind": [None]}),
    "order": Permutation(3),
    "pair": Float(0, 1, shape=2),
}
WIDE = {"x": Float(-1, 1), "many": Float(0, 1, shape=70), "kind": Choice(["a", "b"])}


async def objective(params, trial):
    odd = {13: None, 17: math.inf, 19: {"value": 1.0, "by": "é"}, 23: {"value": 2}}
    return odd.get(trial.id % 50, params["x"] / 3)


def search(log, space, strategy=None):
    strategy = strategy or DE(population=8)
    return evolog.minimize(objective, space, trials=120, log=log, concurrency=20, strategy=strategy)


def query(log, text):
    with closing(sqlite3.connect(log)) as db:
        return db.execute(text).fetchall()


@pytest.mark.parametrize("space", [FLOATS, MIXED, WIDE], ids=["floats", "mixed", "wide"])
def test_a_log_of_blocks_reads_back_and_forks_at_any_event(space, log, tmp_path):
    history = search(log, space)
    assert query(log, "SELECT count(*) FROM records")[0][0] < history.seq / 2
    assert evolog.replay(log).events == history.events
    for cut in random.Random(0).sample(range(5, history.seq), 4):
        evolog.fork(log, copy := tmp_path / f"{cut}.db", cut)
        assert evolog.replay(copy).events[:-1] == history.events[:cut]
        assert evolog.replay(log, cut).trials == history.at(cut).trials


def test_a_state_of_blocks_answers_as_one_of_single_events_at_every_moment(log):
    history = search(log, FLOATS)
    blocks, singles = history.run_state, RunState(history.events)
    for seq in range(3, history.seq + 1):
        assert blocks.event(seq) == singles.event(seq) == history.events[seq - 1]
        assert blocks.events(seq // 2, seq) == history.events[seq // 2 : seq]
        for kind in (Asked, Told):
            assert blocks.every(kind, seq) == [x for x in history.events[:seq] if type(x) is kind]
        assert blocks.statuses(seq) == singles.statuses(seq)
        assert History(blocks, seq).best == History(singles, seq).best


@pytest.mark.parametrize("strategy", [DE(population=8), GA(population=8)], ids=repr)
@pytest.mark.parametrize("space", [FLOATS, MIXED], ids=["floats", "mixed"])
def test_the_events_view_has_every_event_to_the_last_digit(space, strategy, log):
    history = search(log, space, strategy)
    rows = query(log, "SELECT seq, time, kind, version, body FROM events ORDER BY seq")
    assert [codec.decode(row) for row in rows] == history.events


@pytest.mark.skipif(not shutil.which("sqlite3"), reason="needs the sqlite3 shell")
def test_the_shell_reads_a_wide_spaces_numbers(log):
    history = search(log, WIDE)
    text = "SELECT ieee754_from_blob(substr(cells, 1 + 8 * 3, 8)) AS x FROM events "
    text += "WHERE kind = 'asked' ORDER BY seq"
    shown = json.loads(subprocess.check_output(["sqlite3", "-readonly", "-json", log, text]))
    assert [row["x"] for row in shown] == pytest.approx(
        [x.params["many"][2] for x in history.trials]
    )


def test_a_format_1_log_keeps_its_rows_and_gains_the_view(log):
    shutil.copy(FORMAT_1, log)
    text = "SELECT seq, time, kind, version, body FROM events ORDER BY seq"
    before = query(log, text)
    with evolog.open_run(log) as run:
        run.pause()
    assert query(log, text)[: len(before)] == before
    assert query(log, "SELECT count(*) FROM records") == [(run.history.seq,)]
    with pytest.raises(sqlite3.Error, match="append-only"):
        query(log, "DELETE FROM records")


def test_a_users_own_views_survive_the_migration(log):
    shutil.copy(FORMAT_1, log)
    query(log, "CREATE VIEW mine AS SELECT * FROM events")
    query(log, "CREATE VIEW broken AS SELECT * FROM gone")
    writer.Appender(Path(log)).close()
    assert query(log, "SELECT * FROM mine") == query(log, "SELECT * FROM events")


def test_a_format_1_log_that_died_before_its_first_event_takes_a_run(log):
    shutil.copy(FORMAT_1, log)
    with closing(sqlite3.connect(log)) as db:
        db.executescript("DROP TRIGGER no_delete; DELETE FROM events")
    assert search(log, FLOATS).trials == evolog.replay(log).trials


def test_a_reader_goes_on_across_a_migration(log, monkeypatch):
    shutil.copy(FORMAT_1, log)
    read = reader._read

    def read_and_migrate(*arguments):
        read(*arguments)
        writer.Appender(Path(log)).close()

    expected = evolog.replay(log).events
    monkeypatch.setattr(reader, "EVENTS_PER_READ", 100)
    monkeypatch.setattr(reader, "_read", read_and_migrate)
    assert evolog.replay(log).events == expected


@pytest.mark.parametrize("strategy", [None, GA()], ids=["the same", "another"])
def test_a_logged_point_that_fits_no_row_still_reads_and_resumes(log, strategy):
    events = search(None, {"x": Int(0, 999)}).events
    first = next(event for event in events if type(event) is Asked)
    stray = replace(first, point={"x": 2.5, "other": 1})
    told = Told(0, Status.done, 1.0, seq=first.seq + 1, time=first.time)
    refused = RuledOut(point=stray.point, seq=told.seq + 1, time=told.time)
    writer.create(log, [*events[: first.seq - 1], stray, told, refused])
    assert evolog.replay(log).events[-3] == stray
    options = {"log": log, "strategy": strategy, "allow": False}
    assert len(evolog.minimize(objective, {"x": Int(0, 999)}, trials=9, **options).trials) == 9


@pytest.mark.parametrize("space", [FLOATS, WIDE], ids=["floats", "wide"])
@pytest.mark.parametrize("kind", ["asked", "told"])
@pytest.mark.parametrize("items", ["'[]'", "'[[1]]'", "substr(items, 3)", "7", "x''"])
def test_a_damaged_block_is_named(space, kind, items, log):
    search(log, space)
    where = f"kind = '{kind}' AND items IS NOT NULL"
    ((seq,),) = query(log, f"SELECT min(seq) FROM records WHERE {where}")
    with closing(sqlite3.connect(log)) as db:
        db.executescript(
            f"DROP TRIGGER no_update; UPDATE records SET items = {items} WHERE {where}"
        )
    with pytest.raises(evolog.LogError, match=f"damaged at event {seq}:"):
        evolog.replay(log)


def test_memos_may_mix_arrays_with_none_and_an_object_is_named():
    assert packed([None, np.arange(2)]) == b"[null,[0,1]]"
    with pytest.raises(evolog.UsageError, match="of type object"):
        packed([object()])


def test_an_infinite_proposal_is_refused_before_it_spoils_the_log(log):
    class Endless(Search):
        def propose(self, rng):
            return [Proposal({"x": math.inf})]

        def observe(self, fact): ...

    class Own(Strategy, frozen=True):
        def start(self, problem):
            return Endless()

    with pytest.raises(evolog.UsageError, match="infinite"):
        search(log, {"x": Float(0, 1)}, Own())
    assert not evolog.replay(log).trials
