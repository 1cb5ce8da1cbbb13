"""Reaching a run from outside: while it is live, while nobody holds it, and across the two."""

import asyncio
import os
import re
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from multiprocessing.connection import Client
from pathlib import Path

import msgspec
import numpy as np
import pytest

import evolog
from evolog import Choice, Float
from evolog.api.messaging import channel
from evolog.api.remote import connection
from evolog.api.session import Session
from evolog.engine.decide.proposer import Proposer
from evolog.engine.storage import presence, reader
from evolog.strategies import DE, Random

SPACE = {"x": Float(0, 1)}
SEARCH = """
    import os, sys, time
    import evolog, evolog.strategies

    def loss(params, trial):
        if "fork" in sys.argv and trial.id == 0 and not os.fork():
            while not os.path.exists("go"):
                time.sleep(0.01)
            os._exit(0)
        while trial.id >= 2 and not os.path.exists("go"):
            time.sleep(0.01)
        return params["x"]

    space, strategy = {"x": evolog.Float(0, 1)}, evolog.strategies.Random()
    evolog.minimize(loss, space, trials=5, log=sys.argv[1], strategy=strategy, tag="a")
"""


def begun(log, **options):
    with evolog.open_run(log, SPACE, **{"strategy": Random(), **options}):
        return log


def kinds(log, after=0):
    return [event.kind for event in evolog.replay(log).events[after:]]


@pytest.fixture
def search(script, until, log, tmp_path):
    """Starts a search in another process. Its third trial lasts until there is a file `go`."""

    def has_three(log):
        with suppress(evolog.LogError):
            return len(evolog.replay(log).trials) == 3

    def start(log=log, *more):
        process = script(SEARCH, log, *more)
        until(lambda: has_three(log))
        return process

    yield start
    (tmp_path / "go").touch()


def test_a_search_in_another_process_is_steered(search, log, tmp_path):
    process = search()
    with evolog.connect(log) as run:
        run.pause()
        assert run.history.state == "paused"
        run.enqueue({"x": 0.25})
        run.adjust(trials=8)
        assert run.add({"x": np.float32(0.5)}, -1).value == -1
        assert run.retract(0).status == "retracted"
        with pytest.raises(evolog.ConflictingResult):
            run.tell(2, 1.0)
        run.resume()
        assert run.history.state == "running"
        (tmp_path / "go").touch()
        assert [*run.events()] == run.history.events
    assert process.wait() == 0
    assert (run.history.state, len(run.history.trials)) == ("closed", 8)
    assert run.history.trials[4].params == {"x": 0.25}
    assert evolog.verify(log).ok
    files = {x.name: x.stat().st_size for x in tmp_path.glob("run.db*")}
    if os.name == "nt":  # which can't delete a file while a reader has it open
        assert not files.get("run.db-wal")
    else:
        assert [*files] == ["run.db"]


def test_a_reader_outlasts_a_wal_that_is_being_deleted(log, monkeypatch):
    expected, denials, usual = kinds(begun(log)), [PermissionError(13, "denied")] * 3, Path.open

    def open_as_windows_does(path, *arguments, **options):
        if path.name.endswith("-wal") and denials:
            raise denials.pop()
        return usual(path, *arguments, **options)

    monkeypatch.setattr(Path, "open", open_as_windows_does)
    assert (kinds(log), denials) == (expected, [])
    denials += [PermissionError(13, "denied")] * 100
    with pytest.raises(evolog.LogError, match="denied"):
        kinds(log)


def test_a_killed_run_stays_crashed_whoever_visits_it(search, log, tmp_path):
    with search() as process:
        process.kill()
    assert evolog.replay(log).state == "crashed"
    for _ in range(3):
        with evolog.connect(log) as run:
            run.adjust(trials=6)
            assert run.history.state == "crashed"
    history = evolog.replay(log)
    assert (history.state, history.run_state.crashes(2)) == ("crashed", 1)
    assert kinds(log)[-4:] == ["opened", "adjusted", "adjusted", "adjusted"]
    (tmp_path / "go").touch()
    history = evolog.minimize(lambda params: params["x"], SPACE, trials=5, log=log, tag="a")
    assert (history.state, len(history.trials), history.run_state.crashes(2)) == ("closed", 6, 1)


@pytest.mark.posix
@pytest.mark.parametrize("how", ["alone", "fork"])
def test_a_command_outlives_a_holder_that_is_killed_over_it(search, log, how):
    process = search(log, how)
    process.send_signal(signal.SIGSTOP)
    threading.Timer(0.3, process.kill).start()
    with evolog.connect(log) as run:
        assert run.add({"x": 0.5}, 1.0).id == 3
    assert len(evolog.replay(log).trials) == 4


