import httpx
import pytest

import evolog
from evolog.dashboard import server
from evolog.engine.storage import writer
from evolog.strategies import DE
from tests.plots import runs
from tests.plots.runs import run


@pytest.fixture
def client(log):
    """Makes a client of the application, with no socket between them."""

    def connect(name=None, **options):
        if name:
            writer.create(log, run(name).events)
        transport = httpx.ASGITransport(server.application(log, **options))
        return httpx.AsyncClient(transport=transport, base_url="http://localhost:8470")

    return connect


async def column(client, title, **query):
    table = (await client.get("/trials", params=query)).json()
    index = [column["title"] for column in table["columns"]].index(title)
    return [row["cells"][index] for row in table["rows"]]


async def test_only_known_hosts_are_answered(client):
    served = client("plain", host="Lab.example")
    for path in ("/", "/poll", "/overview", "/chart", "/trials"):
        for host in ("127.0.0.1:8470", "[::1]:8470", "localhost", "lab.example:1"):
            assert (await served.get(path, headers={"Host": host})).status_code == 200
        for host in ("evil.example", "localhost.evil.example", "127.0.0.1.evil.example:8470", ""):
            assert (await served.get(path, headers={"Host": host})).status_code == 400


async def test_nothing_can_be_written(client, log):
    served = client("plain")
    before = log.read_bytes()
    assert (await served.get("/poll")).json()["last"] == run("plain").seq
    assert (await served.post("/poll")).status_code == 405
    assert (log.read_bytes(), list(log.parent.iterdir())) == (before, [log])


async def test_bad_requests_are_explained_in_plain_text(client):
    served = client("plain")
    for address in ("/chart?name=<b>", "/overview?seq=soon", "/trials?status=lost"):
        response = await served.get(address)
        assert (response.status_code, response.headers["content-type"][:10]) == (400, "text/plain")
    for seq, expected in ((-5, 1), (10**9, run("plain").seq)):
        assert (await served.get("/overview", params={"seq": seq})).json()["seq"] == expected


@pytest.mark.parametrize("name", runs.NAMES)
async def test_the_table_sorts_by_any_column_at_any_moment(client, name):
    served = client(name)
    for seq in (1, run(name).seq // 2 + 1, run(name).seq):
        for each in (await served.get("/trials", params={"seq": seq})).json()["columns"]:
            table = (await served.get("/trials", params={"seq": seq, "sort": each["key"]})).json()
            assert table["total"] == len(run(name).at(seq).trials)


async def test_trials_without_a_value_come_last_in_either_order(client):
    served, history = client("mixed"), run("mixed")
    values = [f"{x:.6g}" for x in sorted(t.value for t in history.trials if not t.error)]
    assert await column(served, "value", sort="value", descending=False) == values[:25]
    assert await column(served, "value", sort="value") == values[::-1][:25]
    for descending in (True, False):
        assert (await column(served, "value", sort="value", descending=descending, page=9))[
            -1
        ] == ""
    assert set(await column(served, "error", status="failed")) == {"ValueError: the loss diverged"}


async def test_the_strategy_is_traced_a_little_at_each_poll_and_never_for_a_chart(
    client, monkeypatch
):
    async def has_band():
        return bool((await served.get("/chart")).json()["layer"][0]["data"]["values"])

    served = client("plain")
    monkeypatch.setattr(server, "TRACE_SECONDS", 0)
    assert not (await served.get("/poll")).json()["traced"]
    assert not await has_band()
    monkeypatch.setattr(server, "TRACE_SECONDS", 1000)
    assert (await served.get("/poll")).json()["traced"]
    assert await has_band()


async def test_following_a_run_gives_the_chart_of_reading_it_afresh(client, log, monkeypatch):
    monkeypatch.setattr(server, "TRACE_SECONDS", 1000)
    async with evolog.open_run(log, runs.PLANE, strategy=DE(population=5), seed=0) as live:
        following = client()
        for _ in range(20):
            trial = await live.ask()
            await following.get("/poll")
            await live.tell(trial.id, runs.sphere(trial.params))
            await following.get("/chart")
    charts = []
    for served in (following, client()):
        await served.get("/poll")
        charts.append((await served.get("/chart")).json())
    assert charts[0] == charts[1]
    assert charts[0]["title"]["subtitle"] == f"Best: {evolog.replay(log).best.value:.6g}."
