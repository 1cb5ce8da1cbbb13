import numpy as np
import pytest

from evolog import Choice, Float, Int
from evolog.space import Space
from evolog.strategies.ga.genome import Genome

ROWS = 2000


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def alike(parameter, genes):
    return Genome(Space({f"g{gene}": parameter for gene in range(genes)}))


def crossed(rng, genome, first, second, mixing):
    return genome.cross(rng, np.tile(first, (ROWS, 1)), np.tile(second, (ROWS, 1)), mixing)


def mutants(rng, parameter, value):
    space = Space({"g": parameter})
    rows = np.tile(space.encode(space.point({"g": value})), (ROWS, 1))
    return [space.params(point)["g"] for point in space.decode(Genome(space).mutate(rng, rows, 0))]


def test_uniform_crossover_takes_each_choice_whole_from_either_parent(rng):
    children = crossed(rng, alike(Choice(list("abcde")), 6), [0.1] * 6, [0.9] * 6, "uniform")
    assert set(children.ravel()) == {0.1, 0.9}
    assert len(np.unique(children, axis=0)) == 2**6


@pytest.mark.parametrize(
    ("mixing", "expected"),
    [
        ("one-point", "abbb aabb aaab"),
        ("two-point", "baaa abaa aaba aaab bbaa abba aabb baab bbba abbb babb bbab"),
    ],
)
def test_crossover_at_cuts_keeps_neighbours_together_and_cuts_anywhere(rng, mixing, expected):
    children = crossed(rng, alike(Choice([0, 1]), 4), [0.25] * 4, [0.75] * 4, mixing)
    patterns = {"".join("ab"[int(gene > 0.5)] for gene in child) for child in children}
    assert patterns == set(expected.split())


def test_sbx_puts_numbers_on_both_sides_of_a_parent_and_leaves_shared_ones(rng):
    children = crossed(rng, alike(Float(0, 1), 2), [0.4, 0.7], [0.6, 0.7], "uniform")
    assert np.mean(abs(children[:, 0] - 0.5) < 0.1) == pytest.approx(0.5, abs=0.05)
    assert 0 <= children.min() <= children.max() <= 1
    assert set(children[:, 1]) == {0.7}


def test_a_gene_that_one_parent_lacks_comes_from_the_other(rng):
    children = crossed(rng, alike(Float(0, 1), 2), [np.nan, 0.2], [0.6, np.nan], "uniform")
    assert (children == [0.6, 0.2]).all()


def test_a_choice_mutates_to_each_other_value_equally(rng):
    values = mutants(rng, Choice(list("abcd")), "b")
    assert [values.count(v) / ROWS for v in "abcd"] == pytest.approx([1 / 3, 0, 1 / 3, 1 / 3], 0.15)


@pytest.mark.parametrize(
    ("parameter", "value", "neighbours"),
    [
        (Int(1, 10, step=3), 1, {4}),
        (Int(1, 1000, log=True), 1, {2}),
        (Int(1, 1000, log=True), 1000, {999}),
        (Int(0, 1), 1, {0}),
        (Float(0, 1, step=0.1), 0.6, {0.5, 0.7}),
    ],
)
def test_a_stepped_number_always_moves_and_can_move_by_one_step(rng, parameter, value, neighbours):
    values = set(mutants(rng, parameter, value))
    assert value not in values
    assert neighbours <= values


@pytest.mark.parametrize("value", [0.0, 0.5, 1.0])
def test_a_number_mutates_by_fine_steps_and_wide_ones_also_from_a_bound(rng, value):
    steps = abs(np.array(mutants(rng, Float(0, 1), value)) - value)
    assert np.mean(steps > 0) > 0.99
    assert np.mean(steps < 1e-4) > 0.1
    assert np.mean(steps > 0.1) > 0.05


def test_mutation_mostly_changes_one_gene_and_never_a_fixed_or_inactive_one(rng):
    space = Space({"fixed": Int(3, 3), **{f"g{gene}": Choice([0, 1]) for gene in range(20)}})
    rows = np.tile([np.nan] + [0.25] * 19, (ROWS, 1))
    children = Genome(space).mutate(rng, rows, 0)
    changed = (children == 0.75).sum(axis=1)
    np.testing.assert_array_equal(children[:, 0], rows[:, 0])
    assert (changed.min(), np.median(changed)) == (1, 1)
    assert changed.max() > 5
