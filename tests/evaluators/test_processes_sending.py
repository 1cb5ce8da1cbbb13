"""What can be sent to a worker, how often it is sent, and what happens if it can't be."""

import asyncio
import importlib
import importlib.util
import os
import shutil
import sys
import threading

import numpy as np
import pytest

from evolog.errors import ObjectiveError
from evolog.evaluators import Processes

pytestmark = pytest.mark.usefixtures("no_child_left")


@pytest.fixture
def module(tmp_path, monkeypatch):
    """Imports source as the module `train`, from a folder that is added to sys.path."""
    monkeypatch.syspath_prepend(tmp_path)

    def load(source):
        (tmp_path / "train.py").write_text(source)
        importlib.invalidate_caches()
        return importlib.import_module("train")

    yield load
    sys.modules.pop("train", None)


async def test_the_objective_and_each_choice_are_pickled_once_and_loaded_once_a_worker(
    job, tmp_path
):
    diary = tmp_path / "diary"

    class Large:
        def __init__(self, name):
            self.name, self.data = name, np.asfortranarray(np.arange(1e6).reshape(1000, -1))

        def __getstate__(self):
            self.note("pickled")
            return self.name, self.data

        def __setstate__(self, state):
            self.name, self.data = state
            self.note("loaded")

        def note(self, what):
            with diary.open("a") as file:
                file.write(f"{self.name} {what}\n")

        def __call__(self, params):
            return self.data[1, 0] + params["table"].data[-1, -1]

    objective, table = Large("objective"), Large("choice")
    async with Processes().open(2) as workers:
        await workers.prepare(objective)
        jobs = [job(objective, table=table) for _ in range(10)]
        outcomes = await asyncio.gather(*map(workers.evaluate, jobs))
    assert {outcome.result for outcome in outcomes} == {1000 + 999_999}
    lines = diary.read_text().splitlines()
    for name in ("objective", "choice"):
        assert (lines.count(f"{name} pickled"), lines.count(f"{name} loaded")) == (1, 2)


async def test_parameters_keep_their_types_and_order(evaluate):
    params = {"z": 1, "y": 1.0, "x": True, "w": None, "v": (50,), "u": [50], "t": "1", "s": len}

    def objective(params):
        return {"seen": repr(params)}

    (outcome,) = await evaluate(Processes(), objective, params)
    assert outcome.extras["seen"] == repr(params)


async def test_a_module_on_the_engines_path_is_used_as_it_was_when_the_run_began(
    job, module, tmp_path
):
    loss = module(
        "import threading\nLOCK = threading.Lock()\ndef loss(p):\n with LOCK: return 1"
    ).loss
    async with Processes(recycle_after=1).open(1) as workers:
        await workers.prepare(loss)
        assert (await workers.evaluate(job(loss))).result == 1
        (tmp_path / "train.py").write_text("def loss(params): return 2")
        assert (await workers.evaluate(job(loss))).result == 1

        loss = importlib.reload(sys.modules["train"]).loss
        await workers.prepare(loss)
        assert (await workers.evaluate(job(loss))).result == 2


async def test_a_package_that_is_edited_or_deleted_in_mid_run_is_used_as_it_was(
    job, tmp_path, monkeypatch
):
    package = tmp_path / "project"
    package.mkdir()
    (package / "__init__.py").write_text("SCALE = 10")
    (package / "model.py").write_text("from . import SCALE\ndef loss(params): return SCALE + 1")
    monkeypatch.syspath_prepend(tmp_path)
    loss = importlib.import_module("project.model").loss
    try:
        async with Processes(recycle_after=1).open(1) as workers:
            await workers.prepare(loss)
            assert (await workers.evaluate(job(loss))).result == 11
            (package / "__init__.py").write_text("SCALE = 200")
            (package / "model.py").write_text("def loss(params): return 2")
            assert (await workers.evaluate(job(loss))).result == 11
            shutil.rmtree(package)  # as on a cluster with no shared disk
            assert (await workers.evaluate(job(loss))).result == 11
    finally:
        del sys.modules["project"], sys.modules["project.model"]


@pytest.mark.parametrize("name", ["loaded_by_file", "no_such_package.train"])
async def test_a_module_that_no_import_would_find_is_sent_whole(
    evaluate, tmp_path, monkeypatch, name
):
    (tmp_path / "far.py").write_text("def helper(): return 3\ndef loss(params): return helper()")
    spec = importlib.util.spec_from_file_location(name, tmp_path / "far.py")
    far = importlib.util.module_from_spec(spec)
    monkeypatch.setitem(sys.modules, name, far)
    spec.loader.exec_module(far)
    (outcome,) = await evaluate(Processes(), far.loss)
    assert outcome.result == 3


async def test_what_cannot_be_pickled_is_refused_with_advice(job):
    lock = threading.Lock()

    def sendable(params):
        return 0

    async with Processes().open(1) as workers:
        with pytest.raises(ObjectiveError, match=r"send the objective.*lock.*Threads\(\)"):
            await workers.prepare(lambda params: lock.locked())
        await workers.prepare(sendable)
        with pytest.raises(ObjectiveError, match="a choice of 'guard'"):
            await workers.evaluate(job(sendable, guard=lock))


async def test_what_cannot_be_loaded_is_refused_and_the_earlier_objective_goes_on(job, module):
    source = f"import os\nassert os.getpid() == {os.getpid()}, 'engine only'\ndef loss(p): ..."
    state = {"score": 1}

    def earlier(params):
        return state["score"]

    async with Processes().open(2) as workers:
        await workers.prepare(earlier)
        await workers.evaluate(job(earlier))
        state["score"] = 2
        with pytest.raises(ObjectiveError, match=r"(?s)can't load the objective.*engine only"):
            await workers.prepare(module(source).loss)
        assert (await workers.evaluate(job(earlier))).result == 1


async def test_an_objective_that_kills_each_worker_as_it_loads_is_refused(module):
    source = f"import os\nif os.getpid() != {os.getpid()}: os._exit(9)\ndef loss(params): ..."
    async with Processes().open(1) as workers:
        with pytest.raises(ObjectiveError, match=r"loading the objective.*status 9"):
            await workers.prepare(module(source).loss)
