"""The HTTP face, as a program in any language meets it."""

import math
import os
import shutil
import subprocess
import threading

import pytest

import evolog
from evolog import Choice, Int, UsageError
from evolog.pruners import Median
from evolog.service import bodies, tokens
from evolog.service.client import Client

pytest.importorskip("uvicorn")

from starlette.responses import PlainTextResponse

from evolog.service.listening import Address

NOBODY = {"Authorization": None}
HTML = {"Accept": "text/html"}


def page():
    return PlainTextResponse("the page")


def test_ask_and_tell_have_their_statuses_and_the_budget_can_be_raised(serving):
    server = serving(trials=2, space={"n": Int(1, 9), "kind": Choice([None, (1, 2)])})
    first = server.post("/ask", key="k", expires=60).json()
    assert first.keys() == {"id", "params", "seed"}
    assert first["params"]["kind"] in (None, [1, 2])
    assert server.post("/ask", key="k").json() == first
    assert server.request("POST", "/ask").json()["id"] == 1
    assert server.post("/ask").status_code == 204
    for path, body, status in [
        ("/trials/0/tell", {}, 422),
        ("/trials/0/tell", {"result": "0.5"}, 422),
        ("/trials/0/tell", {"result": {"a": 1, "b": 2}}, 422),
        ("/trials/0/tell", {"reslt": 0.5}, 422),
        ("/trials/0/report", {"step": 1}, 422),
        ("/trials/0/tell", {"result": 0.5}, 200),
        ("/trials/0/tell", {"result": 0.5}, 200),
        ("/trials/0/tell", {"result": 0.6}, 409),
        ("/trials/2/tell", {"result": 0.5}, 404),
        ("/trials/-1/report", {}, 404),
        ("/trials/1/tell", {"error": "spilled"}, 200),
        ("/ask", {}, 410),
        ("/adjust", {"trials": 3}, 200),
        ("/ask", {}, 200),
    ]:
        assert server.post(path, **body).status_code == status, (path, body)
    assert server.statuses == ["done", "failed", "running"]


def test_every_command_has_a_route_and_the_events_show_it(serving):
    server = serving(pruner=Median(trials=1))
    server.post("/enqueue", params={"x": 0.25})
    assert server.post("/ask").json()["params"] == {"x": 0.25}
    assert server.post("/trials/0/report", step=1, value=1).json() == {"stop": False}
    server.post("/trials/0/tell", result={"value": 1, "note": "é"}, duration=2)
    server.post("/ask")
    assert server.post("/trials/1/report", step=1, value=9).json() == {"stop": True}
    server.post("/ask")
    server.post("/trials/2/cancel")
    assert server.post("/trials/2/report").json() == {"stop": True}
    assert server.post("/add", params={"x": 0}, result=0).json() == {"id": 3, "status": "done"}
    server.post("/trials/3/retract", reason="bogus")
    for command, status in [("/pause", 204), ("/stop", 410), ("/resume", 200)]:
        server.post(command)
        assert server.post("/ask").status_code == status
    server.post("/change", tag="v2")
    assert server.statuses == ["done", "pruned", "abandoned", "retracted", "running"]
    assert (server.history.epoch, server.history.trials[0].duration) == (1, 2)
    events = server.request("GET", "/events?after=2").json()
    assert [(x["seq"], x["kind"]) for x in events] == [
        (x.seq, x.kind) for x in server.history.events[2:]
    ]
    assert events[-1]["body"]["tag"] == "v2"


def test_text_that_utf_8_cannot_hold_does_not_end_the_run(serving):
    server = serving()
    for path, body, status in [
        ("/ask", '{"key": "?"}', 200),
        ("/trials/0/tell", '{"result": {"value": 1, "?": "?"}}', 200),
        ("/change", '{"tag": "?", "goal": {"?": "minimize"}, "constraints": {"?": [0, 1]}}', 200),
    ]:
        content = body.replace("?", r"\ud800")
        assert server.request("POST", path, content=content).status_code == status


