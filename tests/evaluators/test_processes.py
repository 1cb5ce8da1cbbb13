"""Processes, driven directly. Objectives are nested, so that workers needn't import pytest."""

import asyncio
import ctypes
import logging
import math
import os
import signal
import subprocess
import sys
import threading
import time

import psutil
import pytest

import evolog
from evolog.errors import UsageError
from evolog.evaluators import Processes
from evolog.evaluators.local import slots_for

pytestmark = pytest.mark.usefixtures("no_child_left")


@pytest.mark.posix
async def test_a_timeout_kills_the_whole_tree_and_no_other_trial(job, roll):
    folder = roll.folder

    def objective(params):
        if params["hang"]:
            child = subprocess.Popen(["sleep", "600"])
            in_own_session = subprocess.Popen(["sleep", "600"], start_new_session=True)
            for pid in (os.getpid(), child.pid, in_own_session.pid):
                (folder / str(pid)).touch()
            while True:
                pass
        return os.getpid()

    async with Processes(timeout=2).open(2) as workers:
        await workers.prepare(objective)
        hung = asyncio.create_task(workers.evaluate(job(objective, hang=True)))
        await asyncio.to_thread(roll.wait_for, 3)
        others = []
        while not hung.done():
            others.append(await workers.evaluate(job(objective, hang=False)))
            await asyncio.sleep(0.1)
        assert roll.running() == []
        assert hung.result().status == "timed_out"
        assert hung.result().duration >= 2
        assert "2 s" in hung.result().error
        assert {outcome.status for outcome in others} == {"done"}
        assert len({outcome.result for outcome in others}) == 1
        after = await asyncio.gather(*(workers.evaluate(job(objective, hang=False)) for _ in "ab"))
        assert [outcome.status for outcome in after] == ["done", "done"]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can adopt orphans")
async def test_a_daemon_does_not_outlive_a_worker_that_crashes(evaluate, roll):
    folder = roll.folder

    def objective(params):
        subprocess.run(["sh", "-c", "sleep 600 & touch $!"], cwd=folder, start_new_session=True)
        os._exit(1)

    await evaluate(Processes(), objective)
    assert len(roll.pids()) == 1
    assert roll.running() == []


async def test_the_clock_starts_after_loading_and_warm_up(evaluate):
    class SlowToStart(evolog.Objective):
        warm_ups = 0

        def __getstate__(self):
            return "state"

        def __setstate__(self, state):
            time.sleep(1.1)

        def warm_up(self):
            time.sleep(1.1)
            self.warm_ups += 1

        def __call__(self, params):
            return self.warm_ups

    outcomes = await evaluate(Processes(timeout=1), SlowToStart(), {}, {})
    assert [outcome.result for outcome in outcomes] == [1, 1]


async def test_a_loop_that_is_held_up_does_not_time_a_finished_trial_out(job, roll):
    folder = roll.folder

    def objective(params):
        time.sleep(0.1)
        (folder / str(os.getpid())).touch()
        return 1

    def hold_up():
        roll.wait_for(1)
        time.sleep(1)

    async with Processes(timeout=0.5).open(1) as workers:
        await workers.prepare(objective)
        asyncio.get_running_loop().call_later(0.05, hold_up)
        assert (await workers.evaluate(job(objective))).status == "done"


@pytest.mark.parametrize(
    ("crash", "named"),
    [
        pytest.param(lambda: ctypes.string_at(0), "SIGSEGV", marks=pytest.mark.posix),
        (lambda: os._exit(3), "exited with status 3"),
        (lambda: os._exit(0), "exited with status 0"),
        pytest.param(
            lambda: os.kill(os.getpid(), signal.SIGKILL),
            "SIGKILL, which often means that memory",
            marks=pytest.mark.posix,
        ),
        pytest.param(
            lambda: (os.kill(os.getppid(), signal.SIGKILL), time.sleep(600)),
            "SIGKILL",
            marks=pytest.mark.posix,
        ),
    ],
    ids=["segfault", "exit", "clean exit", "out of memory", "guardian killed"],
)
async def test_a_crash_fails_its_trial_by_name_and_the_worker_is_replaced(evaluate, crash, named):
    def objective(params):
        return crash() if params["crash"] else 1.0

    crashed, after = await evaluate(Processes(), objective, {"crash": True}, {"crash": False})
    assert crashed.status == "failed"
    assert named in crashed.error
    assert after.result == 1.0


@pytest.mark.posix
async def test_a_worker_killed_between_trials_costs_no_trial(job, until):
    def objective(params):
        return {"worker": os.getpid(), "guardian": os.getppid()}

    async with Processes().open(1) as workers:
        await workers.prepare(objective)
        first = (await workers.evaluate(job(objective))).result
        os.kill(int(first["worker"]), signal.SIGKILL)
        until(lambda: not psutil.pid_exists(int(first["guardian"])))
        second = await workers.evaluate(job(objective))
    assert second.status == "done"


