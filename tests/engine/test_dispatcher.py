import asyncio
import threading

import pytest

import evolog
from evolog.engine.storage.log import Log
from evolog.strategies import Random

SPACE = {"x": evolog.Float(0, 1)}


@pytest.fixture
def commits(monkeypatch):
    """For each commit, its events' kinds and whether it blocked the loop."""
    noted, append = [], Log.append

    def noting(self, events):
        is_on_loop = threading.current_thread().name != "evolog helper"
        noted.append(([event.kind for event in events], is_on_loop))
        append(self, events)

    monkeypatch.setattr(Log, "append", noting)
    return noted


async def longer_than_a_slice(params):
    await asyncio.sleep(0.01)
    return params["x"]


def test_a_result_shares_its_commit_with_the_next_ask(log, commits):
    evolog.minimize(longer_than_a_slice, SPACE, trials=20, log=log, strategy=Random())
    assert commits.count((["told", "asked"], True)) == 19


async def test_no_commit_blocks_a_hosts_loop_or_another_trial(log, commits):
    async with evolog.open_run(log, SPACE, strategy=Random()) as run:
        await run.optimize(longer_than_a_slice, trials=5)
    evolog.minimize(longer_than_a_slice, SPACE, trials=10, log=log, concurrency=2)
    assert {may_block for _, may_block in commits} == {False}