@pytest.mark.parametrize("is_chunked", [False, True])
def test_a_request_that_is_too_large_is_refused(serving, is_chunked):
    server, chunks = serving(), [b" " * bodies.MAX_BYTES, b"{}"]
    for path in ("/ask", "/command"):
        content = iter(chunks) if is_chunked else b"".join(chunks)
        assert server.request("POST", path, content=content).status_code == 413
    assert server.statuses == []


def test_nothing_is_served_without_the_token_or_under_another_name(serving):
    server = serving(page)
    for wrong in (None, "Bearer ", "Bearer a-secre", "Basic a-secret", "Bearer é".encode()):
        for line in ("POST /ask", "POST /command", "GET /events", "GET /openapi.json", "GET /"):
            headers = {"Authorization": wrong and wrong.strip()}
            assert server.request(*line.split(), headers=headers).status_code == 401
    assert server.request("POST", "/ask", headers={"Host": "other.example"}).status_code == 400
    assert server.statuses == []


def test_the_printed_address_gives_a_cookie_that_only_reads_and_only_for_its_own_site(serving):
    server = serving(page)
    opened = server.request("GET", f"/?token={server.token}", headers=NOBODY)
    assert opened.text == "the page"
    assert server.token not in opened.headers["set-cookie"]
    assert "HttpOnly" in opened.headers["set-cookie"]
    browser = NOBODY | {"Cookie": opened.headers["set-cookie"].partition(";")[0]}
    for method, path, more, status in [
        ("GET", "/events", {"Sec-Fetch-Site": "same-origin"}, 200),
        ("GET", "/", {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}, 200),
        ("GET", "/events", {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "script"}, 401),
        ("POST", "/stop", {}, 401),
        ("POST", f"/stop?token={server.token}", {}, 401),
        ("GET", f"/?token={server.token}", HTML, 303),
        ("GET", "/?token=wrong", {"Cookie": None}, 401),
    ]:
        assert server.request(method, path, headers=browser | more).status_code == status, more


def test_the_pages_key_steers_only_with_the_cookie_and_only_through_its_own_route(serving):
    server = serving(page)
    opened = server.request("GET", f"/?token={server.token}", headers=NOBODY | HTML)
    key = {"Evolog-Key": opened.headers["location"].removeprefix("./?key=")}
    cookie = {"Cookie": opened.headers["set-cookie"].partition(";")[0]}
    assert key["Evolog-Key"] not in server.token + cookie["Cookie"]
    for path, headers, status in [
        ("/steer", key | cookie, 200),
        ("/steer", key | {"Cookie": "none"}, 401),
        ("/steer", cookie, 401),
        ("/steer", key | cookie | {"Sec-Fetch-Site": "same-site"}, 401),
        ("/command", key | cookie, 401),
    ]:
        assert server.request("POST", path, headers=NOBODY | headers).status_code == status, headers


def test_a_client_that_outlives_its_run_gives_nothing_to_the_next(serving, tmp_path):
    server = serving()
    client = Client(server.url, server.token)
    client.call("/ask", bodies.Ask(), bodies.Asked)
    server.stop()
    server.log = server.options["log"] = tmp_path / "other.db"
    server.start()
    server.post("/ask")
    with pytest.raises(UsageError, match="Another run"):
        client.call("/trials/0/tell", bodies.Tell(result=1.0), bodies.Standing)
    client.close()
    assert server.statuses == ["running"]


def test_a_random_token_is_kept_for_a_restart_unless_others_could_read_it(log):
    token = tokens.kept(log)
    assert tokens.kept(log) == token != tokens.kept(log.with_name("other.db"))
    if hasattr(os, "getuid"):
        tokens.file_of(log).chmod(0o644)
        assert tokens.kept(log) != token


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_tls(serving, tmp_path, monkeypatch):
    making = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=here "
        "-addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem"
    )
    subprocess.run(making.split(), cwd=tmp_path, check=True, capture_output=True)
    with pytest.raises(UsageError, match="or its key can't be used"):
        serving(address=Address(certificate=tmp_path / "cert.pem"))
    server = serving(address=Address(certificate=tmp_path / "cert.pem", key=tmp_path / "key.pem"))
    with pytest.raises(UsageError, match="SSL_CERT_FILE"):
        Client(server.url, server.token).events(0)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert.pem"))
    client = Client(server.url, server.token)
    assert client.events(0) == server.history.events
    client.close()