def test_a_command_whose_reply_was_lost_is_carried_out_once(log, monkeypatch):
    respond, replies = Session.respond, []

    async def every_other(session, request):
        replies.append(await respond(session, request))
        if len(replies) % 2:
            raise EOFError
        return replies[-1]

    monkeypatch.setattr(Session, "respond", every_other)
    with evolog.open_run(log, SPACE, strategy=Random()), evolog.connect(log) as run:
        run.tell(run.ask().id, 1.0)
        run.add({"x": 0.5}, 2.0)
        run.enqueue({})
        run.change_objective()
    assert (len(replies), len(run.history.trials), run.history.epoch) == (10, 2, 1)
    assert kinds(log).count("enqueued") == 1


def test_callers_wait_their_turn_while_holders_come_and_go(log):
    def work(_):
        with evolog.connect(log) as run:
            return [run.tell(run.ask().id, 1.0).id for _ in range(4)]

    begun(log, strategy=DE())
    with ThreadPoolExecutor(6) as pool:
        results = [pool.submit(work, n) for n in range(6)]
        while not all(result.done() for result in results):
            with evolog.open_run(log):
                time.sleep(0.02)
            time.sleep(0.1)
    assert sorted(id for result in results for id in result.result()) == [*range(24)]
    assert evolog.verify(log).ok


def test_visits_read_each_event_once_and_add_only_their_own(log, monkeypatch):
    before, proposers, folds = evolog.replay(begun(log, strategy=DE())).seq, [], []
    start, load = Proposer.__init__, reader.load
    monkeypatch.setattr(Proposer, "__init__", lambda *x: proposers.append(start(*x)))
    monkeypatch.setattr(reader, "load", lambda *x: folds.append(x[1].seq) or load(*x))
    with evolog.connect(log) as one, evolog.connect(log) as other:
        for run in [one, other] * 6:
            run.tell(run.ask().id, 1.0)
            assert run.history.state == "closed"
    assert (len(proposers), folds.count(0)) == (2, 2)
    monkeypatch.undo()
    assert kinds(log, before) == ["asked", "told"] * 12
    assert evolog.verify(log).ok


async def test_a_connection_holds_nothing_while_its_loop_is_blocked(log):
    async with evolog.connect(begun(log)) as run:
        await run.enqueue({"x": 0.5})
        assert evolog.minimize(lambda p: p["x"], SPACE, trials=1, log=log).best.value == 0.5
        assert [event async for event in run.events(2)] == run.history.events[2:]
    with pytest.raises(evolog.UsageError, match="closed"):
        await run.pause()


def test_looking_at_a_run_never_keeps_a_writer_out(log):
    done = threading.Event()

    def look():
        while not done.is_set():
            presence.is_alive(log)

    threading.Thread(target=look).start()
    try:
        for _ in range(10):
            with evolog.open_run(log, SPACE):
                pass
    finally:
        done.set()
    assert kinds(log).count("opened") == 10


class Own(Random, frozen=True):
    pass


@pytest.mark.parametrize("code", [{"allow": lambda p: p["x"] < 0.1}, {"strategy": Own()}])
def test_a_point_that_takes_the_runs_code_is_asked_only_of_its_holder(log, code):
    with evolog.open_run(log, SPACE, **{"strategy": Random(), **code}), evolog.connect(log) as run:
        first = run.ask(key="k")
    with evolog.connect(log) as run:
        with pytest.raises(evolog.UsageError, match=r"a log holds no code.*open_run"):
            run.ask()
        assert run.ask(key="k") == first
        assert run.tell(first.id, 1.0).status == "done"


def test_objects_and_arrays_cross_as_a_replay_shows_them(log):
    space = {
        "f": Choice({"low": min}),
        "v": Float(0, 1, shape=2),
        "p": evolog.Permutation(["a", (1, 2)]),
    }
    with evolog.open_run(log, space, strategy=Random()) as held, evolog.connect(log) as run:
        trial = run.ask()
        assert repr(trial.params) == repr(run.history.trials[0].params)
        run.add(trial, 1.0)
        run.add(held.history.trials[0].params | {"f": "low"}, 1.0)
        assert len({repr(x.params) for x in held.history.trials}) == 1


@pytest.mark.posix
def test_the_channel_is_found_by_a_link_a_long_path_and_after_a_rescue(tmp_path, until):
    log, link = tmp_path / ("long" * 50) / "run.db", tmp_path / "link.db"
    link.symlink_to(log)
    rescued = log.with_name("run-rescued.db")
    with evolog.open_run(log, SPACE) as held:
        with evolog.connect(link) as run:
            for ending in ("-channel", "-host"):
                log.with_name(f"run.db{ending}").unlink()
            run.pause()
            assert until(lambda: run.history.state == held.history.state == "paused")
        begun(tmp_path / "other.db").replace(log)
        until(rescued.exists)
        with evolog.connect(rescued) as run:
            run.resume()
        assert held.history.state == "running"
    assert not [*log.parent.glob("*-channel")]


