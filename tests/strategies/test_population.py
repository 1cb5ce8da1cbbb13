import math

import numpy as np
import pytest

from evolog.engine.state.goals import Score
from evolog.engine.strategy import Scored
from evolog.strategies.population import Population


def add(population, trial, *losses, violation=0.0, replaces=None):
    score = Score(violation, tuple(map(float, losses)))
    left = population.add(Scored(trial, {}, None, score, replaces=replaces), np.zeros(1))
    return left and left.trial


def ranked(population):
    return [member.trial for member in population.ranked()]


def filled(*rows, size):
    population = Population(size, len(rows[0]))
    return population, [add(population, trial, *losses) for trial, losses in enumerate(rows)]


def test_the_worst_leaves_even_if_it_has_just_come():
    population, left = filled([3], [math.inf], [1], [5], size=2)
    assert left == [None, None, 1, 3]
    assert ranked(population) == [2, 0]


@pytest.mark.parametrize("goals", [1, 2, 3])
def test_feasible_members_rank_first_and_then_the_nearly_feasible(goals):
    population = Population(3, goals)
    add(population, 0, *[-9] * goals, violation=2.0)
    add(population, 1, *[9] * goals)
    add(population, 2, *[0] * goals, violation=1.0)
    assert ranked(population) == [1, 2, 0]


def test_on_a_plateau_the_oldest_leaves():
    population, left = filled([1], [1], [1], size=2)
    assert (left[-1], ranked(population)) == (0, [2, 1])


@pytest.mark.parametrize("goals", [1, 2])
def test_a_repeat_takes_the_place_of_its_lucky_first_sample(goals):
    population, _ = filled([0] * goals, [2] * goals, size=2)
    assert add(population, 2, *[3] * goals, replaces=0) is None
    assert ranked(population) == [1, 2]
    assert population.get(0) is None


def test_of_two_goals_the_point_that_covers_least_leaves():
    population, left = filled([0, 10], [10, 0], [3, 3], [2.9, 6], size=3)
    assert left[-1] == 3
    assert ranked(population)[-1] == 2


def test_of_three_goals_a_crowded_point_leaves_and_the_corners_stay():
    corners = [[0, 9, 9], [9, 0, 9], [9, 9, 0]]
    _, left = filled(*corners, [4, 4, 4], [3.9, 4.5, 4.5], size=4)
    assert left[-1] == 4


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("goals", [2, 3, 5])
def test_the_ranking_agrees_with_dominance_under_ties_and_extremes(goals):
    rng, population = np.random.default_rng(goals), Population(8, goals)
    values = [-1.7e308, 0.0, 1e-320, 1.0, 2.0, 1.7e308, math.inf, math.inf]
    scores = []
    for trial in range(150):
        violation = rng.choice([0, 0, 0, 1, math.inf]).item()
        scores.append(Score(violation, tuple(rng.choice(values, goals).tolist())))
        present = [*ranked(population), trial]
        counts = {t: sum(scores[o].dominates(scores[t]) for o in present) for t in present}
        left = add(population, trial, *scores[-1].losses, violation=violation)

        assert left is None or counts[left] == max(counts.values())
        after = [counts[member] for member in ranked(population)]
        assert after == sorted(after)
    assert len(population) == 8
