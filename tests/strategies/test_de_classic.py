import statistics
from itertools import pairwise, permutations

import numpy as np
import pytest

from evolog import Float, inspect
from evolog.engine.state.goals import Score
from evolog.strategies import DE
from evolog.strategies.de.classic import VARIANTS
from evolog.strategies.de.seats import Seats
from evolog.strategies.schedules import Exponential, Inverse
from evolog.testing import check_strategy, simulate

SIZE = 8
SPACE = {f"x{axis}": Float(-5, 5) for axis in range(6)}


def sphere(params):
    return sum((x - 1) ** 2 for x in params.values())


def first_brood(**settings):
    """The first population, its scores, and a child of each member, all bred from it."""
    history = simulate(DE(population=SIZE, **settings), sphere, SPACE, trials=2 * SIZE)
    rows = np.array([list(trial.params.values()) for trial in history.trials])
    return rows[:SIZE], [trial.value for trial in history.trials], rows[SIZE:], history


@pytest.mark.parametrize(
    "strategy",
    [
        DE(variant="rand/1/bin", population=6, CR=Inverse(0.9, 0.2, 0.5)),
        DE(variant="best/1/exp", population=4, rival="worst"),
        DE(variant="current-to-pbest/1/bin", population=5),
    ],
)
def test_it_keeps_the_contract(strategy):
    check_strategy(strategy, trials=30)


@pytest.mark.parametrize("variant", VARIANTS)
def test_each_variant_converges(variant):
    strategy, space = DE(variant=variant, population=16, F=0.6), dict(list(SPACE.items())[:3])
    histories = [
        simulate(strategy, sphere, space, trials=800, seed=seed, in_flight=8) for seed in range(3)
    ]
    assert statistics.median(history.best.value for history in histories) < 1e-3


@pytest.mark.parametrize("mutation", ["rand", "best", "current-to-pbest"])
def test_a_child_is_its_mutation_clipped_to_the_bounds(mutation):
    members, scores, children, history = first_brood(variant=f"{mutation}/1/bin", F=0.9, CR=1)
    best, second = members[np.argsort(scores[:SIZE])[:2]]
    # Two children may be equal, and one of the next block then takes the second's turn.
    brood = [x for x in history.events if x.kind == "asked" and x.block == SIZE]
    assert len(brood) > SIZE / 2
    for asked in brood:
        seat, parent, child = asked.memo, members[asked.memo], children[asked.trial - SIZE]
        mutants = [
            base + 0.9 * (plus - minus)
            for other, plus, minus in permutations(np.delete(members, seat, axis=0), 3)
            for base in {
                "rand": [other],
                "best": [best],
                "current-to-pbest": [parent + 0.9 * (lead - parent) for lead in (best, second)],
            }[mutation]
        ]
        assert np.abs(np.clip(mutants, -5, 5) - child).max(axis=1).min() < 1e-9
    assert (np.abs(children) == 5).any()


def test_with_no_crossover_exactly_one_parameter_changes():
    members, _, children, _ = first_brood(variant="rand/1/bin", CR=0)
    assert (~np.isclose(members, children)).sum(axis=1).tolist() == [1] * SIZE


def test_exponential_crossover_changes_one_run_of_parameters():
    members, _, children, _ = first_brood(variant="rand/1/exp", CR=0.6)
    changed = ~np.isclose(members, children)
    assert ((changed != np.roll(changed, 1, axis=1)).sum(axis=1) <= 2).all()
    assert len(set(changed.sum(axis=1))) > 1


def test_a_child_competes_with_its_parent_or_with_the_worst():
    _, scores, _, history = first_brood(variant="rand/1/bin")
    duels = sorted(map(min, scores[:SIZE], scores[SIZE:]))
    assert [trial.value for trial in inspect.population(history)] == duels

    _, scores, _, history = first_brood(variant="rand/1/bin", rival="worst")
    assert [trial.value for trial in inspect.population(history)] == sorted(scores)[:SIZE] != duels


def test_schedules_count_in_populations():
    weight, crossover = Exponential(0.8, 0.2, 0.1), Inverse(0.8, 0.2, 0.1)
    *_, history = first_brood(variant="rand/1/bin", F=weight, CR=crossover)
    assert inspect.search_at(history).rates() == pytest.approx({"F": 0.6912, "CR": 0.7}, abs=1e-4)


def test_it_never_restarts():
    history = simulate(DE(variant="best/1/bin", population=SIZE), sphere, SPACE, trials=600)
    moments = range(100, history.seq, 200)
    worst = [inspect.population(history.at(seq))[-1].value for seq in moments]
    assert all(later <= earlier for earlier, later in pairwise(worst))


def test_seats_know_their_worst_whatever_came_before():
    rng, seats, scores = np.random.default_rng(0), Seats(6, 1), {}
    for trial in range(500):
        score = scores[trial] = Score(0.0, (float(rng.integers(5) - trial // 20),))
        parent = int(rng.integers(6)) if rng.random() < 0.3 else None
        best = sorted([*seats.trials, trial], key=lambda x: (scores[x], -x))[:6]
        seats.offer(trial, b"", score, parent, None)
        ranked = [seats.trials[seat] for seat in seats.ranked()]
        assert ranked == sorted(seats.trials, key=lambda x: (scores[x], -x))
        assert parent is not None or ranked == best
