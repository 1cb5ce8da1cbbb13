"""The strategy: its settings, the facts that it keeps, and how it turns them into a proposal."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar, Literal

import numpy as np
from numpy.random import Generator

from evolog import checks
from evolog.engine.state.goals import Score
from evolog.engine.strategy import (
    Curve,
    Dropped,
    Fact,
    Failed,
    Moved,
    Problem,
    Proposal,
    Pruned,
    Scored,
    Search,
    Started,
    Strategy,
)
from evolog.space import Point, Units
from evolog.strategies.bayes.allowed import Near, best_allowed
from evolog.strategies.bayes.bands import into_band
from evolog.strategies.bayes.blas import on_one_thread
from evolog.strategies.bayes.branches import branches, neglected
from evolog.strategies.bayes.cube import Cube
from evolog.strategies.bayes.evidence import (
    Evidence,
    Record,
    is_finite,
    without_blowups,
    without_penalties,
)
from evolog.strategies.bayes.question import Belief, Question, modelled
from evolog.strategies.guide import Guide
from evolog.strategies.misses import Misses
from evolog.strategies.repair import Sample
from evolog.strategies.sampling import latin_hypercube
from evolog.strategies.schedules import Rate, check_rate, rate_at
from evolog.strategies.settings import check

if TYPE_CHECKING:
    from evolog.strategies.bayes.sources import Source

INITIAL = 4
"""The size of the default initial design. Even so few results let the model beat a blind draw."""
MIDDLE = 0.1
"""The share of each number's range, around its middle, that a run's first point lies in."""
STRETCH = 1.5
"""The rest are drawn from a range this much wider, and clipped: slopes show best at the bounds."""
GUIDED = 3
"""The design's size where there are earlier runs, besides any leads. They choose all but one."""
WARY_EVERY = 3
"""One ask in this many heeds earlier runs only if the results bear them out. So misleading ones
cost little, even where they lead to a plateau on which no result can show them wrong."""
BOLDNESS = 0.15
"""Every other ask adds this to xi, so that tiny gains at a local optimum don't hold the search."""
REFIT_SHARE = 0.06
"""The kernels are fitted again once this share of the records is new."""
MAX_PENDING = 128
"""How many of the latest points in flight the model allows for."""


class Bayes(Strategy, frozen=True, kw_only=True):
    """Bayesian optimization, for objectives so costly that a run has a few hundred trials at most.

        evolog.minimize(loss, space, trials=60, strategy=Bayes())
        Bayes(acquisition="ucb", kappa=Exponential(3.0, 1.0, 0.2))   # explore, then exploit

    A schedule's time is the number of results, counted in initial designs.
    """

    revision: ClassVar[int] = 2
    learns: ClassVar[bool] = True

    acquisition: Literal["ei", "ucb"] = "ei"
    """Expected improvement, or the upper confidence bound."""
    xi: Rate = 0.0
    """For "ei": the least improvement that counts, in standard deviations of the results."""
    kappa: Rate = 2.0
    """For "ucb": how many of the model's deviations to hope for."""
    kernel: Literal["matern", "rbf"] = "matern"
    """Matérn 3/2, or the radial basis function, which expects a smoother objective."""
    initial: int | None = None
    """How many points come before the model does. Those that the user gives count too."""

    def __post_init__(self) -> None:
        check(self, "acquisition", checks.one_of, "ei", "ucb")
        check_rate(self, "xi", 0)
        check_rate(self, "kappa", 0)
        check(self, "kernel", checks.one_of, "matern", "rbf")
        if self.initial is not None:
            check(self, "initial", checks.count, 2)

    def start(self, problem: Problem) -> "BayesSearch":
        return BayesSearch(self, problem)


