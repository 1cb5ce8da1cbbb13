"""Steering and leases, in simulated time."""

import itertools
import random
from concurrent.futures import Future

import pytest

from evolog import Float, Int, NothingToAsk, UsageError, errors
from evolog.api.defaults import REGISTRY
from evolog.engine.decide import verification
from evolog.engine.decide.commands import (
    Add,
    Adjust,
    Ask,
    Cancel,
    Change,
    Decided,
    Enqueue,
    Offer,
    Pause,
    Report,
    Resume,
    Stop,
    Tell,
)
from evolog.engine.decide.proposals import Plan
from evolog.engine.decide.steer import MOST_DROPPED, STARVED_SECONDS
from evolog.engine.outcome import Outcome
from evolog.engine.state.events import Planned
from evolog.pruners import Median
from evolog.stop import Target
from evolog.strategies import DE, Grid, Random
from evolog.testing.simulation import Simulation

SPACE = {"x": Float(-1, 1), "y": Float(-1, 1)}


def sphere(params):
    return sum(x * x for x in params.values())


def served(trials=None, strategy=None, space=SPACE, events=(), pruner=None, **plan):
    run = Simulation(strategy or Random(), space, events=events)
    run.send(Offer(plan=Plan(**plan), planned=Planned("", trials=trials), pruner=pruner))
    return run


def is_over(run):
    with pytest.raises(NothingToAsk) as caught:
        run.send(Ask())
    return caught.value.is_over


def test_an_expired_ask_is_offered_again_and_the_first_result_is_kept():
    run = served()
    first = run.send(Ask(expires=10))
    run.now = 9
    assert run.send(Ask()) != first
    run.now = 11
    assert run.send(Ask(expires=10)) == first != run.send(Ask())
    run.send(Tell(first, Outcome.of(1.0)))
    with pytest.raises(errors.ConflictingResult):
        run.send(Tell(first, Outcome.of(2.0)))
    run.now = 100
    assert run.send(Ask()) == 3
    assert run.history.trials[first].value == 1


def test_a_renewal_keeps_a_lease_without_an_event_and_can_hand_it_back():
    run = served()
    trial, seq = run.send(Ask(expires=10)), run.state.seq
    for run.now in range(5, 100, 5):
        assert run.send(Report(trial)) is False
    assert run.state.seq == seq
    assert run.send(Ask()) != trial
    run.send(Report(trial, expires=0))
    assert run.send(Ask()) == trial


def test_a_server_that_restarts_gives_each_lease_a_whole_term_and_a_visitor_does_not():
    run = served()
    trial = run.send(Ask(expires=10))
    for is_served in (True, False):
        later = Simulation(Random(), SPACE, events=run.history.events)
        later.now = 50
        if is_served:
            later.send(Offer(plan=Plan(), planned=Planned("")))
        assert (later.send(Ask()) == trial) != is_served


def test_an_expired_ask_of_an_earlier_epoch_is_given_up():
    run = served()
    trial = run.send(Ask(expires=1))
    run.send(Change(tag="a"))
    run.now = 2
    assert run.send(Ask()) != trial
    assert run.history.trials[trial].status == "abandoned"


@pytest.mark.parametrize(
    "command",
    [
        Ask(key="k"),
        Add({"x": 0, "y": 0}, Outcome.of(0.0), key="k"),
        Enqueue({"x": 0}, key="k"),
        Change(key="k"),
    ],
    ids=lambda command: type(command).__name__,
)
def test_a_command_with_a_key_is_carried_out_once_even_over_a_restart(command):
    run = served()
    answer = run.send(command)
    later = served(events=run.history.events)
    seq = later.state.seq
    assert (later.send(command), later.state.seq) == (answer, seq)


def test_a_served_run_is_over_once_its_last_result_is_in_and_goes_on_if_adjusted():
    run = served(trials=2)
    trials = [run.send(Ask()), run.send(Ask())]
    assert not is_over(run)
    for trial in trials:
        run.send(Tell(trial, Outcome.of(1.0)))
    assert (run.history.stop_reason, is_over(run)) == ("budget", True)
    run.send(Adjust(3))
    assert (run.send(Ask()), run.history.stop_reason) == (2, None)


@pytest.mark.parametrize(
    ("reason", "options"),
    [("target", {"stop": [Target(1)]}), ("exhausted", {"space": {"n": Int(1, 1)}})],
)
def test_a_served_run_ends_for_other_reasons_too(reason, options):
    run = served(strategy=Grid(), **options)
    run.send(Tell(run.send(Ask()), Outcome.of(0.0)))
    assert (is_over(run), run.history.stop_reason) == (True, reason)


def test_asks_wait_in_a_pause_and_end_after_a_stop():
    run = served()
    run.send(Pause())
    assert not is_over(run)
    run.send(Stop())
    assert (is_over(run), run.history.stop_reason) == (True, "asked")
    assert served(events=run.history.events).send(Ask()) == 0


def test_a_served_run_prunes_and_cancels_through_reports():
    run = served(pruner=Median())
    for _ in range(10):
        run.send(Report(trial := run.send(Ask()), 1, 1.0))
        run.send(Tell(trial, Outcome.of(1.0)))
    assert run.send(Report(run.send(Ask()), 1, 9.0)) is True
    assert run.history.trials[-1].status == "pruned"
    assert run.send(Report(run.send(Cancel(run.send(Ask()))))) is True


