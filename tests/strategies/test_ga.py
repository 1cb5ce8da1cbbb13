import math
import random
import statistics

import pytest

import evolog
from evolog import Choice, Float, Int
from evolog.engine.decide.commands import Add, Change, Retract
from evolog.engine.decide.proposer import Proposer
from evolog.engine.outcome import Outcome
from evolog.engine.state.events import Asked
from evolog.stop import Spread
from evolog.strategies import GA, Random
from evolog.strategies.schedules import Exponential, Inverse
from evolog.testing import check_strategy, simulate
from evolog.testing.simulation import Simulation

SEEDS = range(3)
BOX = {f"x{axis}": Float(-5, 5) for axis in range(4)}
SCHEDULED = GA(population=10, crossover=Exponential(0.8, 0.6, 0.1), mutation=Inverse(0.1, 0.2, 0.1))


def sphere(params):
    return sum((x - 1) ** 2 for x in params.values())


def switches(count):
    return {f"s{index}": Choice([False, True]) for index in range(count)}


def search_of(history, strategy):
    proposer = Proposer.at(history.run_state, strategy, history.seq)
    proposer.hear()
    return proposer.search


def eras(history):
    return [asked.memo for asked in history.run_state.every(Asked)]


def median_best(strategy, objective, space, **options):
    runs = (simulate(strategy, objective, space, seed=seed, **options) for seed in SEEDS)
    return statistics.median(run.best.value for run in runs)


@pytest.mark.parametrize(
    "strategy",
    [GA(population=6, mutation=Inverse(0.9, 0.1, 1)), GA(population=2, mixing="one-point")],
    ids=["scheduled", "smallest"],
)
def test_contract(strategy):
    check_strategy(strategy, trials=30)


def test_the_start_leaves_no_gap_on_any_axis():
    history = simulate(GA(population=10), sphere, BOX, trials=10, in_flight=4)
    for name in BOX:
        assert sorted(math.floor(t.params[name]) for t in history.trials) == list(range(-5, 5))


@pytest.mark.parametrize(("mixing", "in_flight"), [("uniform", 16), ("one-point", 1)])
def test_it_converges_on_numbers(mixing, in_flight):
    assert median_best(GA(mixing=mixing), sphere, BOX, trials=800, in_flight=in_flight) < 0.01


def test_it_sets_two_hundred_switches():
    space = switches(200)
    wanted = random.Random(0).choices([False, True], k=200)

    def wrong(params):
        return sum(map(bool.__ne__, params.values(), wanted))

    assert simulate(GA(), wrong, space, trials=1500, in_flight=16).best.value <= 25


def test_the_start_holds_sparse_and_dense_sets_of_switches():
    history = simulate(GA(), lambda params: sum(params.values()), switches(100), trials=32)
    counts = [trial.value for trial in history.trials]
    assert min(counts) < 25
    assert max(counts) > 75
    assert sum(counts) == 1600


def test_it_finds_the_branch_of_a_conditional_space_and_tunes_within_it():
    space = {
        "solver": Choice(["adam", "lbfgs", "sgd"]),
        "momentum": Float(0, 1, when={"solver": "sgd"}),
        "layers": Int(1, 3),
        "third": Int(1, 500, log=True, when={"layers": 3}),
    }

    def loss(params):
        return abs(params.get("momentum", 0.5) - 0.9) + abs(math.log(params.get("third", 20) / 40))

    assert median_best(GA(), loss, space, trials=400, in_flight=4) < 0.01


def test_it_climbs_out_of_a_space_that_mostly_fails():
    def loss(params):
        return sphere(params) if params["x0"] > 0 and params["x1"] > 0 else math.nan

    assert median_best(GA(), loss, BOX, trials=600, in_flight=8) < 0.05


def test_the_population_is_the_best_results_so_far():
    strategy = GA(population=8)
    history = simulate(strategy, sphere, BOX, trials=60, in_flight=5)
    assert search_of(history, strategy).population() == [trial.id for trial in history.top(8)]