async def test_any_exception_fails_the_trial_and_spares_the_worker(evaluate):
    class Unpicklable(Exception):
        def __init__(self):
            super().__init__("holds a lock")
            self.lock = threading.Lock()

    def objective(params):
        if params["error"]:
            raise params["error"]()
        return os.getpid()

    errors = [None, Unpicklable, SystemExit, KeyboardInterrupt, None]
    first, *failed, last = await evaluate(Processes(), objective, *({"error": e} for e in errors))
    for outcome, error in zip(failed, errors[1:], strict=False):
        assert outcome.status == "failed"
        assert error.__name__ in outcome.error
        assert 'raise params["error"]()' in outcome.error
    assert first.result == last.result


@pytest.mark.posix
async def test_a_fork_that_returns_does_not_answer_for_the_worker(evaluate):
    def objective(params):
        if child := os.fork():
            os.waitpid(child, 0)
            return params["x"]
        sys.exit()

    outcomes = await evaluate(Processes(), objective, {"x": 1}, {"x": 2})
    assert [outcome.result for outcome in outcomes] == [1, 2]


@pytest.mark.parametrize(
    ("retries", "status", "attempts"), [(0, "failed", 1), (1, "failed", 2), (5, "done", 3)]
)
async def test_crashes_and_exceptions_are_retried_on_request(
    evaluate, tmp_path, retries, status, attempts
):
    seeds = tmp_path / "seeds"

    def objective(params, trial):
        with seeds.open("a") as file:
            print(trial.seed, file=file)
        attempt = len(seeds.read_text().split())
        return os._exit(1) if attempt == 1 else 1 / (attempt - 2)

    (outcome,) = await evaluate(Processes(retries=retries), objective)
    assert outcome.status == status
    assert seeds.read_text().split() == ["1000"] * attempts


async def test_workers_are_recycled_by_count(evaluate):
    outcomes = await evaluate(Processes(recycle_after=2), lambda _: os.getpid(), *[{}] * 5)
    pids = [outcome.result for outcome in outcomes]
    assert [pids.index(pid) for pid in pids] == [0, 0, 2, 2, 4]


async def test_a_leak_of_50_mb_a_trial_stays_bounded_by_default(evaluate):
    leaked = []

    def objective(params):
        leaked.append(os.urandom(1000) * 50_000)
        return psutil.Process().memory_info().rss / 1e6

    megabytes = [outcome.result for outcome in await evaluate(Processes(), objective, *[{}] * 16)]
    assert 300 < max(megabytes) < 450


async def test_large_data_and_a_first_trial_that_caches_are_not_taken_for_leaks(evaluate):
    cache = {}

    def objective(params):
        cache.setdefault("data", b"x" * 20_000_000)
        return os.getpid()

    points = [{}, {}, {"choice": b"x" * 100_000_000}, {}, {}]
    outcomes = await evaluate(Processes(max_growth_mb=30), objective, *points)
    assert len({outcome.result for outcome in outcomes}) == 1


async def test_thread_pools_are_limited_to_a_share_of_the_cores(evaluate, monkeypatch):
    def objective(params):
        import numpy  # noqa: F401
        from threadpoolctl import threadpool_info

        return {"blas": threadpool_info()[0]["num_threads"], "mkl": os.environ["MKL_NUM_THREADS"]}

    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)
    (shared,) = await evaluate(Processes(), objective, slots="auto")
    (alone,) = await evaluate(Processes(), objective, slots=1)
    assert (shared.result["blas"], shared.extras["mkl"]) == (1, "1")
    assert alone.extras["mkl"] == str(await slots_for("auto"))
    assert "MKL_NUM_THREADS" not in os.environ


async def test_the_users_own_thread_limits_hold(evaluate, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "7")
    monkeypatch.setenv("MKL_NUM_THREADS", "5")
    monkeypatch.delenv("OPENBLAS_NUM_THREADS", raising=False)

    def objective(params):
        return {name: int(os.environ[f"{name}_NUM_THREADS"]) for name in ("OMP", "MKL", "OPENBLAS")}

    (outcome,) = await evaluate(Processes(), objective)
    assert outcome.result == {"OMP": 7, "MKL": 5, "OPENBLAS": 7}


async def test_each_slot_keeps_its_own_environment(job):
    def objective(params):
        return int(os.environ["DEVICE"])

    evaluator = Processes(recycle_after=1, env=lambda slot: {"DEVICE": str(slot)})
    async with evaluator.open(3) as workers:
        await workers.prepare(objective)
        for _ in range(2):
            outcomes = await asyncio.gather(*(workers.evaluate(job(objective)) for _ in range(3)))
            assert sorted(outcome.result for outcome in outcomes) == [0, 1, 2]


