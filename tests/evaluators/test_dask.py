"""Dask, against a real scheduler and worker processes that listen on loopback only."""

import asyncio
import copy
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time

import psutil
import pytest

import evolog
from evolog import Float
from evolog.errors import EvaluatorError, ObjectiveError, UsageError
from evolog.evaluators import Command, Dask
from evolog.evaluators.dask import CENSUS_SECONDS
from evolog.strategies import DE

dask = pytest.importorskip("dask")
distributed = pytest.importorskip("distributed")

SPACE = {"x": Float(0, 1), "y": Float(0, 1)}
LOOPBACK = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]


class Cluster:
    """A scheduler, and workers with no nanny to bring them back."""

    def __init__(self, folder, until, **settings):
        folder.mkdir(exist_ok=True)
        self._folder, self._processes = folder, []
        self._env = {**os.environ, "DASK_TEMPORARY_DIRECTORY": str(folder), **settings}
        self._file = folder / "scheduler.json"
        self._until = until

    def __enter__(self):
        self.scheduler = self._start("scheduler", "--port", "0")
        return self

    def __exit__(self, *_):
        for process in self._processes:
            process.kill()
            process.wait()

    @property
    def address(self):
        self._until(lambda: self._file.exists() and self._file.read_text().endswith("}"))
        return json.loads(self._file.read_text())["address"]

    def add_worker(self, threads):
        return self._start("worker", "--no-nanny", "--nthreads", str(threads))

    def _start(self, role, *options):
        command = [sys.executable, "-m", f"distributed.cli.dask_{role}", *LOOPBACK, *options]
        with (self._folder / f"{role}-{len(self._processes)}.log").open("w") as log:
            process = subprocess.Popen(
                [*command, "--scheduler-file", self._file], env=self._env, stdout=log, stderr=log
            )
        self._processes.append(process)
        return process


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, until):
    """Three slots on two workers, for the tests that kill neither."""
    with Cluster(tmp_path_factory.mktemp("cluster"), until) as cluster:
        cluster.workers = [cluster.add_worker(threads) for threads in (1, 2)]
        with distributed.Client(cluster.address, set_as_default=False) as cluster.client:
            cluster.client.wait_for_workers(2)
            yield cluster


def children(cluster):
    return [child for worker in cluster.workers for child in psutil.Process(worker.pid).children()]


def points(history):
    return [(trial.params, trial.status, trial.value) for trial in history.trials]


async def test_auto_fills_every_slot_and_leaves_nothing_behind(cluster, roll, tmp_path, until):
    folder = roll.folder

    def objective(params):
        (folder / str(os.getpid())).touch()
        while not (tmp_path / "gate").exists():
            time.sleep(0.02)
        return params["x"]

    async with evolog.open_run(None, SPACE, strategy=DE()) as run:
        options = {"trials": 12, "concurrency": "auto", "evaluator": Dask(cluster.address)}
        search = asyncio.create_task(run.optimize(objective, **options))
        await asyncio.to_thread(roll.wait_for, 3)
        assert len(run.history.trials) == 3
        (tmp_path / "gate").touch()
        assert [trial.status for trial in (await search).trials] == ["done"] * 12
    assert children(cluster) == []
    until(
        lambda: (
            not cluster.client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks))
        )
    )


async def test_either_kind_of_client_serves_and_stays_open(cluster):
    def search(client):
        evaluator = copy.deepcopy(Dask(client))  # as cloning a search estimator does
        history = evolog.minimize(lambda p: 1, SPACE, trials=1, evaluator=evaluator)
        return history.best.value, client.status

    assert search(cluster.client) == (1, "running")
    async with distributed.Client(cluster.address, asynchronous=True, set_as_default=False) as mine:
        assert search(mine) == (1, "running")  # though this blocks the client's loop


