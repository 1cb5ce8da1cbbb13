import asyncio

import evolog
from evolog.engine.log import Log
from evolog.strategies import Random


def test_a_result_shares_its_commit_with_the_next_ask(log, monkeypatch):
    commits, append = [], Log.append

    async def noting(self, events):
        commits.append([event.kind for event in events])
        await append(self, events)

    async def longer_than_a_turn(params):
        await asyncio.sleep(0.01)
        return params["x"]

    monkeypatch.setattr(Log, "append", noting)
    space = {"x": evolog.Float(0, 1)}
    evolog.minimize(longer_than_a_turn, space, trials=20, log=log, strategy=Random())
    assert commits.count(["told", "asked"]) == 19
