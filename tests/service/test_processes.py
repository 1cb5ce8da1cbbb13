"""`evolog serve` and its workers as the processes that users start."""

import json
import os
import re
import shutil
import signal
import subprocess
from importlib.util import find_spec
from pathlib import Path

import pytest

import evolog

httpx = pytest.importorskip("httpx")
pytest.importorskip("uvicorn")
pytestmark = pytest.mark.posix

ROOT = Path(__file__).parents[2]
SEARCH = """
objective = "train.py:loss"
trials = 3
strategy = "random"
[space]
route = { permutation = 3 }
w = { float = [0, 1], shape = 2 }
"""
BUSY = """
import os

def loss(params, trial):
    assert "EVOLOG_TOKEN" not in os.environ
    if trial.id == 1 and not trial.step:
        trial.report(1, 0.0)
        sum(range(10**12))  # which never lets go of the GIL
    return params["w"] @ params["w"] + params["route"].index(2)
"""
KILLER = """
import os

async def loss(params, trial):
    return os.kill(os.getpid(), 9) if trial.id == 1 else 0
"""


@pytest.fixture
def worker(start):
    def start_worker(url, token, *more):
        env = os.environ | {"EVOLOG_TOKEN": token}
        return start("-m", "evolog", "worker", "search.toml", "--url", url, *more, env=env)

    return start_worker


def test_a_served_search_from_the_command_line(start, worker, tmp_path, until):
    (tmp_path / "search.toml").write_text(SEARCH)
    server = start("-m", "evolog", "serve", "search.toml", "--port", 0)  # with no train.py yet
    page = re.search(r"http\S+token=\w+", server.stdout.readline() + server.stdout.readline())[0]
    url, token = page.split("/?token=")
    (tmp_path / "train.py").write_text(BUSY)
    with evolog.connect(url, token=token) as run:
        first = worker(url, token, "--lease", 1000)
        until(lambda: [trial for trial in run.history.trials if trial.reports])
        first.send_signal(signal.SIGINT)
        first.terminate()
        assert first.wait() == 130
        assert run.history.events[-1].kind == "leased"
        assert "2 done" in worker(url, token).communicate()[0]
        for trial in run.history.trials:
            w, route = trial.params["w"], trial.params["route"]
            assert trial.value == w @ w + route.index(2)
    assert start("-m", "evolog", "adjust", "search.db", "--trials", 4).wait() == 0
    with httpx.Client(base_url=url, trust_env=False, timeout=None) as http:
        asked = http.post("/ask", headers={"Authorization": f"Bearer {token}"}).json()
        assert (sorted(asked["params"]["route"]), len(asked["params"]["w"])) == ([0, 1, 2], 2)
        if find_spec("vl_convert"):
            assert "search.db" in http.get(page).text
            assert http.get("/trials").json()["total"] == 4
    server.send_signal(signal.SIGINT)
    assert (server.wait(), token in server.stderr.read()) == (0, False)
    assert token.encode() not in (tmp_path / "search.db").read_bytes()
    assert evolog.verify(tmp_path / "search.db")


def test_a_trial_that_kills_its_workers_fails_and_the_search_goes_on(serving, worker, tmp_path):
    (tmp_path / "search.toml").write_text(SEARCH)
    (tmp_path / "train.py").write_text(KILLER)
    space = {"route": evolog.Permutation(3), "w": evolog.Float(0, 1, shape=2)}
    server, ends = serving(space=space, trials=2), []
    while 0 not in ends:
        ends.append(worker(server.url, server.token, "--lease", 0.5).wait())
    assert (ends, server.statuses) == ([-9, -9, 0], ["done", "failed"])


@pytest.mark.skipif(not (shutil.which("curl") and shutil.which("jq")), reason="needs curl and jq")
def test_the_shell_worker_in_the_docs(serving, tmp_path):
    page = (ROOT / "docs" / "service.md").read_text()
    script = re.search(r'title="worker.sh"\n(.*?)```', page, re.DOTALL)[1]
    (tmp_path / "simulate").write_text('#!/bin/sh\ncase $1 in -*) exit 1;; esac; echo "$1"')
    (tmp_path / "simulate").chmod(0o755)
    server = serving(trials=6)
    env = os.environ | {"URL": server.url, "EVOLOG_TOKEN": server.token, "no_proxy": "*"}
    subprocess.run(["sh", "-c", script], cwd=tmp_path, env=env, check=True)
    points = [trial.params["x"] for trial in server.history.trials]
    assert [trial.value for trial in server.history.trials] == [
        x if x > 0 else None for x in points
    ]
    assert (len(script.splitlines()), {*server.statuses}) == (10, {"done", "failed"})


def test_kills_of_the_server_and_the_workers_lose_nothing(start, log):
    code = (
        "import json, pathlib, sys; from benchmarks import service; "
        "print(json.dumps(service.soak(pathlib.Path(sys.argv[1]), kills=8)))"
    )
    output, errors = start("-c", code, log, cwd=ROOT).communicate()
    assert output, errors
    found = json.loads(output)
    assert min(found["Kills of the server"], found["Kills of workers"]) > 0
    faults = "Without exactly one result", "Acknowledged and lost", "Ended by themselves"
    assert [found[name] for name in faults] == [0, 0, 0], errors
    assert found["The log verifies"]