async def test_large_data_goes_to_each_worker_once(cluster, job):
    data, table = os.urandom(12_000_000), os.urandom(1_000_000)

    def objective(params):
        return len(data) + len(params["table"])

    def received(dask_worker):
        return sum(transfer["total"] for transfer in dask_worker.transfer_incoming_log)

    before = sum(cluster.client.run(received).values())
    async with Dask(cluster.address).open("auto") as workers:
        await workers.prepare(objective)
        for _ in range(4):
            jobs = [job(objective, table=table) for _ in range(3)]
            outcomes = await asyncio.gather(*map(workers.evaluate, jobs))
            assert {outcome.result for outcome in outcomes} == {13_000_000}
    # The scheduler gives each parcel to one worker, and the other gets it from that one.
    assert 13e6 <= sum(cluster.client.run(received).values()) - before < 14e6


async def test_timeouts_and_cancellation_stop_the_work(cluster, job, roll):
    folder = roll.folder

    def objective(params):
        for pid in (os.getpid(), subprocess.Popen(["sleep", "600"]).pid):
            (folder / str(pid)).touch()
        while True:
            pass

    async with Dask(cluster.address, timeout=1).open(1) as workers:
        await workers.prepare(objective)
        assert (await workers.evaluate(job(objective))).status == "timed_out"
        assert roll.running() == []
    signed = len(roll.pids())
    async with Dask(cluster.address).open(1) as workers:
        await workers.prepare(objective)
        trial = asyncio.create_task(workers.evaluate(job(objective)))
        await asyncio.to_thread(roll.wait_for, signed + 2)
        trial.cancel()
        await asyncio.to_thread(roll.wait_until_gone)


async def test_pruning_commands_and_a_change_of_objective(cluster, job, tmp_path):
    reports = []

    def report(trial, step, value):
        reports.append((trial, step, value))
        return step == 1

    def objective(params, trial):
        for step in range(5):
            trial.report(step, step / 2)

    command = Command(["sh", "-c", "sleep $0; echo 4", "{seconds}"], timeout=2, cwd=tmp_path)
    async with Dask(cluster.address).open(2) as workers:
        await workers.prepare(objective)
        assert (await workers.evaluate(job(objective, trial=7, report=report))).status == "pruned"
        assert reports == [(7, 0, 0.0), (7, 1, 0.5)]
        await workers.prepare(command)
        jobs = [job(command, seconds=0), job(command, seconds=600)]
        quick, slow = await asyncio.gather(*map(workers.evaluate, jobs))
        assert (quick.result, slow.status) == (4, "timed_out")


async def test_a_crash_is_retried_and_fails_in_the_end(cluster, job, tmp_path):
    def objective(params):
        mark = tmp_path / "crashed"
        if params["always"] or not mark.exists():
            mark.touch()
            os.kill(os.getpid(), signal.SIGTERM)
        return 1

    async with Dask(cluster.address).open(1) as workers:
        await workers.prepare(objective)
        assert (await workers.evaluate(job(objective, always=False))).result == 1
        assert "SIGTERM" in (await workers.evaluate(job(objective, always=True))).error


def test_what_the_cluster_cannot_run_stops_the_run(cluster):
    class Unloadable:
        def __reduce__(self):
            return __import__, ("not_on_the_cluster",)

    lock, thing = threading.Lock(), Unloadable()
    for objective, reason in [(lambda p: lock, "can't send"), (lambda p: thing, "not_on_the")]:
        with pytest.raises(ObjectiveError, match=f"(?is){reason}"):
            evolog.minimize(objective, SPACE, trials=9, evaluator=Dask(cluster.address))


