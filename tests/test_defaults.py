import pytest

import evolog
from evolog import Float
from evolog.api import defaults
from evolog.inspect import population
from evolog.strategies import Bayes

SPACE = {"x": Float(-1, 1), "y": Float(-1, 1)}


def bowl(params):
    return sum(x * x for x in params.values())


def search(log, trials, until, space=SPACE, **options):
    """Give a run a budget, and end it early."""
    return evolog.optimize(
        bowl, space, trials=trials, log=log, seed=0, stop=lambda p: p.trials >= until, **options
    )


def choices(history):
    return [(e.name, e.automatic) for e in history.events if e.kind == "strategy_set"]


@pytest.mark.parametrize(
    ("size", "trials", "name"),
    [
        (3, defaults.FEW_PARAMETERS_TRIALS, "bayes"),
        (3, defaults.FEW_PARAMETERS_TRIALS + 1, "de"),
        (4, defaults.BAYES_TRIALS, "bayes"),
        (4, defaults.BAYES_TRIALS + 1, "de"),
        (4, None, "de"),
    ],
)
def test_the_budget_picks_the_strategy_and_the_log_says_so(size, trials, name, tmp_path):
    search(tmp_path / "run.db", trials, until=1, space={f"x{i}": Float(0, 1) for i in range(size)})
    assert choices(evolog.replay(tmp_path / "run.db")) == [(name, True)]


def test_a_vast_space_or_many_goals_go_to_de():
    vast = {f"x{i}": Float(0, 1) for i in range(defaults.BAYES_PARAMETERS + 1)}
    goals = {f"goal {i}": "minimize" for i in range(defaults.BAYES_GOALS + 1)}
    assert search(None, 20, until=0, space=vast).strategy.name == "de"
    assert search(None, 20, until=0, goal=goals).strategy.name == "de"


def test_the_choice_is_kept_on_resume(tmp_path):
    search(tmp_path / "small.db", 6, until=6)
    resumed = search(tmp_path / "small.db", defaults.HANDOVER_TRIALS, until=12)
    assert choices(resumed) == [("bayes", True)]
    assert [t.params for t in resumed.trials] == [t.params for t in search(None, 12, 12).trials]

    search(tmp_path / "large.db", 5000, until=3)
    assert choices(search(tmp_path / "large.db", 6, until=6)) == [("de", True)]


def test_a_budget_far_beyond_bayes_hands_the_history_to_de(tmp_path):
    log = tmp_path / "run.db"
    before = search(log, 20, until=20)
    handed = search(log, defaults.HANDOVER_TRIALS + 1, until=21)
    assert before.best.id in [trial.id for trial in population(handed)]

    resumed = search(log, 40, until=40)
    assert choices(resumed) == [("bayes", True), ("de", True)]
    assert evolog.verify(log).ok


def test_a_named_strategy_is_never_handed_over(tmp_path):
    search(tmp_path / "run.db", 3, until=3, strategy=Bayes())
    assert choices(search(tmp_path / "run.db", 5000, until=4)) == [("bayes", False)]


async def test_asks_from_outside_start_with_bayes():
    async with evolog.open_run(None, SPACE) as run:
        await run.ask()
        assert choices(run.history) == [("bayes", True)]
