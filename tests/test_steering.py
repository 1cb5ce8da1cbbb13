"""Steering a live search from the application that holds it."""

import asyncio

import pytest

import evolog
from evolog import Float
from evolog.strategies import Random

SPACE = {"x": Float(0, 1)}


class Gated:
    """An objective whose trials end only when let."""

    def __init__(self):
        self.gate, self.running = asyncio.Event(), set()

    async def __call__(self, params, trial):
        self.running.add(trial.id)
        try:
            await self.gate.wait()
        finally:
            self.running.discard(trial.id)
        return params["x"]

    async def has(self, *ids):
        async with asyncio.timeout(30):
            while self.running != {*ids}:
                await asyncio.sleep(0.002)


def opened(log):
    return evolog.open_run(log, SPACE, strategy=Random(), tag="a")


async def quick(params):
    return params["x"]


async def test_a_raised_budget_keeps_the_trials_in_flight(log):
    async with opened(log) as run:
        search = asyncio.create_task(run.optimize(gated := Gated(), trials=2, concurrency=2))
        await gated.has(0, 1)
        await run.adjust(trials=7)
        gated.gate.set()
        assert [trial.status for trial in (await search).trials] == ["done"] * 7
    assert "retried" not in {event.kind for event in run.history.events}
    assert evolog.verify(log).ok


@pytest.mark.parametrize(("again", "total"), [(5, 9), (None, 9), (7, 7), (12, 12)])
async def test_a_later_call_keeps_an_adjusted_budget_unless_its_own_has_changed(
    log, caplog, again, total
):
    async with opened(log) as run:
        await run.optimize(quick, trials=5)
        await run.adjust(trials=9)
    async with opened(log) as run:
        assert len((await run.optimize(quick, trials=again)).trials) == total
    assert "trials=9, as it was adjusted" in caplog.text


async def test_cancel_stops_the_work_and_frees_the_slot(log):
    async with opened(log) as run:
        search = asyncio.create_task(run.optimize(gated := Gated(), trials=3, concurrency=2))
        await gated.has(0, 1)
        assert (await run.cancel(0)).status == (await run.cancel(0)).status == "abandoned"
        await gated.has(1, 2)
        gated.gate.set()
        assert [trial.status for trial in (await search).trials] == ["abandoned", "done", "done"]
        with pytest.raises(evolog.ConflictingResult, match="retract"):
            await run.cancel(1)
        with pytest.raises(evolog.UnknownTrial):
            await run.cancel(3)


async def test_a_pause_outlasts_a_restart_and_a_stop_lets_trials_finish(log, caplog):
    async with opened(log) as run:
        await run.pause()
    async with opened(log) as run:
        search = asyncio.create_task(run.optimize(gated := Gated(), trials=9, concurrency=2))
        assert not (await asyncio.wait([search], timeout=0.3))[0]
        assert (len(run.history.trials), "evolog resume" in caplog.text) == (0, True)
        await run.resume()
        await gated.has(0, 1)
        await run.stop()
        gated.gate.set()
        history = await search
        assert ([x.status for x in history.trials], history.stop_reason) == (["done"] * 2, "asked")
        assert len((await run.optimize(quick, trials=9)).trials) == 9


async def test_the_errors_of_tell_can_be_told_apart(log):
    async with evolog.open_run(log, SPACE, goal={"loss": "minimize"}) as run:
        trial = await run.ask()
        for result in ("text", {"other": 1, "more": 2}):
            with pytest.raises(evolog.MalformedResult):
                await run.tell(trial.id, result)
        with pytest.raises(evolog.UnknownTrial):
            await run.tell(7, 1.0)
        await run.tell(trial.id, 1.0)
        with pytest.raises(evolog.ConflictingResult):
            await run.tell(trial.id, 2.0)


async def test_a_search_says_that_its_budget_had_no_room_for_an_enqueued_point(log, caplog):
    async with evolog.open_run(log, SPACE) as run:
        for _ in range(3):
            await run.enqueue({})
        await run.optimize(quick, trials=1)
    assert "no room for: 2." in caplog.text


async def test_a_batch_is_stopped_once_all_its_trials_are_cancelled(log):
    calls, began = [], asyncio.Event()

    async def first_hangs(params):
        calls.append(asyncio.current_task())
        began.set()
        await asyncio.sleep(3600 * (len(calls) == 1))
        return params["x"]

    async with evolog.open_run(log, SPACE) as run:
        search = asyncio.create_task(run.optimize(first_hangs, trials=4, batch=2))
        await began.wait()
        await run.cancel(0)
        assert not calls[0].cancelling()
        await run.cancel(1)
        assert [x.status for x in (await search).trials] == ["abandoned"] * 2 + ["done"] * 2
