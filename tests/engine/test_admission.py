"""Which workers a served run takes, and what becomes of trials that lose theirs."""

import pytest

from evolog import Choice, Float, NothingToAsk, UsageError
from evolog.api.defaults import REGISTRY
from evolog.engine.decide import verification
from evolog.engine.decide.admission import outline
from evolog.engine.decide.commands import (
    Adjust,
    Adopt,
    Ask,
    Change,
    Credentials,
    Fingerprint,
    Offer,
    Report,
    Tell,
    WorkerAsk,
)
from evolog.engine.decide.leases import MOST_LOSSES
from evolog.engine.decide.proposals import Plan
from evolog.engine.outcome import Outcome
from evolog.engine.state.events import Checked, Planned, Reported
from evolog.space import Space
from evolog.strategies import Random
from evolog.testing.simulation import Simulation

SPACE = {"x": Float(-1, 1), "data": Choice(["a.csv", "b.csv"])}


def worker(code="1", tag=None, space=SPACE, choices=None):
    parts = None if tag else {"code of loss": code, "file train.csv": "0"}
    return Credentials(Fingerprint(parts, choices or {}), tag, outline(Space(space)))


def served(events=(), trials=None, **problem):
    run = Simulation(Random(), SPACE, events=events, **problem)
    run.send(Offer(plan=Plan(), planned=Planned("", trials=trials)))
    return run


def outcome(run, trial, shift=0.0):
    return Outcome.of(run.history.trials[trial].params["x"] + shift)


def work(run, who, count=1):
    for _ in range(count):
        trial = run.send(WorkerAsk(worker=who, expires=10))
        run.send(Tell(trial, outcome(run, trial)))


def adopt(run, who, shift, is_lossy=False):
    due = run.send(Adopt(worker=who))
    while due:
        outcomes = [outcome(run, trial, shift) for trial in due.trials]
        command = Adopt(worker=who, round=due.number, outcomes=outcomes)
        due = run.send(command)
        due = run.send(command) if is_lossy else due


LABEL = SPACE["data"].labels[0]
DATA = {"data": {LABEL: "1"}}
OTHERS = {
    "code": (worker("2", choices=DATA), "differs in: code of loss. .*--adopt"),
    "choice": (worker(choices={"data": {LABEL: "2"}}), f"the choice {LABEL} of 'data'"),
    "missing file": (worker(), f"the choice {LABEL} of 'data'"),
    "tag": (worker(tag="v2", choices=DATA), "tag 'v2', and the run's has none"),
    "space": (worker(space=SPACE | {"x": Float(0, 1)}), "space .* differs in: x. "),
}


@pytest.mark.parametrize(("other", "words"), OTHERS.values(), ids=OTHERS)
def test_the_first_worker_sets_the_objective_and_another_is_refused_by_name(other, words):
    work(first := served(), worker(choices=DATA))
    for run in (first, served(first.history.events)):
        seq = run.state.seq
        with pytest.raises(UsageError, match=words):
            work(run, other)
        assert run.state.seq == seq
        work(run, worker(choices=DATA))


def test_an_objective_that_never_gave_a_result_gives_way_once_its_trials_are_back():
    run = served()
    trial = run.send(WorkerAsk(worker=worker("typo"), expires=10))
    with pytest.raises(UsageError, match="code of loss"):
        work(run, worker())
    run.send(Report(trial, expires=0))
    work(run, worker())
    assert [trial.status for trial in run.history.trials] == ["done"]
    with pytest.raises(UsageError, match="code of loss"):
        work(run, worker("typo"))


def test_a_new_tag_turns_away_the_workers_that_were_at_work():
    work(run := served(tag="v1"), worker(tag="v1"))
    run.send(Change(tag="v2"))
    for who, words in [(worker(tag="v1"), "run's has 'v2'"), (worker(), "only by the tag 'v2'")]:
        with pytest.raises(UsageError, match=words):
            work(run, who)
    work(run, worker(tag="v2"))


def test_a_new_epoch_of_the_same_objective_keeps_its_workers_and_no_others():
    work(run := served(), worker())
    run.send(Change())
    with pytest.raises(UsageError, match="code of loss"):
        work(run, worker("2"))
    work(run, worker())
    assert run.history.best.epoch == 1


@pytest.mark.parametrize("is_lossy", [False, True])
@pytest.mark.parametrize(("shift", "epoch"), [(0, 0), (1, 1)])
def test_an_edit_is_adopted_by_checks_and_then_the_old_workers_are_refused(shift, epoch, is_lossy):
    work(run := served(), worker(), 10)
    adopt(run, worker("2"), shift, is_lossy)
    assert (run.history.epoch, run.state.count(Checked)) == (epoch, 2 if shift else 4)
    work(run, worker("2"))
    with pytest.raises(UsageError, match="It is that of epoch 0" if shift else "code of loss"):
        work(run, worker())
    assert verification.verify(run.history, REGISTRY.rebuild, {}).ok


def test_an_adoption_goes_on_over_a_restart():
    work(run := served(), worker(), 10)
    due = run.send(Adopt(worker=worker("2")))
    later = served(run.history.events)
    again = later.send(Adopt(worker=worker("2"), round=due.number, outcomes=[Outcome.of(9.0)]))
    assert (again.trials, later.state.count(Checked)) == (due.trials, 0)


def test_a_trial_that_keeps_losing_its_worker_runs_alone_and_then_fails():
    run, alone = served(), []
    while run.send(Ask(expires=1)) == 0:
        alone.append(getattr(run.state.began(0), "alone", False))
        run.send(Report(0, 0, 1.0))
        run.now += 2
    assert alone == [False, False, True, True, True]
    assert "fell silent 5 times" in run.history.trials[0].error


@pytest.mark.parametrize("is_progress", [False, True])
def test_a_trial_that_is_handed_back_or_gets_further_is_never_given_up(is_progress):
    run = served()
    for step in range(1, 3 * MOST_LOSSES):
        assert run.send(Ask(expires=1)) == 0
        run.send(Report(0, step, 1.0) if is_progress else Report(0, expires=0))
        run.now += 2


def test_a_trial_that_was_handed_back_is_offered_at_once_after_a_restart():
    run = served()
    run.send(Report(run.send(Ask(expires=100)), expires=0))
    assert served(run.history.events).send(Ask()) == 0


def test_a_report_that_is_sent_again_is_logged_once():
    run = served()
    trial = run.send(Ask())
    for step in (1, 1, 2):
        run.send(Report(trial, step, 1.0))
    assert [report.step for report in run.state.every(Reported)] == [1, 2]


def test_trials_that_an_evaluator_left_are_handed_out():
    local = Simulation(Random(), SPACE)
    local.run(lambda params: 0.0, 3, in_flight=3, ordered=True)
    work(run := served(local.history.events, trials=5), worker(), 5)
    assert [trial.status for trial in run.history.trials] == ["done"] * 5
    assert run.history.stop_reason == "budget"
    assert verification.verify(run.history, REGISTRY.rebuild, {}).ok


def test_an_adjusted_concurrency_bounds_the_trials_that_are_out():
    run = served()
    run.send(Adjust(concurrency=1))
    trial = run.send(Ask())
    with pytest.raises(NothingToAsk) as caught:
        run.send(Ask())
    run.send(Tell(trial, Outcome.of(0.0)))
    assert (caught.value.is_over, run.send(Ask())) == (False, 1)
