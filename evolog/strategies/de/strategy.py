"""DE's settings."""

from typing import ClassVar

from evolog import checks
from evolog.engine.strategy import Problem, Search, Strategy
from evolog.strategies.de.classic import VARIANTS, ClassicRound, Recipe
from evolog.strategies.de.portfolio import Portfolio
from evolog.strategies.de.seeds import FEWEST_MEMBERS
from evolog.strategies.guide import guided
from evolog.strategies.schedules import Rate, check_rate
from evolog.strategies.settings import check, title

CLASSIC_F, CLASSIC_CR = 0.5, 0.9
CLASSIC_MEMBERS_AN_AXIS, MOST_CLASSIC_MEMBERS = 10, 100


class DE(Strategy, frozen=True, kw_only=True):
    """Differential evolution with no generations: each result updates the population at once.

        evolog.minimize(loss, space, trials=5000, strategy=DE())
        DE(variant="rand/1/bin", F=0.7, CR=0.6, population=15)

    The default adapts its rates, screens children with a quadratic model, and restarts when
    it has converged. On a continuous space it also runs the local search that suits the objective:
    line searches, BFGS, SQP or CMA-ES. A classic variant does none of that.
    """

    revision: ClassVar[int] = 2
    learns: ClassVar[bool] = True

    variant: str = "adaptive"
    """Or a classic: "rand/1", "best/1" or "current-to-pbest/1", and then "/bin" or "/exp"."""
    population: int | None = None
    """The first population's size. By default it follows the number of parameters."""
    F: Rate | None = None
    """The weight of a difference, from 0 to 2. By default adapted, or 0.5 in a classic variant."""
    CR: Rate | None = None
    """The crossover rate, from 0 to 1. By default adapted, or 0.9 in a classic variant."""
    rival: str | None = None
    """Whom a classic variant's child must match to survive: "parent", the default, or "worst"."""

    def __post_init__(self) -> None:
        check(self, "variant", checks.one_of, "adaptive", *VARIANTS)
        if self.population is not None:
            check(self, "population", checks.count, FEWEST_MEMBERS)
        if self.F is not None:
            check_rate(self, "F", 0, 2)
        if self.CR is not None:
            check_rate(self, "CR", 0, 1)
        if self.rival is not None:
            check(self, "rival", checks.one_of, "parent", "worst")
        if self.rival == "parent" and self.variant == "adaptive":
            raise checks.refusal(
                title(self, "rival"),
                self.rival,
                "'worst', or name a variant such as 'rand/1/bin'",
            )

    def start(self, problem: Problem) -> Search:
        if self.variant == "adaptive":
            return guided(problem, Portfolio(problem, self.population, (self.F, self.CR)))
        usual_size = min(CLASSIC_MEMBERS_AN_AXIS * problem.space.dimensions, MOST_CLASSIC_MEMBERS)
        recipe = Recipe(
            variant=self.variant,
            size=self.population or max(usual_size, problem.batch),
            weight=CLASSIC_F if self.F is None else self.F,
            crossover=CLASSIC_CR if self.CR is None else self.CR,
            against_parent=self.rival != "worst",
        )
        return guided(problem, ClassicRound(problem, recipe))
