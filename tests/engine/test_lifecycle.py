import pytest
from msgspec.structs import replace

import evolog
from evolog.engine.decide.driver import Recorder
from evolog.engine.outcome import Status
from evolog.engine.state.events import (
    Asked,
    Frozen,
    Leased,
    Opened,
    Reported,
    Retracted,
    Retried,
    Stopped,
    Thawed,
    Told,
)
from evolog.engine.state.lifecycle import IllegalEvent
from evolog.engine.storage import writer
from evolog.strategies import Random
from evolog.testing.simulation import Simulation

ASK = Asked(trial=0, epoch=0, point={"x": 0.5})
TELL, REPORT = Told(0, Status.done, 1.0), Reported(0, 1, 1.0)
ILLEGAL = {
    "a retry of no trial": [Retried(0)],
    "a retry while running": [ASK, Retried(0)],
    "a retry after the end": [ASK, TELL, Retried(0)],
    "a lease of an evaluator's trial": [ASK, Leased(0, 60.0)],
    "a report after the end": [ASK, TELL, REPORT],
    "a report while interrupted": [ASK, Stopped("interrupted"), REPORT],
    "a report while paused": [ASK, Frozen(0), REPORT],
    "a retry while paused": [ASK, Frozen(0), Stopped("budget"), Retried(0)],
    "a pause after the end": [ASK, TELL, Frozen(0)],
    "a thaw while interrupted": [ASK, Stopped("interrupted"), Thawed(0)],
    "a second result": [ASK, TELL, TELL],
    "a result for a negative id": [ASK, replace(TELL, trial=-1)],
    "a retraction before the end": [ASK, Retracted(0)],
    "a second retraction": [ASK, TELL, Retracted(0), Retracted(0)],
    "a second ask": [ASK, ASK],
    "a gap in the ids": [replace(ASK, trial=1)],
    "an unknown epoch": [replace(ASK, epoch=3)],
}


@pytest.mark.parametrize("events", ILLEGAL.values(), ids=ILLEGAL)
def test_an_illegal_move_is_not_recorded_and_is_damage_when_read(events, log):
    run = Simulation(Random(), {"x": evolog.Float(0, 1)})
    recorder = Recorder(run.state, run)
    for event in events[:-1]:
        recorder.record(event)
    before = run.history
    with pytest.raises(IllegalEvent):
        recorder.record(events[-1])
    assert (run.history.events, run.history.trials) == (before.events, before.trials)

    writer.create(log, [*before.events, replace(events[-1], seq=before.seq + 1)])
    with pytest.raises(evolog.LogError, match=f"damaged at event {before.seq + 1}: trial"):
        evolog.replay(log)


@pytest.mark.parametrize(("steps", "crashes"), [([1, 2, 3, 4], 1), ([2, 2, 1, 2], 4)])
def test_a_trial_that_gets_further_is_not_suspected_of_the_crashes(steps, crashes):
    run = Simulation(Random(), {"x": evolog.Float(0, 1)})
    record = Recorder(run.state, run).record
    record(ASK)
    for step in steps:
        record(Reported(0, step, 1.0))
        record(Opened(0, {}))
        record(Retried(0))
    assert run.state.crashes(0) == crashes