@pytest.mark.posix
@pytest.mark.parametrize(("mode", "shown"), [(0o644, 0o600), (0o664, 0o640), (0o666, 0o644)])
def test_only_who_may_write_the_log_can_read_the_passwords(log, mode, shown):
    begun(log).chmod(mode)
    with evolog.open_run(log):
        assert log.with_name("run.db-channel").stat().st_mode & 0o777 == shown


def test_each_side_needs_the_others_password(log):
    with evolog.open_run(log, SPACE) as held:
        notice = msgspec.json.decode(presence.notice(log))
        with Client(notice["address"]) as line:
            line.send_bytes(notice["holders"].encode())
            with pytest.raises((EOFError, OSError)):
                line.recv_bytes()
        log.with_name("run.db-channel").write_bytes(msgspec.json.encode(notice | {"holders": "x"}))
        with pytest.raises(ConnectionError):
            channel.call(log, b'{"command": "pause"}')
        assert held.history.state == "running"


@pytest.mark.posix
def test_a_notice_from_one_who_may_not_write_the_log_is_not_believed(log, monkeypatch):
    with evolog.open_run(log, SPACE):
        log.chmod(0o644)
        text, file = presence._read(log.with_name("run.db-channel"))
        foreign = os.stat_result((*file[:4], os.geteuid() + 1, *file[5:]))
        monkeypatch.setattr(presence, "_read", lambda _: (text, foreign))
        assert presence.notice(log) is None


def test_a_run_goes_on_without_a_channel(log, monkeypatch, caplog):
    monkeypatch.setattr(channel, "_address", lambda: str(log.parent / "no" / "such"))
    monkeypatch.setattr(connection, "LOCAL_SECONDS", 0.01)
    with evolog.open_run(log, SPACE, strategy=Random()) as held, evolog.connect(log) as run:
        assert (held.ask().id, run.history.state) == (0, "running")
        with pytest.raises(evolog.LogError, match="can't be reached"):
            run.pause()
    assert "can't be steered" in caplog.text


def test_a_run_that_is_not_there_is_not_made(log):
    with pytest.raises(evolog.LogError, match="no run"), evolog.connect(log):
        pass
    with pytest.raises(evolog.UsageError, match="URL"):
        evolog.connect(log, token="secret")
    with pytest.raises(evolog.LogError, match="write http://node:80"), evolog.connect("node:80"):
        pass
    assert not [*log.parent.iterdir()]


async def test_plain_with_works_inside_a_loop_and_from_several_threads(log):
    threads, interval = set(), sys.getswitchinterval()

    def loss(params):
        threads.add(threading.current_thread())
        return params["x"]

    with evolog.open_run(log, SPACE, strategy=Random(), tag="a") as run:
        with ThreadPoolExecutor(4) as pool:
            told = pool.map(lambda _: run.tell(run.ask().id, 1.0).id, range(12))
        assert sorted(told) == [*range(12)]
        assert len(run.optimize(loss, trials=15).trials) == 15
        with pytest.raises(TypeError):
            run.tell()
        with evolog.connect(log) as other:
            other.pause()
        events = run.events()
        first = next(events)
    assert [first, *events] == run.history.events
    assert (threads, sys.getswitchinterval()) == ({threading.current_thread()}, interval)
    with pytest.raises(evolog.UsageError, match="closed"):
        run.ask()


async def test_a_stop_that_comes_while_the_search_gets_ready_is_not_lost(log):
    async with evolog.open_run(log, SPACE, strategy=Random(), tag="a") as run:
        search = asyncio.create_task(run.optimize(lambda params: time.sleep(0.01) or 1, trials=99))
        await run.stop()
        assert (await search).stop_reason == "asked"


def test_a_second_search_is_told_how_to_have_more_workers(log):
    with evolog.open_run(log, SPACE), pytest.raises(evolog.LogError, match=r"concurrency.*worker"):
        evolog.minimize(lambda params: 0, SPACE, trials=1, log=log)


def test_copies_of_the_documented_script_share_a_run(start, tmp_path):
    page = (Path(__file__).parents[1] / "docs" / "steering.md").read_text()
    source = re.search(r'title="copy_of_many.py"\n(.*?)```', page, re.DOTALL)[1]
    for copy in [start("-c", source) for _ in range(2)]:
        assert (copy.communicate()[1], copy.returncode) == ("", 0)
    assert [x.status for x in evolog.replay(tmp_path / "shared.db").trials] == ["done"] * 9
    assert evolog.verify(tmp_path / "shared.db").ok


def test_what_is_no_id_or_no_point_is_refused_as_such(log):
    with evolog.connect(begun(log)) as run:
        trial = [run.ask(), run.ask()][0]
        for wrong, words in ((trial, "trial.id"), (True, "whole number"), ("0", "whole number")):
            with pytest.raises(evolog.UnknownTrial, match=words):
                run.cancel(wrong)
        with pytest.raises(evolog.UsageError, match="dict of parameter"):
            run.enqueue(None)
