import json
import os
import re
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import httpx
import psutil
import pytest

import evolog

EXAMPLES = Path(__file__).parents[2] / "examples"


def outcomes(log):
    return [(trial.params, trial.value) for trial in evolog.replay(log).trials]


def test_the_iris_search_is_killed_and_resumes_to_the_same_result(start, until, tmp_path):
    def search(log):
        return start(EXAMPLES / "iris_network.py", "--trials", 14, "--log", log)

    def has_results():
        with suppress(evolog.LogError):  # until there is a run
            return len(outcomes(tmp_path / "killed.db")) > 4

    killed = search("killed.db")
    until(has_results)
    killed.kill()
    resumed, whole = (search(log).communicate() for log in ("killed.db", "whole.db"))
    assert "flowers that no search saw, tuned" in whole[0], whole[1]
    assert resumed[0] == whole[0]
    assert outcomes(tmp_path / "killed.db") == outcomes(tmp_path / "whole.db")


def test_drifting_data_has_an_epoch_for_each_window(start, tmp_path):
    for windows in (2, 3):
        example = start(EXAMPLES / "drifting_data.py", "--trials", 4, "--windows", windows)
        output, errors = example.communicate()
        assert len(output.splitlines()) == 2 + windows, errors
    epochs = [trial.epoch for trial in evolog.replay(tmp_path / "drift.db").trials]
    assert epochs == [0] * 4 + [1] * 4 + [2] * 4


def test_the_web_service_survives_a_restart(start):
    def serve():
        server = start(EXAMPLES / "web_service.py", "--port", 0)
        url = next(m[0] for line in server.stderr if (m := re.search(r"http://127\S+", line)))
        return server, httpx.Client(base_url=url, trust_env=False, timeout=60)

    server, client = serve()
    with client:
        trial = client.post("/ask").json()
    server.kill()
    server.wait()

    server, client = serve()
    with client:
        assert client.post(f"/tell/{trial['id']}", json={"result": "low"}).status_code == 400
        assert client.post(f"/tell/{trial['id']}", json={"result": -1}).json()["status"] == "done"
        assert client.get("/best").json()["params"] == trial["params"]
        with client.stream("GET", "/events?after=3") as stream:
            events = map(json.loads, stream.iter_lines())
            assert any(event.get("told", {}).get("trial", 0) > 10 for event in events)
    server.terminate()
    assert "Application shutdown complete" in server.communicate()[1]


@pytest.mark.posix
def test_two_workers_of_the_web_service_share_a_run(start, until, tmp_path):
    server = start(EXAMPLES / "web_service.py", "--port", 0, "--workers", 2)
    try:
        said = ""
        while said.count("startup complete") < 2:
            said += next(server.stderr)
        url, log = re.search(r"http://127\S+", said)[0], tmp_path / "service.db"
        workers = [psutil.Process(int(pid)) for pid in re.findall(r"server process \[(\d+)", said)]

        def ask_and_tell(_):
            with httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
                id = client.post("/ask").raise_for_status().json()["id"]
                client.post(f"/tell/{id}", json={"result": 5}).raise_for_status()
                client.get("/best").raise_for_status()
                return id

        def holds(worker):
            return any(file.path.endswith(".lock") for file in worker.open_files())

        with ThreadPoolExecutor(6) as pool:
            ids = [*pool.map(ask_and_tell, range(20))]
            (holder,) = filter(holds, workers)
            holder.kill()
            until(lambda: not holder.is_running() or holder.status() == "zombie")
            ids += pool.map(ask_and_tell, range(10))
        assert [evolog.replay(log).trials[id].value for id in set(ids)] == [5] * 30
        until(lambda: evolog.replay(log).state == "running")  # in the worker that replaces it
    finally:
        os.killpg(server.pid, signal.SIGKILL)
    assert evolog.verify(log).ok
