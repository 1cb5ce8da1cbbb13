"""`allow`, where it lets very little pass."""

import asyncio
import threading

import pytest
from msgspec.structs import replace

import evolog
from evolog import Choice, Float, Int, Permutation, UsageError
from evolog.engine.decide import refusals
from evolog.engine.decide.verification import verify
from evolog.engine.state.events import Asked
from evolog.engine.state.run import RunState
from evolog.strategies import DE, GA, Bayes, Grid, Random, Tracker
from evolog.testing import simulate
from evolog.testing.simulation import Simulation

STRATEGIES = {
    "DE": DE(),
    "classic DE": DE(variant="rand/1/bin", population=10),
    "GA": GA(),
    "Bayes": Bayes(initial=4),
    "Tracker": Tracker(),
    "Random": Random(),
    "Grid": Grid(),
}
SHARES = {f"x{axis}": Float(0, 1) for axis in range(10)}
EVEN = dict.fromkeys(SHARES, 0.1)
MIXED = {
    "x": Float(0, 1),
    "y": Float(0, 1),
    "kind": Choice(["a", "b"]),
    "n": Int(1, 9, when={"kind": "a"}),
}
INSIDE = {"x": 0.5, "y": 0.5, "kind": "b"}


def at_most_one(params):
    return sum(params.values()) <= 1


def regret(params):
    """The least that is allowed is 0, at 0.6 and 0.4, which is on the edge."""
    first, second, *rest = params.values()
    return (first - 0.7) ** 2 + (second - 0.5) ** 2 + sum(x * x for x in rest) - 0.02


def in_a_speck(params):
    return abs(params["x"] - 0.5) + abs(params["y"] - 0.5) < 7e-4 and params.get("n") != 4


def slope(params):
    return params["x"] + 2 * params["y"] + params.get("n", 5) / 1e4


def points(history):
    return [trial.params for trial in history.trials]


@pytest.mark.parametrize(
    ("name", "trials", "error"),
    [
        ("DE", 400, 0.01),
        ("GA", 400, 0.1),
        ("Tracker", 400, 0.1),
        ("Bayes", 30, 0.05),
        ("Random", 60, 0.4),
    ],
)
def test_ten_shares_are_searched_from_one_point_with_no_event_for_a_refusal(name, trials, error):
    options = {"trials": trials, "allow": at_most_one, "start_from": [EVEN]}
    history = simulate(STRATEGIES[name], regret, SHARES, **options)
    assert len(history.trials) == trials
    assert all(map(at_most_one, points(history)))
    assert history.best.value < error < regret(EVEN)
    assert history.seq < 2 * trials + 10


def test_a_grid_keeps_to_its_levels_and_its_order():
    space = dict(list(SHARES.items())[:5])
    history = simulate(Grid(), regret, space, trials=1000, allow=at_most_one)
    every = simulate(Grid(), regret, space, trials=5**5)
    assert points(history) == [*filter(at_most_one, points(every))]
    assert history.stop_reason == "exhausted"
    assert history.seq < 2 * len(history.trials) + 10