class BayesSearch(Search):
    """A Latin hypercube first, then one point at a time from a model made afresh for each ask.

    A memo holds the kernels that were fitted or, in a list, the trial of a near miss.
    """

    slow = True

    def __init__(self, settings: Bayes, problem: Problem) -> None:
        self._settings, self._problem = settings, problem
        self._cube = Cube(problem.space)
        self._branches = branches(self._cube)
        self._initial = settings.initial or INITIAL
        self._guide, guided = Guide(problem), settings.initial or GUIDED + len(problem.leads)
        self._opening = guided if problem.lessons else self._initial
        self._evidence = Evidence()
        self._pending: dict[int, Units] = {}
        self._curves: dict[int, Curve] = {}
        self._results = 0
        self._kernels: dict[str, list[float]] = {}
        self._new_records = 0
        self._sample, self._misses = Sample(problem), Misses()
        self._best: Score | None = None

    def propose(self, rng: Generator) -> Sequence[Proposal]:
        if unplanned := self._unplanned():
            return [*map(Proposal, self._first_points(unplanned, rng))]
        return [self._retry() or self._most_promising(rng)]

    def instead(self, refused: Proposal, near: Near, rng: Generator) -> list[Proposal] | None:
        """The model knows nothing of `allow`, so the allowed points are searched by sampling."""
        if self._unplanned():
            return None
        kernels = self._kernels | (refused.memo if isinstance(refused.memo, dict) else {})
        question = self._question()._replace(kernels=kernels, refit=False)
        row = best_allowed(question, self._cube, self._cube.encode(refused.point), near, rng)
        return None if row is None else [Proposal(self._problem.space.point_of(row), refused.memo)]

    def observe(self, fact: Fact) -> None:
        if isinstance(fact, Moved):
            return
        self._guide.observe(fact)
        if isinstance(fact, Started):
            self._pending[fact.trial] = self._cube.encode(fact.point)
            if isinstance(fact.memo, list):
                self._misses.retried(fact.trial, *fact.memo)
            elif fact.memo:
                self._kernels |= fact.memo
                self._new_records = 0
            return
        self._pending.pop(fact.trial, None)
        if not isinstance(fact, Scored):
            self._misses.ended(fact)
        elif self._sample.is_of_use:
            self._note_constraints(fact)
        if isinstance(fact, Scored) and fact.replaces is not None:
            self._evidence.discard(fact.replaces)
        if isinstance(fact, Scored | Pruned | Failed):
            self._results += fact.trial >= 0 and fact.trial not in self._evidence
            self._evidence.add(fact.trial, self._record(fact))
            self._new_records += 1
        elif isinstance(fact, Dropped):  # as after a pause
            self._evidence.discard(fact.trial)

    def traced(self, trial: int, curve: Curve) -> None:
        self._curves[trial] = tuple(report for report in curve if math.isfinite(report[1]))

    def rates(self) -> Mapping[str, float]:
        name = "xi" if self._settings.acquisition == "ei" else "kappa"
        return {name: rate_at(getattr(self._settings, name), self._results / self._initial)}

    def belief(self, points: Sequence[Point]) -> Belief | None:
        """The model of the first loss at these points, as the next `propose` would have it.

        None before the first result.
        """
        if not any(record.score for record in self._evidence.records()):
            return None
        rows = np.reshape([self._cube.encode(p) for p in points], (-1, self._cube.dimensions))
        return on_one_thread(self._question().belief, rows)

    def _record(self, fact: Scored | Pruned | Failed) -> Record:
        row, curve = self._cube.encode(fact.point), self._curves.pop(fact.trial, ())
        if isinstance(fact, Scored) and is_finite(fact.score):
            return Record(row, fact.score, fact.excesses, fact.samples, curve=curve)
        if isinstance(fact, Pruned) and math.isfinite(fact.loss):
            # Only the first goal is reported. The model fills in the others.
            losses = (fact.loss, *[0.0] * (self._problem.goals - 1))
            curve = curve or ((fact.step, fact.loss),)
            return Record(row, Score(0.0, losses), pruned_at=fact.step, curve=curve)
        return Record(row)

    def _unplanned(self) -> int:
        """How many points are to be drawn before the model has its say."""
        return max(self._opening - self._begun(), int(not self._can_steer()))

    def _begun(self) -> int:
        return self._results + len(self._pending)

    def _first_points(self, size: int, rng: Generator) -> list[Point]:
        """The guide's next point, or else a Latin hypercube.

        One point lies near the middle, which is nearest to all else: a cold start's first, and a
        guided one's last, in case its guide has led it astray.
        """
        if self._guide.is_of_use:
            has_middle = self._begun() == self._opening - 1
            if not has_middle and (points := self._guide.points(rng, 1)):
                return points
        else:
            has_middle = not (self._begun() or self._evidence.records())
        design, widths = latin_hypercube(rng, size, self._cube.dimensions), np.full(size, STRETCH)
        widths[0] = MIDDLE if has_middle else STRETCH
        stretched = 0.5 + widths[:, None] * (design - 0.5)
        return self._problem.space.decode(np.where(self._cube.unordered, design, stretched))

    def _can_steer(self) -> bool:
        """Whether a trial has a score and another ended otherwise, so that points differ."""
        return len({record.score for record in self._evidence.records()}) > 1

    def _note_constraints(self, fact: Scored) -> None:
        row, self._best = self._cube.encode(fact.point), min(fact.score, self._best or fact.score)
        self._sample.add(row, fact.excesses)
        self._misses.scored(fact, row, self._best, self._best)

    def _retry(self) -> Proposal | None:
        """The latest near miss, repaired."""
        for trial, miss in [*self._misses.waiting.items()][-1:]:
            if point := self._repaired(miss.row, miss.excesses):
                return Proposal(point, [trial])
        return None

    def _repaired(self, row: Units, excesses: tuple[float, ...] | None = None) -> Point | None:
        if not self._sample.is_of_use:
            return None
        repaired = on_one_thread(into_band, self._sample, row, excesses)
        point = None if repaired is None else self._cube.decode(repaired)
        return None if point is None or self._problem.taken(point) else point

    def _most_promising(self, rng: Generator) -> Proposal:
        question = self._question()
        branch = neglected(self._cube, self._branches, question.records, question.pending, rng)
        proposal = self._answer(question._replace(branch=branch), rng)
        is_used_up = branch and self._problem.taken(proposal.point)
        return self._answer(question, rng) if is_used_up else proposal

    def _answer(self, question: Question, rng: Generator) -> Proposal:
        rows, fitted, used = on_one_thread(question.ranked, rng)
        rng.bit_generator.state = used.bit_generator.state  # it may have been a copy
        free = (point for point in map(self._cube.decode, rows) if not self._problem.taken(point))
        point = next(free, self._cube.decode(rows[0]))
        return Proposal(self._repaired(self._cube.encode(point)) or point, fitted or None)

    @cached_property
    def _sources(self) -> "list[Source]":
        lessons = self._problem.lessons
        return on_one_thread(modelled, self._cube.lattice(), lessons) if lessons else []

    def _question(self) -> Question:
        records = without_blowups(without_penalties(self._evidence.records()))
        settings, (rate,) = self._settings, self.rates().values()
        if settings.acquisition == "ei" and self._begun() % 2 == 0:
            rate += BOLDNESS
        return Question(
            self._cube.lattice(),
            records,
            list(self._pending.values())[-MAX_PENDING:],
            settings.kernel,
            self._kernels,
            self._new_records >= REFIT_SHARE * len(records),
            settings.acquisition,
            rate,
            branch={},
            sources=self._sources,
            is_wary=self._begun() % WARY_EVERY == 0,
        )
