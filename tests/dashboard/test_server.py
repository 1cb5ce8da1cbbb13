import json
import os
import shutil
import threading

import httpx
import pytest
from msgspec.structs import replace

import evolog
from evolog import Choice, Float, Permutation, Shares
from evolog.api.past import Follower
from evolog.dashboard import server, shelf, views, watching
from evolog.engine.state.events import Asked
from evolog.engine.storage import writer
from evolog.strategies import DE, Random
from tests.plots import runs
from tests.plots.runs import run

BEARER = {"Authorization": "Bearer a-secret"}


@pytest.fixture
def client(log, monkeypatch):
    """Makes a client of the application, with no socket between them."""
    monkeypatch.setattr(watching, "WAIT_SECONDS", None)

    def connect(name=None, at=log, **options):
        if name:
            writer.create(log, run(name).events)
        app = server.guarded(server.unguarded(at, **options), "a-secret", ["localhost"])
        transport = httpx.ASGITransport(app)
        return httpx.AsyncClient(transport=transport, base_url="http://localhost", headers=BEARER)

    return connect


async def got(client, path, **query):
    response = await client.get(f"/{path}", params=query)
    assert response.status_code == 200, response.text
    return response.json()


async def steer(client, command, **fields):
    order = {"command": command, "reading": (await got(client, "poll"))["reading"], **fields}
    return await client.post("/steer", json=order)


async def test_every_route_takes_the_token_and_a_known_host(client):
    served = client("plain")
    for path in ("/", "/steer", *(f"/{view.__name__}" for view in views.VIEWS)):
        request = served.post if path == "/steer" else served.get
        assert (await request(path, headers={"Authorization": "Bearer other"})).status_code == 401
        for host in ("evil.example", "localhost.evil.example", ""):
            assert (await request(path, headers={"Host": host})).text == "Invalid host header"


async def test_reading_writes_nothing_and_nor_does_a_read_only_dashboard(client, log):
    served = client("plain", read_only=True)
    before = log.read_bytes()
    for view in {*views.VIEWS} - {views.file}:
        await got(served, view.__name__)
    assert (await steer(served, "pause")).status_code == 403
    assert (log.read_bytes(), list(log.parent.iterdir())) == (before, [log])


async def test_bad_requests_are_explained_in_plain_text_and_change_nothing(client, log):
    served = client("plain")
    paths = ("/chart?name=<b>", "/overview?seq=soon", "/trials?where=[[1]]", "/trials?where={")
    responses = [await served.get(path) for path in (*paths, "/file?id=999")]
    responses += [await steer(served, name) for name in ("tell", "change", "adjust", "cancel")]
    responses += [await steer(served, "retract", id=999), await steer(served, "adjust", trials=-1)]
    responses += [await steer(served, "enqueue", params={"x": x}) for x in ("a", "9", "(" * 999)]
    responses += [await steer(served, "pause", reading="of a log that has been replaced")]
    for response in responses:
        assert (response.status_code, response.headers["content-type"][:10]) == (400, "text/plain")
    history = evolog.replay(log)
    assert {event.kind for event in history.events[run("plain").seq :]} <= {"opened"}
    for seq, expected in ((-5, 1), (10**9, history.seq)):
        assert (await got(served, "overview", seq=seq))["seq"] == expected


async def test_a_point_like_any_trials_can_be_enqueued_from_its_fields(client, log):
    space = {"w": Float(0, 1, shape=(2, 2)), "route": Permutation(["a", 1, None]), "mix": Shares(2)}
    space["kind"] = Choice({"one": 1, "text": "1", "pair": (1, 2), "object": print, "no": None})
    async with evolog.open_run(log, space, strategy=Random(), seed=0) as live:
        for kind in space["kind"].values:
            await live.enqueue({"kind": kind})
            id, served = (await live.ask()).id, client()
            fields = (await got(served, "settings", id=id))["fields"]
            await steer(served, "enqueue", params={x["name"]: x["text"] for x in fields})
            again = await live.ask()
            assert live.history.point(again.id) == live.history.point(id)


def writes(params, trial):
    (trial.folder / "logs").mkdir()
    (trial.folder / "logs" / "é.svg").write_text(runs.SCRIPT)
    (trial.folder / "model.bin").write_bytes(b"\0\1")
    (trial.folder / "stdout.txt").write_text("early\n" * 10_000 + "late\x1b[2J")
    return 0


