"""Blocks stand for events exactly: in the state, in the file, and in the view for SQL."""

import json
import math
import random
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
from msgspec.structs import replace

import evolog
from evolog import Choice, Float, Int, Permutation
from evolog.api.history import History
from evolog.engine.state.events import Asked, Told
from evolog.engine.state.run import RunState
from evolog.engine.storage import codec, writer
from evolog.strategies import DE, GA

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
    shutil.copy(Path(__file__).parents[1] / "fixtures" / "format-1.db", log)
    text = "SELECT seq, time, kind, version, body FROM events ORDER BY seq"
    before = query(log, text)
    with evolog.open_run(log) as run:
        run.pause()
    assert query(log, text)[: len(before)] == before
    assert query(log, "SELECT count(*) FROM records") == [(run.history.seq,)]
    with pytest.raises(sqlite3.Error, match="append-only"):
        query(log, "DELETE FROM records")


def test_a_logged_point_that_fits_no_row_still_reads(log):
    events = search(None, {"x": Int(0, 999)}).events
    first = next(event for event in events if type(event) is Asked)
    stray = replace(first, point={"x": 2.5, "other": 1})
    writer.create(log, [*events[: first.seq - 1], stray])
    assert evolog.replay(log).events[-1] == stray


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