def test_enqueued_points_come_next_in_order_and_outlast_a_restart():
    run = Simulation(DE(), SPACE)
    run.search(sphere, 10)
    for params in ({"x": 0.5, "y": 0.5}, {"x": 0.25}, {"x": 0.25}):
        run.send(Enqueue(params))
    run.search(sphere, 11)
    trials = Simulation(DE(), SPACE, events=run.history.events).search(sphere, 14).trials[10:]
    assert [trial.origin for trial in trials] == [*["enqueued"] * 3, "strategy"]
    assert [trial.params["x"] for trial in trials[:3]] == [0.5, 0.25, 0.25]
    assert trials[1].params != trials[2].params


def test_a_point_that_allow_refuses_or_the_space_lacks_is_not_enqueued():
    run = served(allow=lambda params: params["x"] > 0)
    for params in ({"x": -1, "y": 0}, {"x": 7}, {"z": 0}):
        with pytest.raises(UsageError):
            run.send(Enqueue(params))
    assert run.state.queue() == []


def test_a_cancelled_point_is_not_proposed_again_even_after_a_rebuild():
    space, options = {"n": Int(1, 4)}, {"start_from": [{"n": 3}]}
    run = Simulation(Grid(), space)
    run.run(sphere, 1, **options)
    run.send(Cancel(0))
    run.finish()
    history = Simulation(Random(), space, events=run.history.events).search(sphere, 9, **options)
    assert sorted(trial.params["n"] for trial in history.trials) == [1, 2, 3, 4]


@pytest.mark.parametrize("seed", range(20))
def test_any_steering_keeps_its_promises_and_verifies(seed):
    rng, run = random.Random(seed), Simulation(DE(population=5), SPACE, seed=seed)
    for trials in range(4, 80, 4):
        run.run(sphere, trials, in_flight=4)
        before, running = run.state.trials(), [x.id for x in run.history.trials if not x.duration]
        running = [id for id in running if run.history.trials[id].status == "running"]
        match rng.randrange(5):
            case 0:
                run.send(Pause())
                run.run(sphere, trials + 2)
                assert run.state.trials() == run.state.finished() == before
                run.send(Resume())
            case 1:
                run.send(Stop())
                assert (run.finish().stop_reason, run.state.finished()) == ("asked", before)
            case 2:
                cancelled = run.send(Cancel(rng.choice(running)))
                assert run.finish().trials[cancelled].status == "abandoned"
            case 3:
                run.send(Enqueue({"x": 0.125}))
                run.run(sphere, trials + 1)
                assert run.history.trials[before].params["x"] == 0.125
            case 4:
                run.send(Adjust(concurrency=rng.randint(1, 4)))
    assert len(run.finish().trials) >= 76
    assert verification.verify(run.history, REGISTRY.rebuild, {}).ok


class Thoughtful(Simulation):
    """Each decision is made on a thread that ends only when the test says so."""

    def think(self, decide):
        self.thought = Future()
        self.thought.set_result(decide())

    def submit(self, command):
        self._core.submit(command, reply := Future())
        while self._core.step():
            pass
        return reply

    def conclude(self):
        self.submit(Decided(self.thought.result))


@pytest.mark.parametrize("is_served", [False, True])
@pytest.mark.parametrize("kind", [Add, Adjust])
def test_commands_go_ahead_of_a_slow_decision_and_yet_cannot_starve_the_search(kind, is_served):
    run, rng = Thoughtful(DE(population=5), SPACE), random.Random(0)
    if is_served:
        run.send(Offer(plan=Plan(allow=lambda _: True), planned=Planned("")))
        for _ in range(20):
            run.submit(Ask())
    else:
        run.run(sphere, 1000, in_flight=20, allow=lambda _: True, watch=500)  # one ask a decision
    run.conclude()  # of the review, which comes before any decision
    at_once, replies = [], []
    for pause in [*[0] * 5, STARVED_SECONDS, *[STARVED_SECONDS] * (2 * MOST_DROPPED + 3)]:
        run.now += pause
        added = Add({"x": rng.random(), "y": 0}, Outcome.of(rng.random()))
        replies.append(run.submit(added if kind is Add else Adjust(1000)))
        at_once.append(replies[-1].done())
        run.conclude()
    assert at_once == [*[True] * 6, False, *[*[True] * MOST_DROPPED, False] * 2]
    assert all(reply.exception(0) is None for reply in replies)
    assert sum(trial.origin == "strategy" for trial in run.history.trials) == 3
    assert verification.verify(run.history, REGISTRY.rebuild, {}).ok


def test_a_trial_that_waits_for_a_retry_outlasts_a_stop_that_is_lifted():
    tries = itertools.count()

    def busy_at_first(params):
        if not next(tries):
            raise errors.Retry(after=100)
        return sphere(params)

    run = Simulation(Random(), SPACE)
    run.run(busy_at_first, 20, in_flight=3)
    run.send(Stop())
    run._core.step()
    run.send(Resume())
    assert {trial.status for trial in run.finish().trials} == {"done"}


def test_a_pause_takes_the_place_of_a_stop_that_has_yet_to_end_the_search():
    run = Simulation(Random(), SPACE)
    run.run(sphere, 3, in_flight=3)
    run.send(Stop())
    run.send(Pause())
    assert (run.finish().state, run.history.stop_reason) == ("paused", None)


def test_a_key_that_another_command_had_swallows_nothing():
    run = served()
    for trial in (run.send(Ask(key="k")), run.send(Ask())):
        assert run.send(Report(trial, key="k")) is False
        run.send(Tell(trial, Outcome.of(1.0), key="k"))
    run.send(Pause(key="k"))
    assert ([x.value for x in run.history.trials], run.history.state) == ([1, 1], "paused")