def test_neutral_mutants_of_the_best_do_not_crowd_out_the_other_members():
    strategy, space = GA(population=4, crossover=0), switches(200)
    run = Simulation(strategy, space)
    for first in range(4):
        run.send(Add({name: index % 4 == first for index, name in enumerate(space)}, Outcome.of(1)))
    history = run.search(lambda params: 1.0, 24)
    members = [history.trials[t].params for t in search_of(history, strategy).population()]
    families = {max(range(4), key=lambda f: sum(list(m.values())[f::4])) for m in members}
    assert families == {0, 1, 2, 3}


def test_larger_tournaments_are_greedier():
    greedy, blind = (GA(population=40, tournament=size) for size in (8, 1))
    assert median_best(greedy, sphere, BOX, trials=200) < median_best(
        blind, sphere, BOX, trials=200
    )


def test_with_no_crossover_a_child_differs_from_a_member_in_few_genes():
    space = {f"x{axis}": Float(0, 1) for axis in range(30)}

    def genes_changed(crossover):
        history = simulate(
            GA(population=10, crossover=crossover, mixing="uniform"), sphere, space, trials=40
        )
        rows = [list(trial.params.values()) for trial in history.trials]
        return statistics.median(
            min(sum(map(float.__ne__, rows[child], row)) for row in rows[:child])
            for child in range(10, 40)
        )

    assert genes_changed(0) == 1
    assert genes_changed(1) > 10


def test_stopped_at_trial_37_it_goes_on_as_if_never_stopped(tmp_path):
    def run(log, trials):
        log = tmp_path / log
        return evolog.minimize(sphere, BOX, trials=trials, log=log, seed=1, strategy=SCHEDULED)

    run("cut.db", 37)
    whole, stopped = run("whole.db", 60), evolog.replay(tmp_path / "cut.db")
    live, revived = (
        search_of(h, SCHEDULED) for h in (whole.at(whole.run_state.told(36).seq), stopped)
    )

    assert len(revived.population()) == 10
    assert revived.population() == live.population()
    assert revived.rates() == live.rates()
    assert revived.rates() == {
        "crossover": SCHEDULED.crossover.at(3.7),
        "mutation": SCHEDULED.mutation.at(3.7),
    }
    assert [t.params for t in run("cut.db", 60).trials] == [t.params for t in whole.trials]


def test_resumed_with_another_population_it_uses_that_and_keeps_the_history(tmp_path):
    options = {"log": tmp_path / "run.db", "seed": 0}
    evolog.minimize(sphere, BOX, trials=40, strategy=GA(population=10), **options)
    history = evolog.minimize(sphere, BOX, trials=50, strategy=GA(population=5), **options)
    members = search_of(history, GA(population=5)).population()
    assert members == [trial.id for trial in history.top(5)]


def test_the_spread_rule_waits_for_a_full_population():
    history = simulate(GA(population=12), lambda params: 1.0, BOX, trials=50, stop=[Spread(0.1)])
    assert (len(history.trials), history.stop_reason) == (12, "spread")