@pytest.mark.parametrize(
    ("url", "token", "words"),
    [
        ("{url}", "wrong", "refuses the token"),
        ("{url}", None, "needs its token"),
        ("{url}", "two words", "no spaces"),
        ("https://127.0.0.1:{port}", "a-secret", "doesn't speak TLS"),
        ("127.0.0.1:{port}", "a-secret", "not a server's URL"),
        ("http://127.0.0.1:port", "a-secret", "not a server's URL"),
    ],
)
def test_a_client_says_what_is_wrong(serving, url, token, words, monkeypatch):
    monkeypatch.delenv(tokens.VARIABLE, raising=False)
    served = serving().url
    with pytest.raises(UsageError, match=words):
        Client(url.format(url=served, port=served.rpartition(":")[2]), token).events(0)


def test_schemathesis_finds_no_fault(serving, start):
    pytest.importorskip("schemathesis")
    server = serving()
    for _ in range(3):
        server.post("/ask")
    checks = "not_a_server_error,status_code_conformance,response_schema_conformance"
    process = start(
        *("-c", "from schemathesis.cli import schemathesis; schemathesis()", "run"),
        *(f"{server.url}/openapi.json", "-H", f"Authorization: Bearer {server.token}"),
        *("--checks", checks, "--phases", "fuzzing", "--max-examples", 6, "--seed", 0),
    )
    output, errors = process.communicate()
    assert process.returncode == 0, output + errors
    assert len(server.history.events) > 15
    assert evolog.verify(server.log)


def test_an_array_under_a_constraint_can_be_told(serving):
    server = serving(trials=2, goal={"loss": "minimize"}, constraints={"over": (None, 0)})
    for loss, over in [(1, [-1, 0.5]), (2, [-1, 0])]:
        path = f"/trials/{server.post('/ask').json()['id']}/tell"
        assert server.post(path, result={"loss": loss, "over": over}).status_code == 200
    assert server.history.best.metrics == {"loss": 2, "over": [-1, 0]}


def test_a_connection_rides_out_a_restart_and_a_lost_reply(serving, monkeypatch):
    server, send = serving(), Client.send

    def lossy(client, request):
        send(client, request)
        monkeypatch.undo()
        server.stop()
        threading.Timer(0.2, server.start).start()
        raise ConnectionError

    with evolog.connect(server.url, token=server.token) as run:
        monkeypatch.setattr(Client, "send", lossy)
        run.add({"x": 0.5}, math.inf)
        assert [trial.value for trial in run.history.trials] == [math.inf]
        with pytest.raises(evolog.errors.UnknownTrial):
            run.tell(1, 0.0)


@pytest.mark.parametrize("ordered", [False, 3])
def test_a_search_of_ones_own_takes_over_the_trials_that_were_leased_out(serving, ordered):
    server, calls = serving(trials=9, tag="v1", ordered=ordered), []
    for _ in range(3):
        server.post("/ask", expires=600)
    server.post("/trials/1/tell", result=0.5)
    server.stop()

    def loss(params):  # which begins in an outage
        calls.append(params)
        if len(calls) < 6:
            raise ConnectionError("503")
        return params["x"]

    history = evolog.minimize(loss, **server.options)
    assert [trial.status for trial in history.trials] == ["done"] * 9
    assert evolog.verify(server.log).ok


def test_a_served_run_learns_from_earlier_runs(serving):
    space, strategy = {"x": evolog.Float(-1, 1)}, evolog.strategies.DE()
    past = evolog.minimize(lambda p: abs(p["x"] - 0.9), space, trials=30, strategy=strategy, seed=0)
    server = serving(strategy=strategy, learn_from=[past])
    assert server.post("/ask").json()["params"]["x"] == pytest.approx(0.9, abs=0.1)
