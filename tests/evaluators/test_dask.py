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
from evolog.evaluators.dask.client import CENSUS_SECONDS
from evolog.pruners import FreezeThaw, Halving
from evolog.strategies import DE, Random

dask = pytest.importorskip("dask")
distributed = pytest.importorskip("distributed")

SPACE = {"x": Float(0, 1), "y": Float(0, 1)}
LOOPBACK = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]


class Cluster:
    """A scheduler, and workers that stay dead unless they have a nanny."""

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
            process.kill()  # a nanny's worker follows it
            process.wait()

    @property
    def address(self):
        self._until(lambda: self._file.exists() and self._file.read_text().endswith("}"))
        return json.loads(self._file.read_text())["address"]

    def add_worker(self, threads, nanny="--no-nanny"):
        return self._start("worker", nanny, "--nthreads", str(threads))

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
    until(lambda: not cluster.client.who_has())
    until(lambda: not any(cluster.client.run(lambda dask_worker: len(dask_worker.data)).values()))


async def test_either_kind_of_client_serves_and_stays_open(cluster):
    def search(client):
        evaluator = copy.deepcopy(Dask(client))  # as cloning a search estimator does
        history = evolog.minimize(lambda p: 1, SPACE, trials=1, evaluator=evaluator)
        return history.best.value, client.status

    assert search(cluster.client) == (1, "running")
    async with distributed.Client(cluster.address, asynchronous=True, set_as_default=False) as mine:
        assert search(mine) == (1, "running")  # though this blocks the client's loop


async def test_large_data_leaves_the_engine_once_and_reaches_each_worker_once(cluster, job):
    data, table = os.urandom(12_000_000), os.urandom(1_000_000)

    def objective(params):
        time.sleep(0.05)
        return len(data) + len(params["table"])

    def uploads(dask_scheduler):
        return sum(event["action"] == "scatter" for _, event in dask_scheduler.get_events("all"))

    def passed_on(dask_worker):
        return sum(transfer["total"] for transfer in dask_worker.transfer_outgoing_log)

    def traffic():
        return cluster.client.run_on_scheduler(uploads), sum(cluster.client.run(passed_on).values())

    before = traffic()
    async with Dask(cluster.address).open("auto") as workers:
        await workers.prepare(objective)
        for _ in range(4):
            jobs = [job(objective, table=table) for _ in range(3)]
            outcomes = await asyncio.gather(*map(workers.evaluate, jobs))
            assert {outcome.result for outcome in outcomes} == {13_000_000}
    after = traffic()
    # The engine gives each of the two parcels to one worker, and the other gets it from that one.
    assert after[0] - before[0] == 2
    assert 13e6 <= after[1] - before[1] < 14e6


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


@pytest.mark.parametrize(
    ("pruner", "status"), [(Halving(), "pruned"), (FreezeThaw(steps=4), "paused")]
)
def test_pruning_works_as_it_does_in_place(cluster, pruner, status):
    def objective(params, trial):
        for step in range(trial.step + 1, 5):
            trial.report(step, params["x"] / step)
        return params["x"]

    options = {"trials": 8, "strategy": Random(), "seed": 0, "pruner": pruner}
    there = evolog.minimize(objective, SPACE, evaluator=Dask(cluster.address), **options)
    here = evolog.minimize(objective, SPACE, **options)
    assert {trial.status for trial in there.trials} == {"done", status}
    assert points(there) == points(here)
    assert [trial.reports for trial in there.trials] == [trial.reports for trial in here.trials]


async def test_a_command_takes_over_in_mid_run_and_a_late_result_keeps_its_epoch(
    cluster, roll, log, tmp_path, until
):
    folder = roll.folder

    def old(params):
        (folder / str(os.getpid())).touch()
        while not (tmp_path / "gate").exists():
            time.sleep(0.02)
        return -1

    async with evolog.open_run(log, SPACE, strategy=DE(), tag="v1") as run:
        options = {"trials": 8, "concurrency": 2, "evaluator": Dask(cluster.address)}
        search = asyncio.create_task(run.optimize(old, **options))
        await asyncio.to_thread(roll.wait_for, 2)
        await run.change_objective(Command(["echo", "{x}"]), tag="v2")
        (tmp_path / "gate").touch()
        trials = list((await search).trials)
    assert [(trial.epoch, trial.value) for trial in trials[:2]] == [(0, -1)] * 2
    assert [(t.epoch, t.value) for t in trials[2:]] == [(1, t.params["x"]) for t in trials[2:]]
    assert evolog.verify(log).ok


def test_a_toml_file_names_the_cluster(cluster, start, tmp_path):
    (tmp_path / "train.py").write_text(
        "import psutil\ndef loss(params): return psutil.Process().parent().ppid()"
    )
    (tmp_path / "search.toml").write_text(f"""
        objective = "train.py:loss"
        trials = 4
        concurrency = "auto"
        strategy = "random"
        space.x.float = [0, 1]
        evaluator = {{ name = "dask", address = "{cluster.address}", timeout = 600 }}
    """)
    engine = start("-m", "evolog", "run", "search.toml")
    _, errors = engine.communicate()
    assert engine.returncode == 0, errors
    ran_under = {trial.value for trial in evolog.replay(tmp_path / "search.db").trials}
    assert ran_under == {worker.pid for worker in cluster.workers}


async def test_a_crash_is_retried_and_fails_in_the_end(cluster, job, tmp_path):
    def objective(params):
        mark = tmp_path / "crashed"
        if params["always"] or not mark.exists():
            mark.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return 1

    async with Dask(cluster.address).open(1) as workers:
        await workers.prepare(objective)
        assert (await workers.evaluate(job(objective, always=False))).result == 1
        assert "SIGKILL" in (await workers.evaluate(job(objective, always=True))).error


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
    cluster, roll, log, tmp_path, until, caplog
):
    folder = roll.folder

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
    assert not [record for record in caplog.records if record.exc_info]

    (tmp_path / "late").touch()
    await search(cluster.address)
    assert statuses() == ["done"] * 10
    assert evolog.verify(log).ok


def test_a_trial_that_kills_workers_fails_in_the_end_and_its_neighbour_does_not(
    roll, log, tmp_path, until
):
    folder = roll.folder

    def objective(params, trial):
        dask_worker = psutil.Process().parent().parent()  # past the guardian
        if trial.id == 0:
            while not any(folder.iterdir()):
                time.sleep(0.02)
            dask_worker.kill()
            time.sleep(600)
        if not any(folder.iterdir()):
            (folder / str(os.getpid())).touch()
            time.sleep(600)
        return params["x"]

    settings = {"DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES": "0"}
    with Cluster(tmp_path / "cluster", until, **settings) as cluster:
        cluster.add_worker(2, "--nanny")
        options = {"strategy": DE(), "concurrency": 2, "evaluator": Dask(cluster.address)}
        history = evolog.minimize(objective, SPACE, trials=2, log=log, **options)
    assert [trial.status for trial in history.trials] == ["failed", "done"]
    assert "workers kept dying" in history.trials[0].error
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


def test_a_trial_has_its_folder_and_its_step(cluster, log):
    def objective(params, trial):
        (trial.folder / f"from-{trial.step}").touch()
        trial.report(trial.step + 1, 0.5)
        if not trial.step:
            raise evolog.Retry(after=0)
        return 1

    best = evolog.minimize(
        objective, SPACE, trials=1, log=log, evaluator=Dask(cluster.address)
    ).best
    assert sorted(file.name for file in best.folder.iterdir()) == ["from-0", "from-1"]