@pytest.mark.posix
async def test_files_come_only_from_the_trials_own_folder(client, log):
    history = evolog.minimize(writes, runs.PLANE, trials=2, log=log, progress=False)
    own, other = (trial.folder for trial in history.trials)
    (log.parent / "secret.txt").write_text("secret")
    (own / "stderr.txt").symlink_to(log.parent / "secret.txt")
    (own / "out").symlink_to(log.parent)
    os.mkfifo(own / "pipe")
    served = client()
    trial = await got(served, "trial", id=0)
    assert [name for name, _ in trial["files"]] == ["stdout.txt", "model.bin", "logs/é.svg"]
    ((_, output),) = trial["outputs"]
    assert (output[:5], output[-11:]) == ("[...]", "late\\x1b[2J")
    for name, kind in (("logs/é.svg", "text/plain"), ("model.bin", "application/octet-stream")):
        file = await served.get("/file", params={"id": 0, "name": name})
        assert file.content == (own / name).read_bytes()
        assert file.headers["content-type"].startswith(kind)
    for name in ("stderr.txt", "out/secret.txt", "pipe", "../1/model.bin", str(log), "", "\0"):
        assert (await served.get("/file", params={"id": 0, "name": name})).status_code == 400

    shutil.rmtree(other)
    other.symlink_to(log.parent)
    assert (await got(served, "trial", id=1))["files"] == []
    for folder in ("..", "../..", str(log.parent)):
        log.unlink()
        named = (replace(x, folder=folder) if type(x) is Asked else x for x in history.events)
        writer.create(log, named)
        assert (await got(client(), "trial", id=0))["files"] == []


async def test_the_beginning_of_a_long_run_shows_while_the_rest_is_read(client, monkeypatch):
    def slowly(self, upto=None):
        if upto is None:
            poll(self, 40)
            half_read.set()
            may_go_on.wait()
        return poll(self, upto or 10**9)

    poll, half_read, may_go_on = Follower.poll, threading.Event(), threading.Event()
    monkeypatch.setattr(Follower, "poll", slowly)
    monkeypatch.setattr(watching, "WAIT_SECONDS", 0)
    served = client("plain")
    half_read.wait()
    polled = await got(served, "poll")
    assert (polled["condition"], polled["last"], polled["commands"]) == ("reading", 39, [])
    best = run("plain").at(39).best.value
    assert f"{best:.6g}" in (await got(served, "chart"))["title"]["subtitle"]
    may_go_on.set()
    monkeypatch.setattr(watching, "WAIT_SECONDS", None)
    assert (await got(served, "poll"))["last"] == run("plain").seq


async def test_the_strategy_is_traced_a_little_at_a_time_and_never_for_a_chart(client, monkeypatch):
    async def has_band():
        return '"worst":' in json.dumps([x["data"] for x in (await got(served, "chart"))["layer"]])

    served = client("plain")
    monkeypatch.setattr(views, "TRACE_SECONDS", 0)
    assert (await got(served, "trace"), await has_band()) == (False, False)
    monkeypatch.setattr(views, "TRACE_SECONDS", 1000)
    assert await got(served, "trace")
    assert await has_band()


async def test_following_a_run_gives_the_chart_of_reading_it_afresh(client, log, monkeypatch):
    monkeypatch.setattr(views, "TRACE_SECONDS", 1000)

    async def chart(served):
        return [await got(served, path) for path in ("poll", "trace", "chart")][-1]

    async with evolog.open_run(log, runs.PLANE, strategy=DE(population=5), seed=0) as live:
        following = client()
        for _ in range(20):
            trial = await live.ask()
            await chart(following)
            await live.tell(trial.id, runs.sphere(trial.params))
    assert await chart(following) == await chart(client())
    assert f"{evolog.replay(log).best.value:.6g}." in (await chart(following))["title"]["subtitle"]


async def test_a_folder_serves_its_own_runs_and_keeps_up_with_them(client, tmp_path, monkeypatch):
    async def listed():
        return {x["name"]: x.get("numbers", {}).get("Trials") for x in await got(served, "runs")}

    monkeypatch.setattr(shelf, "KEPT", 1)
    monkeypatch.setattr(shelf, "LISTING_SECONDS", 1000)
    folder = tmp_path / "runs"
    for name in ("runs/a.db", "runs/b/c.run", "runs/.hidden/d.db", "runs/cut.db", "outside.db"):
        writer.create(tmp_path / name, run("own").events)
    os.truncate(folder / "cut.db", 200)
    writer.create(folder / "data" / "e.db", run("empty").events)
    monkeypatch.setattr(shelf, "CROWD", 3)
    for n in range(3):
        shutil.copy(folder / "a.db", folder / "data" / f"{n}.bin")
    served = client(at=folder)
    assert await listed() == {"a.db": 30, "cut.db": None, "b/c.run": 30, "data/e.db": 0}
    async with evolog.connect(folder / "a.db") as connected:
        await connected.add({"x": 0, "y": 0}, 0.0)
    (folder / "cut.db").unlink()
    assert await listed() == {"a.db": 31, "b/c.run": 30, "data/e.db": 0}
    table = (await got(served, "comparison", of=["a.db", "b/c.run"]))["table"]
    assert table[1] == ["score", "0", f"{run('own').best.value:.6g}"]
    for name in ("../outside.db", str(tmp_path / "outside.db"), ""):
        assert (await served.get("/poll", params={"run": name})).status_code == 400