async def test_reports_reach_the_engine_and_pruning_reaches_the_worker(job, capfd):
    reports = []

    def report(trial, step, value):
        reports.append((trial, step, value))
        return step == 2

    async def objective(params, trial):
        for step in range(5):
            await asyncio.to_thread(trial.report, step, step / 2)
            print("passed", step)

    async with Processes().open(1) as workers:
        await workers.prepare(objective)
        outcome = await workers.evaluate(job(objective, trial=7, report=report))
    assert outcome.status == "pruned"
    assert reports == [(7, 0, 0.0), (7, 1, 0.5), (7, 2, 1.0)]
    assert capfd.readouterr().out.splitlines() == ["passed 0", "passed 1"]


async def test_prints_reach_the_terminal_and_leave_the_channel_alone(evaluate, capfd):
    def objective(params):
        os.write(1, b"\0" * 100_000)
        print("to stderr", file=sys.stderr)
        print("last words")
        return os._exit(1) if params["die"] else len(sys.stdin.read())

    lived, _ = await evaluate(Processes(), objective, {"die": False}, {"die": True})
    assert lived.result == 0
    printed = capfd.readouterr()
    assert printed.out.count("last words") == printed.err.count("to stderr") == 2


async def test_a_worker_runs_its_exit_handlers(evaluate, tmp_path):
    def objective(params):
        import atexit

        atexit.register((tmp_path / "tidied").touch)
        return 0

    await evaluate(Processes(), objective)
    assert (tmp_path / "tidied").exists()


async def test_a_worker_that_will_not_exit_is_killed(evaluate):
    def objective(params):
        threading.Thread(target=time.sleep, args=(600,)).start()
        return os.getpid()

    (outcome,) = await evaluate(Processes(), objective)
    assert not psutil.pid_exists(int(outcome.result))


async def test_the_objective_changes_while_a_trial_runs_and_cancelling_ends_that(job, roll):
    folder = roll.folder

    def old(params):
        (folder / str(os.getpid())).touch()
        time.sleep(params["seconds"])
        return 1

    def new(params):
        return 2

    async with Processes().open(1) as workers:
        await workers.prepare(old)
        running = asyncio.create_task(workers.evaluate(job(old, seconds=600)))
        await asyncio.to_thread(roll.wait_for, 1)
        await workers.prepare(new)
        assert roll.running()
        running.cancel()
        await asyncio.wait([running])
        assert roll.running() == []
        assert (await workers.evaluate(job(new))).result == 2
        assert (await workers.evaluate(job(old, seconds=0))).result == 1


@pytest.mark.parametrize("delay", [0, 0.002, 0.01, 0.03, 0.08])
async def test_cancelling_during_the_start_leaves_nothing(evaluate, delay):
    task = asyncio.create_task(evaluate(Processes(), lambda _: time.sleep(600), slots=2))
    await asyncio.sleep(delay)
    task.cancel()
    await asyncio.wait([task])
    assert task.cancelled()


@pytest.mark.posix
def test_it_runs_off_the_main_thread_with_no_fork_signal_or_logging_change(evaluate):
    def settings():
        handlers = [signal.getsignal(n) for n in (signal.SIGINT, signal.SIGTERM, signal.SIGCHLD)]
        return handlers, logging.root.handlers[:], logging.root.level

    def objective(params):
        return "pytest" in sys.modules  # which a fork would inherit

    before, outcomes = settings(), []
    thread = threading.Thread(
        target=lambda: outcomes.extend(asyncio.run(evaluate(Processes(), objective)))
    )
    thread.start()
    thread.join()
    assert outcomes[0].result == 0
    assert settings() == before


async def test_a_worker_starts_without_heavy_imports(evaluate):
    def objective(params):
        return {"heavy": [name for name in ("numpy", "asyncio") if name in sys.modules]}

    (outcome,) = await evaluate(Processes(), objective)
    assert outcome.extras == {"heavy": []}


@pytest.mark.parametrize(
    "settings",
    [
        {"timeout": 0},
        {"timeout": "60"},
        {"timeout": math.nan},
        {"timeout": True},
        {"retries": -1},
        {"retries": 1.5},
        {"recycle_after": 0},
        {"max_growth_mb": None},
        {"env": "A=1"},
        {"env": {"A": 1}},
    ],
    ids=str,
)
def test_bad_settings_are_refused_by_name(settings):
    with pytest.raises(UsageError, match=next(iter(settings))):
        Processes(**settings)
