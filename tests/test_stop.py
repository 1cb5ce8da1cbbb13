import statistics

import pytest

import evolog
from evolog import Float, UsageError
from evolog.inspect import population
from evolog.stop import Patience, Spread, Target, Time
from evolog.strategies import DE, GA, Random
from evolog.testing import simulate

SPACE = {"x": Float(-5, 5)}


def square(params):
    return params["x"] ** 2


def test_time_stops_asking_and_lets_trials_in_flight_end():
    history = simulate(Random(), square, SPACE, trials=999, in_flight=3, stop=[Time(20)])
    assert history.stop_reason == "time"
    assert history.run_state.asked(len(history.trials) - 1).time < 20 <= history.events[-1].time
    assert {trial.status for trial in history.trials} == {"done"}


@pytest.mark.parametrize(("goal", "sign"), [("minimize", 1), ("maximize", -1)])
def test_a_target_stops_at_the_first_trial_that_reaches_it(log, goal, sign):
    for _ in range(2):
        history = evolog.optimize(
            lambda p: sign * square(p), SPACE, goal=goal, stop=Target(sign * 0.01), log=log
        )
        reached = [trial.id for trial in history.trials if abs(trial.value) <= 0.01]
        assert (history.stop_reason, reached) == ("target", [len(history.trials) - 1])


def test_patience_counts_over_restarts(log):
    for trials in (5, None):
        history = evolog.minimize(
            square, SPACE, trials=trials, stop=Patience(15), strategy=Random(), log=log
        )
    assert (history.stop_reason, len(history.trials) - 1 - history.best.id) == ("patience", 15)


@pytest.mark.parametrize("strategy", [DE(population=10), GA(population=10)], ids=type)
def test_spread_waits_for_a_full_population_that_agrees(strategy):
    history = evolog.minimize(square, SPACE, stop=Spread(0.01), strategy=strategy, seed=0)
    assert history.stop_reason == "spread"
    assert statistics.pstdev(trial.value for trial in population(history)) < 0.01
    assert len(evolog.minimize(lambda _: 1, SPACE, stop=Spread(1), strategy=strategy).trials) == 10


def test_any_function_of_the_progress_is_a_rule():
    history = evolog.minimize(square, SPACE, stop=[Time(999), lambda seen: seen.trials == 7])
    assert (history.stop_reason, len(history.trials)) == ("stop rule", 7)


@pytest.mark.parametrize("make", [lambda: Time(0), lambda: Patience("5"), lambda: Target(None)])
def test_a_bad_rule_is_refused(make):
    with pytest.raises(UsageError, match=r"must be a.* number"):
        make()