class TestRenewal:
    LINE = {"x": Float(0, 1)}  # noqa: RUF012

    def test_a_stalled_population_gives_way_to_a_larger_one(self):
        history = simulate(GA(), lambda params: 1.0, self.LINE, trials=450, in_flight=4)
        members = search_of(history, GA()).population()
        assert set(eras(history)) == {0, 1}
        assert len(members) == 48
        assert min(members) >= eras(history).index(1)

    @pytest.mark.parametrize("renewal", [True, False])
    def test_a_collapsed_population_is_renewed_unless_that_is_turned_off(self, renewal):
        run = Simulation(GA(population=4, renewal=renewal), self.LINE)
        for step in range(4):
            run.send(Add({"x": 0.5 + step * 1e-15}, Outcome.of(0.0)))
        history = run.search(lambda params: 1.0, 16)
        assert (1 in eras(history)) == renewal

    def test_it_escapes_a_trap(self):
        def trap(params):
            on = sum(params.values())
            return -1 if on >= 10 else on + params["s0"] / 2

        runs = [simulate(GA(population=4), trap, switches(12), trials=1000, seed=s) for s in SEEDS]
        assert [run.best.value for run in runs] == [-1] * len(SEEDS)

    def test_a_long_history_from_another_strategy_is_no_reason_for_it(self):
        events = simulate(Random(), lambda params: 1.0, self.LINE, trials=200).events
        run = Simulation(GA(population=4), self.LINE, events=events)
        assert eras(run.search(lambda params: 1.0, 210))[200:] == [0] * 10

    def test_a_retraction_does_not_undo_it(self):
        strategy = GA(population=4)
        run = Simulation(strategy, self.LINE)
        first = eras(run.search(lambda params: 1.0, 70)).index(1)
        for trial in range(20):
            run.send(Retract(trial, "bogus"))
        history = run.search(lambda params: 1.0, 72)
        assert min(search_of(history, strategy).population()) >= first


def test_under_noise_a_point_is_a_member_once_and_the_best_is_truly_good():
    errors = []
    for seed in SEEDS:
        noise = random.Random(seed)
        history = simulate(
            GA(),
            lambda params, noise=noise: sphere(params) + noise.gauss(0, 1),
            BOX,
            trials=600,
            in_flight=4,
            seed=seed,
            noisy=True,
        )
        members = [str(history.trials[t].params) for t in search_of(history, GA()).population()]
        assert len(set(members)) == len(members) > 0
        errors.append(sphere(history.best.params))
    assert statistics.median(errors) < 0.7


def test_after_a_change_it_goes_on_from_where_the_best_lay():
    def distance_from(wanted):
        return lambda params: sum(map(bool.__ne__, params.values(), wanted))

    wanted = random.Random(0).choices([False, True], k=60)
    moved = distance_from([not on for on in wanted[:4]] + wanted[4:])
    run = Simulation(GA(), switches(60))
    run.run(distance_from(wanted), 600, 4)
    run.send(Change(tag="moved"))
    after = run.search(moved, 750, 4).best.value
    assert after <= 3 < simulate(GA(), moved, switches(60), trials=150, in_flight=4).best.value


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"population": 1}, "population=1 must be a whole number from 2"),
        ({"population": 7.5}, "population=7.5"),
        ({"crossover": 1.2}, "crossover=1.2 must be a number from 0 to 1, or a schedule"),
        ({"mutation": Exponential(0.5, -0.1, 1)}, "mutation=Exponential"),
        ({"mutation": "high"}, "mutation='high'"),
        ({"tournament": 0}, "tournament=0"),
        ({"mixing": "blend"}, "mixing='blend' must be 'varied' or 'uniform'"),
        ({"renewal": 1}, "renewal=1 must be True or False"),
    ],
)
def test_bad_settings_are_refused_by_name(settings, message):
    with pytest.raises(evolog.UsageError, match=f"GA's {message}"):
        GA(**settings)


def test_a_choice_that_is_added_later_is_tried(tmp_path):
    def run(kinds, trials):
        return evolog.minimize(
            lambda params: params["x"] + (params["kind"] != "c"),
            {"x": Float(0, 1), "kind": Choice(kinds)},
            trials=trials,
            log=tmp_path / "run.db",
            strategy=GA(),
            seed=0,
        )

    run(["a", "b"], 80)
    assert run(["c", "a", "b"], 130).best.params["kind"] == "c"


@pytest.mark.filterwarnings("error")
def test_extreme_ranges_and_single_values_breed_distinct_points():
    space = {
        "huge": Int(0, 10**30),
        "wide": Float(1e-300, 1e300, log=True),
        "only": Choice(["one"]),
        "fixed": Float(2, 2),
    }
    history = simulate(GA(population=4), lambda p: p["huge"] / 1e30, space, trials=80)
    assert len({str(trial.params) for trial in history.trials}) == 80
    assert all(history.space.holds(asked.point) for asked in history.run_state.every(Asked))
