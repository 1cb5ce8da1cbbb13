import numpy as np
import pytest

from evolog.engine.state.goals import Score
from evolog.strategies.bayes.evidence import Record, without_blowups


def record(*losses, violation=0.0, pruned_at=None):
    return Record(np.zeros(1), Score(violation, losses), pruned_at=pruned_at)


def blown_up(records):
    return [i for i, r in enumerate(without_blowups(records)) if r.score is None]


@pytest.mark.parametrize(
    ("losses", "expected"),
    [
        ([3, 1e3, 1, 2, 1e300, 4], [1, 4]),
        ([1, 10, 100, 1e3, 1e4, 1e5], []),
        ([1, 2, 3, 1e3, 2e3, 3e3], []),
        ([1, 1, 1, 1, 1, 2], []),
        ([], []),
    ],
    ids=["spikes", "a long tail", "half of all", "a plateau", "none"],
)
def test_only_a_few_losses_beyond_a_wide_gap_have_blown_up(losses, expected):
    assert blown_up([record(loss) for loss in losses]) == expected


def test_a_huge_loss_stands_if_it_could_be_an_answer():
    assert not blown_up([*(record(x, violation=1.0) for x in range(5)), record(1e9)])
    assert not blown_up([*(record(x, 5.0) for x in range(5)), record(1e9, 0.0)])