@pytest.mark.parametrize("name", STRATEGIES)
def test_it_resumes_exactly_after_any_event_and_verifies_without_the_rule(name):
    strategy, trials = STRATEGIES[name], 7 if name == "Bayes" else 18
    options = {"allow": in_a_speck, "start_from": [INSIDE], "ordered": 2}
    whole = simulate(strategy, slope, MIXED, trials=trials, in_flight=2, **options)
    assert any(asked.moved for asked in whole.run_state.every(Asked))
    assert verify(whole, lambda _: strategy, {}).checked == len(whole.trials) - 1
    for cut in range(whole.seq // 2, whole.seq, 3):
        run = Simulation(strategy, MIXED, events=whole.events[:cut])
        assert points(run.search(slope, trials, 2, **options)) == points(whole)


def test_verify_notices_a_moved_point_that_was_altered():
    whole = simulate(GA(), slope, MIXED, trials=4, allow=in_a_speck, start_from=[INSIDE])
    last = whole.run_state.latest(Asked)
    events = [*whole.events[: last.seq - 1], replace(last, point=last.point | {"x": 0.5})]
    report = verify(evolog.History(RunState(events), last.seq), lambda _: GA(), {})
    assert report.difference.seq == last.seq


@pytest.mark.parametrize("batch", [None, 8])
def test_wide_points_and_orders_are_moved_and_verified_from_a_file(batch, tmp_path):
    space = {"weights": Float(0, 1, shape=70), "order": Permutation(12)}

    def allow(params):
        return params["weights"].sum() <= 1 and [*params["order"]][:2] == [0, 1]

    history = evolog.maximize(
        lambda params: params["weights"][..., 0],
        space,
        trials=24,
        batch=batch,
        allow=allow,
        start_from=[{"weights": [0.0] * 70, "order": [*range(12)]}],
        log=tmp_path / "run.db",
    )
    assert all(map(allow, points(history)))
    assert len({tuple(params["order"]) for params in points(history)}) > 1
    assert evolog.verify(tmp_path / "run.db").checked == 23


@pytest.mark.parametrize("name", STRATEGIES)
def test_a_lattice_is_exhausted_and_a_looser_rule_opens_it_again(name, monkeypatch):
    monkeypatch.setattr(refusals, "AT_ONCE", 500)
    run = Simulation(STRATEGIES[name], {"a": Int(1, 40), "b": Int(1, 40)})
    allowed = {(3, 7), (38, 2), (20, 31)}
    for more in ([], [(1, 1), (40, 40)]):
        allowed.update(more)
        history = run.search(lambda p: p["a"], 50, allow=lambda p: (p["a"], p["b"]) in allowed)
        assert sorted(tuple(p.values()) for p in points(history)) == sorted(allowed)
        assert history.stop_reason == "exhausted"
    assert history.seq < 25


def test_with_no_allowed_point_the_error_asks_for_one_and_an_added_one_will_do():
    with evolog.open_run(None, SHARES, allow=lambda p: sum(p.values()) <= 0.5, seed=0) as run:
        with pytest.raises(UsageError, match="start_from"):
            run.ask()
        assert run.history.seq < 50
        run.add(EVEN, 1.0)  # which is refused, and so leads nowhere
        run.add(dict.fromkeys(SHARES, 0.0), 2.0)
        assert all(sum(run.ask().params.values()) <= 0.5 for _ in range(5))


def test_a_trial_of_an_earlier_epoch_is_a_start_point_even_if_it_failed():
    run = Simulation(GA(), SHARES, tag="old")
    run.search(lambda params: 1 / 0, 1, allow=at_most_one, start_from=[EVEN])
    run = Simulation(GA(), SHARES, tag="new", events=run.history.events)
    assert len(run.search(regret, 5, allow=at_most_one).trials) == 5


def test_random_points_still_fall_on_every_island_alike():
    history = simulate(
        Random(), lambda p: 0, {"x": Float(0, 4)}, trials=200, allow=lambda p: p["x"] % 1 < 0.1
    )
    islands = [int(params["x"]) for params in points(history)]
    assert all(30 < islands.count(island) < 70 for island in range(4))


async def test_the_rule_never_runs_on_the_hosts_loop():
    threads = set()

    def allow(params):
        threads.add(threading.current_thread())
        return in_a_speck(params)

    async def objective(params):
        await asyncio.sleep(0)
        return slope(params)

    starts = [{"x": 0.5, "y": 0.5}]
    async with evolog.open_run(None, MIXED, strategy=GA(), allow=allow, start_from=starts) as run:
        await run.optimize(objective, trials=5)
        await run.enqueue({"x": 0.5001, "y": 0.5})
        await run.ask()
        await run.ask()
    assert threads
    assert threading.current_thread() not in threads