def test_killing_the_engine_stops_its_trials_and_the_run_resumes_exactly(
    cluster, script, roll, tmp_path, until
):
    source = """
        import os, sys, time
        from pathlib import Path
        import evolog
        from evolog.evaluators import Dask
        from evolog.strategies import DE

        here = Path.cwd()

        def objective(params, trial):
            if trial.id in (8, 9):
                (here / "roll" / str(os.getpid())).touch()
                time.sleep(600)
            return params["x"] + params["y"]

        space = {"x": evolog.Float(0, 1), "y": evolog.Float(0, 1)}
        evolog.minimize(objective, space, trials=20, log="run.db", strategy=DE(population=5),
                        seed=0, tag="v1", concurrency=3, ordered=True, evaluator=Dask(sys.argv[1]))
    """
    engine = script(source, cluster.address)
    roll.wait_for(2)
    engine.kill()
    roll.wait_until_gone()
    until(lambda: not children(cluster))

    def search(**options):
        options |= {"strategy": DE(population=5), "seed": 0, "concurrency": 3, "ordered": True}
        return evolog.minimize(lambda p: p["x"] + p["y"], SPACE, trials=20, tag="v1", **options)

    resumed = search(log=tmp_path / "run.db", evaluator=Dask(cluster.address))
    assert points(resumed) == points(search(evaluator=evolog.evaluators.Threads()))
    assert evolog.verify(tmp_path / "run.db").ok


async def test_workers_come_and_go_and_then_the_scheduler_is_killed(
    cluster, roll, tmp_path, until, caplog
):
    log, folder = tmp_path / "run.db", roll.folder

    def objective(params, trial):
        (folder / str(os.getpid())).touch()
        while not (tmp_path / ("early" if trial.id < 3 else "late")).exists():
            time.sleep(0.02)
        return params["x"]

    async def search(address):
        async with evolog.open_run(log, SPACE, strategy=DE(), seed=0) as run:
            options = {"trials": 10, "concurrency": "auto", "evaluator": Dask(address)}
            return await run.optimize(objective, **options)

    def statuses():
        return [trial.status for trial in evolog.replay(log).trials]

    with Cluster(tmp_path / "doomed", until) as doomed:
        searching = asyncio.create_task(search(doomed.address))
        await asyncio.to_thread(until, lambda: "has no workers" in caplog.text)
        first = doomed.add_worker(1)
        await asyncio.to_thread(roll.wait_for, 1)
        doomed.add_worker(2)
        await asyncio.to_thread(roll.wait_for, 3)  # the run has grown into the new slots

        first.kill()
        await asyncio.to_thread(until, lambda: len(roll.running()) == 2)
        await asyncio.sleep(3 * CENSUS_SECONDS)
        (tmp_path / "early").touch()
        await asyncio.to_thread(until, lambda: statuses()[:5] == ["done"] * 3 + ["running"] * 2)

        doomed.scheduler.kill()
        with pytest.raises(EvaluatorError, match=r"scheduler at tcp://127.0.0.1.* gone.*resume"):
            await searching
        await asyncio.to_thread(roll.wait_until_gone)
    assert statuses() == ["done"] * 3 + ["running"] * 2  # and shrunk again

    (tmp_path / "late").touch()
    await search(cluster.address)
    assert statuses() == ["done"] * 10
    assert evolog.verify(log).ok


def test_a_trial_that_kills_workers_fails_in_the_end(tmp_path, until):
    def objective(params, trial):
        if trial.id == 1:
            (dask_worker,) = [p for p in psutil.Process().parents() if p.pid in workers]
            dask_worker.kill()
            time.sleep(600)
        return params["x"]

    log = tmp_path / "run.db"
    settings = {"DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES": "0"}
    with Cluster(tmp_path / "cluster", until, **settings) as cluster:
        workers = [cluster.add_worker(1).pid for _ in range(2)]
        options = {"strategy": DE(), "evaluator": Dask(cluster.address)}
        history = evolog.minimize(objective, SPACE, trials=3, log=log, **options)
    assert [trial.status for trial in history.trials] == ["done", "failed", "done"]
    assert "workers kept dying" in history.trials[1].error
    assert evolog.verify(log).ok


def test_no_scheduler_is_named():
    with socket.socket() as closed, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(EvaluatorError, match=f"No Dask scheduler answers at {address}"):
            evolog.minimize(lambda p: 0, SPACE, trials=1, evaluator=Dask(address=address))


@pytest.mark.parametrize("arguments", [(None,), ("",), (8786,), ("tcp://127.0.0.1:1", "soon")])
def test_bad_settings_are_refused(arguments):
    with pytest.raises(UsageError, match=repr(arguments[-1])):
        Dask(*arguments)
