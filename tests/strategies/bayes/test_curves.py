import numpy as np
import pytest

from evolog.engine.state.goals import Score
from evolog.strategies.bayes.curves import forecast
from evolog.strategies.bayes.evidence import Record
from evolog.strategies.bayes.stand_ins import final_losses

NUMBERS = np.zeros(2, bool)
REACHED = [40] * 6 + [12] * 6 + [3] * 18


def sample(seed, scale=1.0, offset=0.0):
    """Curves that cross: the second axis makes a slow start, and has no part in the end."""
    units = np.random.default_rng(seed).random((len(REACHED), 2))
    whole = offset + scale * (units[:, :1] + 6 * units[:, 1:] / np.arange(1, 41))
    curves = [tuple(enumerate(row[:n], 1)) for row, n in zip(whole, REACHED, strict=True)]
    return units, curves, np.array(REACHED) == 40, whole[:, -1]


@pytest.mark.parametrize("seed", range(5))
def test_a_forecast_beats_the_last_report_and_is_less_sure_of_a_short_curve(seed):
    units, curves, finished, ends = sample(seed)
    belief = forecast(units, NUMBERS, curves, finished)
    errors, plain = belief.losses() - ends, np.array([curve[-1][1] for curve in curves]) - ends
    assert errors[finished] == pytest.approx(0)
    assert errors[12:].std() < plain[12:].std() / 2
    assert 0 == belief.deviations[:6].max() < belief.deviations[6:12].mean()
    assert belief.deviations[6:12].mean() < belief.deviations[12:].mean()


@pytest.mark.parametrize(("scale", "offset"), [(1e-9, 0), (1e9, -1e12)])
def test_the_units_do_not_matter(scale, offset):
    def ends(*arguments):
        units, curves, finished, _ = sample(0, *arguments)
        return forecast(units, NUMBERS, curves, finished).losses()

    assert (ends(scale, offset) - offset) / scale == pytest.approx(ends(), abs=1e-6)


def test_reports_beyond_the_horizon_play_no_part():
    curves = [((1, 3.0), (2, 2.0), (9, 0.0)), ((1, 3.0), (2, 1.0))]
    belief = forecast(np.eye(2), NUMBERS, curves, [True, True], horizon=2)
    assert belief.losses() == pytest.approx([2, 1])


def test_stand_ins_are_in_the_units_of_the_results_and_typical_in_other_goals():
    units, curves, finished, ends = sample(0, scale=100)
    records = [
        Record(row, Score(0.0, (end / 100 - 1, 7.0)), curve=curve)
        if is_whole
        else Record(row, Score(0.0, (curve[-1][1], 0.0)), pruned_at=len(curve), curve=curve)
        for row, curve, is_whole, end in zip(units, curves, finished, ends, strict=True)
    ]
    added = Record(np.zeros(2), Score(0.0, (5.0, 7.0)))
    losses, shares = final_losses([*records, added], NUMBERS)
    assert np.abs(losses[:-1, 0] - (ends / 100 - 1)).mean() < 0.2
    assert (losses[-1, 0], {*losses[:, 1]}) == (5.0, {7.0})
    assert shares[:6].tolist() == [1.0] * 6
    assert shares[6:-1].min() > 1
