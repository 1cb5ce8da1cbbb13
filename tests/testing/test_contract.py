"""The contract must pass a sound strategy and catch each kind of broken one."""

import random

import pytest

import evolog
from evolog import UsageError
from evolog.engine.strategy import Proposal, Scored, Search, Strategy
from evolog.testing import check_strategy


class Climber(Strategy, frozen=True, kw_only=True):
    flaw: str = ""

    def start(self, problem):
        return Climbing(problem.space, self.flaw)


class Climbing(Search):
    def __init__(self, space, flaw):
        self.space, self.flaw = space, flaw
        self.best, self.calls = None, 0

    def propose(self, rng):
        self.calls += 1
        centre = self.space.encode(self.best.point) if self.best else 0.5
        steps = rng.normal(0, 0.3, (2, self.space.dimensions))
        if self.flaw == "proposing changes it":
            steps *= 1 + 1 / self.calls
        if self.flaw == "its own randomness":
            steps *= random.random()
        points = self.space.decode(centre + steps)
        if self.flaw == "out of bounds":
            points = [{**point, "x": 99.0 + rng.random()} for point in points]
        if self.flaw in ("nan", "inf"):
            points = [{**point, "x": float(self.flaw)} for point in points]
        memo = {"no JSON": object()}.get(self.flaw)
        return [] if self.flaw == "gives up" and self.best else [Proposal(p, memo) for p in points]

    def observe(self, fact):
        if isinstance(fact, Scored) and (not self.best or fact.score < self.best.score):
            self.best = fact

    def population(self):
        return [1] if self.flaw == "keeps the retracted" else [self.best.trial] * bool(self.best)


def test_a_sound_strategy_passes():
    check_strategy(Climber(), trials=15)


@pytest.mark.parametrize(
    ("flaw", "promise"),
    [
        ("proposing changes it", "go on as if never stopped"),
        ("its own randomness", "the same facts must give the same proposals"),
        ("out of bounds", "must be in the space"),
        ("no JSON", "memos must be plain JSON"),
        ("gives up", "each point of a space of six"),
        ("keeps the retracted", "retracted trial must leave"),
    ],
)
def test_a_broken_strategy_is_told_which_promise_it_breaks(flaw, promise):
    with pytest.raises(AssertionError, match=promise):
        check_strategy(Climber(flaw=flaw), trials=15)


def test_a_run_under_the_users_own_strategy_reads_without_it_and_resumes_with_it(log):
    def search(trials, **options):
        space = {"x": evolog.Float(0, 1)}
        return evolog.minimize(lambda p: p["x"], space, trials=trials, log=log, **options)

    assert search(5, strategy=Climber()).best == evolog.replay(log).best
    with pytest.raises(UsageError, match=r"'climber' is not one of evolog's.*Pass it yourself"):
        search(9)
    search(9, strategy=Climber())
    assert evolog.verify(log, strategies=[Climber]).checked == 9


@pytest.mark.parametrize("flaw", ["nan", "inf"])
def test_a_proposal_that_is_not_finite_is_refused(flaw):
    with pytest.raises(UsageError, match="'x' is infinite or NaN"):
        evolog.minimize(len, {"x": evolog.Float(0, 1)}, trials=1, strategy=Climber(flaw=flaw))
