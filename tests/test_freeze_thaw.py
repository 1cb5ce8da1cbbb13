"""Pausing: the engine's part under every kind of run, and FreezeThaw's choices."""

import asyncio
import json
import math
import shutil
import sys
from collections import Counter

import pytest

import evolog
from evolog import Choice, Float, UsageError, strategies
from evolog.api import ending, pace, summary
from evolog.api.defaults import REGISTRY
from evolog.engine.decide import verification
from evolog.engine.decide.commands import Cancel, Change, Offer, Retract, Stop, Tell
from evolog.engine.decide.proposals import Plan
from evolog.engine.outcome import Outcome
from evolog.engine.state.events import Planned
from evolog.evaluators import Command, Inline, Processes, Threads
from evolog.pruners import FreezeThaw, freeze_thaw
from evolog.stop import Patience, Time
from evolog.strategies import DE, GA, Bayes, Grid, Random
from evolog.testing import simulate
from evolog.testing.simulation import Simulation

SPACE = {"x": Float(0, 1), "y": Float(0, 1)}
STEPS = 12
PRUNER = FreezeThaw(steps=STEPS)
OPTIONS = {"pruner": PRUNER, "strategy": Random(), "seed": 0, "progress": False}


def loss(params, step=STEPS):
    return params["x"] + (1 + params["y"]) / step


def train(params, trial):
    for step in range(trial.step + 1, STEPS + 1):
        trial.report(step, loss(params, step))
    return loss(params)


def from_checkpoint(params, trial):
    """It fails unless its folder has just what it did before its pause."""
    file = trial.folder / "steps"
    done = json.loads(file.read_text()) if trial.step else []
    assert done == list(range(1, trial.step + 1))
    for step in range(trial.step + 1, STEPS + 1):
        file.write_text(json.dumps(done := [*done, step]))
        trial.report(step, loss(params, step))
    return loss(params)


async def from_checkpoint_async(params, trial):
    return from_checkpoint(params, trial)


def search(objective=train, trials=20, strategy=None, space=SPACE, **options):
    options = {"pruner": PRUNER, **options}
    return simulate(strategy or Random(), objective, space, trials=trials, **options)


def of_kind(history, kind):
    return [event for event in history.events if event.kind == kind]


def story(history):
    return [(t.params, t.status, t.value, t.reports) for t in history.trials]


def paused(history):
    return [trial.id for trial in history.trials if trial.status == "paused"]


def is_verified(history):
    return verification.verify(history, REGISTRY.rebuild, {}).ok


@pytest.mark.parametrize(
    ("objective", "evaluator"),
    [
        (from_checkpoint, Inline()),
        (from_checkpoint_async, None),
        (from_checkpoint, Threads()),
        (from_checkpoint, Processes()),
    ],
    ids=["inline", "tasks", "threads", "processes"],
)
def test_a_trial_goes_on_from_its_folder_and_no_step_is_paid_twice(objective, evaluator, log):
    concurrency = 1 if isinstance(evaluator, Inline) else 2
    history = evolog.minimize(
        objective, SPACE, trials=8, log=log, evaluator=evaluator, concurrency=concurrency, **OPTIONS
    )
    assert {trial.status for trial in history.trials} == {"paused", "done"}
    assert max(Counter((x.trial, x.step) for x in of_kind(history, "reported")).values()) == 1
    assert list(history.best.reports) == list(range(1, STEPS + 1))
    stints = of_kind(history, "frozen") + of_kind(history, "told")
    own = [x.duration for x in stints if x.trial == history.best.id]
    assert len(own) > 1
    assert history.best.duration == pytest.approx(sum(own))
    assert story(evolog.replay(log)) == story(history)


def test_a_table_has_the_paused_trials_and_their_time():
    pytest.importorskip("pandas")
    history = search(trials=6)
    frame = history.to_dataframe()
    assert frame["status"].tolist() == [trial.status for trial in history.trials]
    assert frame["duration"].tolist() == [trial.duration for trial in history.trials]


def test_a_program_goes_on_from_its_step(tmp_path, log):
    (program := tmp_path / "train.py").write_text(
        "import os, sys\n"
        "for step in range(int(os.environ['EVOLOG_STEP']) + 1, 4):\n"
        "    print('EVOLOG_REPORT', step, float(sys.argv[1]) + 1 / step, flush=True)\n"
        "print(sys.argv[1])\n"
    )
    command = Command([sys.executable, "-S", str(program), "{x}"])
    options = OPTIONS | {"pruner": FreezeThaw(steps=3)}
    history = evolog.minimize(command, {"x": Float(0, 9)}, trials=4, log=log, **options)
    assert len(paused(history)) == 3
    assert history.best.value == min(trial.params["x"] for trial in history.trials)
    steps = [x.step for x in of_kind(history, "reported") if x.trial == history.best.id]
    assert steps == [1, 2, 3]


def test_it_finds_the_best_of_its_points_for_a_part_of_the_steps():
    history = search(trials=60)
    assert history.best.value == min(loss(trial.params) for trial in history.trials)
    assert len(of_kind(history, "reported")) < 60 * STEPS / 3
    assert history.stop_reason == "budget"


def test_it_learns_that_slow_starters_end_best():
    def crossing(params, trial):
        for step in range(trial.step + 1, 53):
            trial.report(step, value := params["x"] + 8 * (1 - params["x"]) / step)
        return value

    history = search(crossing, 80, space={"x": Float(0, 1)}, pruner=FreezeThaw(steps=52))
    assert history.best.params["x"] < 0.1


@pytest.mark.parametrize("in_flight", [1, 4])
@pytest.mark.parametrize("name", strategies.__all__)
def test_every_strategy_can_be_paused_and_verified(name, in_flight):
    strategy = getattr(strategies, name)(**{"population": 6} if name in ("DE", "GA") else {})
    history = search(trials=24, strategy=strategy, in_flight=in_flight)
    assert len(history.trials) == 24
    assert history.best
    assert len(paused(history)) > 4
    assert is_verified(history)


@pytest.mark.parametrize("in_flight", [1, 3])
def test_a_resume_from_any_event_ends_the_same(in_flight):
    options = {"pruner": PRUNER, "ordered": in_flight, "stop": lambda x: x.trials >= 22}
    whole = Simulation(DE(population=5), SPACE).search(train, 99, in_flight, **options)
    assert [x.final for x in of_kind(whole, "thawed")].count(True) == 1
    for cut in [*range(5, whole.seq - 20, 11), *range(whole.seq - 20, whole.seq + 1)]:
        run = Simulation(DE(population=5), SPACE, events=whole.events[:cut])
        assert story(run.search(train, 99, in_flight, **options)) == story(whole), cut
    assert is_verified(run.history)


def test_an_ordered_run_is_the_same_whatever_the_timing():
    def run(timing):
        simulation = Simulation(GA(population=6), SPACE)
        simulation._durations.seed(timing)
        return simulation.search(train, 50, 4, pruner=PRUNER, ordered=True)

    first, *others = map(run, range(3))
    assert all(story(other) == story(first) for other in others)
    assert any(of_kind(other, "frozen") != of_kind(first, "frozen") for other in others)


def test_when_time_is_up_the_leader_alone_finishes():
    history = search(trials=999, stop=Time(12))
    (thawed,) = of_kind(history, "thawed")
    assert (thawed.trial, thawed.until, history.stop_reason) == (history.best.id, None, "time")
    assert len(paused(history)) == len(history.trials) - 1 > 2


def test_patience_begins_with_the_first_result():
    history = search(trials=200, stop=Patience(5))
    assert history.stop_reason == "patience"
    first = of_kind(history, "told")[0]
    assert not any(x.final for x in of_kind(history, "thawed") if x.seq < first.seq)
    assert len(history.trials) >= 45


def test_a_small_space_is_exhausted_with_a_best():
    space = {"x": Choice([0.3, 0.1, 0.2]), "y": Choice([0])}
    history = search(strategy=Grid(), space=space)
    assert (history.stop_reason, history.best.params["x"]) == ("exhausted", 0.1)


@pytest.mark.parametrize("options", [{"trials": 8}, {"trials": 99, "stop": lambda x: x.trials > 7}])
@pytest.mark.parametrize("flaw", ["raises", "infeasible", "prunes"])
def test_a_leader_that_comes_to_nothing_gives_way_to_the_next(flaw, options):
    leader = search(**options).best.id

    def flawed(params, trial):
        value = train(params, trial)
        if trial.id == leader and flaw != "infeasible":
            return trial.prune() if flaw == "prunes" else 1 / 0
        return {"value": value, "size": float(trial.id == leader)}

    history = search(flawed, constraints={"size": (None, 0.5)}, **options)
    expected = {"raises": "failed", "infeasible": "done", "prunes": "pruned"}[flaw]
    assert history.trials[leader].status == expected
    assert history.best.id != leader


def test_an_objective_that_starts_again_makes_the_same_search():
    def forgetful(params, trial):
        for step in range(1, STEPS + 1):
            trial.report(step, loss(params, step))
        return loss(params)

    assert story(search(forgetful, 50)) == story(search(train, 50))


@pytest.mark.parametrize(
    "steps",
    [range(STEPS), range(5, 13, 5), range(1, 4), range(1, 40), [-3, 0, 12], [], [1, 2, 1, 2]],
    ids=str,
)
def test_any_steps_will_do(steps):
    def odd(params, trial):
        for step in steps:
            trial.report(step, params["x"])
        return params["x"]

    history = search(odd, strategy=Bayes(), trials=8)
    assert history.best.value == min(trial.params["x"] for trial in history.trials)


@pytest.mark.parametrize("value", [math.nan, math.inf, -math.inf, 1e308, -1e308, 0.0])
def test_odd_reports_do_no_harm(value):
    def diverging(params, trial):
        for step in range(trial.step + 1, STEPS + 1):
            trial.report(step, value if trial.id % 3 == 0 else loss(params, step))
        return loss(params)

    assert search(diverging, strategy=Bayes(), trials=10).best


def test_a_long_run_keeps_its_model_small(monkeypatch):
    monkeypatch.setattr(freeze_thaw, "MOST_COURSES", 30)
    history = search(trials=100)
    assert history.best.value == min(loss(trial.params) for trial in history.trials)


def test_repeats_of_a_noisy_run_are_not_paused():
    def noisy(params, trial):
        return train(params, trial) + trial.seed % 100 / 1e4

    history = search(noisy, 60, noisy=True)
    assert {t.status for t in history.trials if t.origin == "repeat"} == {"done"}
    assert history.best.samples > 1
    assert is_verified(history)


def test_several_goals_are_paused_by_the_first():
    def both(params, trial):
        return {"gain": -train(params, _Negated(trial)), "y": params["y"]}

    history = search(both, 14, Bayes(), goal={"gain": "maximize", "y": "minimize"})
    assert history.best.value == max(-loss(trial.params) for trial in history.trials)
    assert is_verified(history)


class _Negated:
    def __init__(self, trial):
        self.step, self.report = trial.step, lambda step, x: trial.report(step, -x)


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize("strategy", [DE(population=5), Bayes()], ids=["de", "bayes"])
def test_a_paused_trial_can_be_cancelled_retracted_or_told(strategy, ordered):
    run = Simulation(strategy, SPACE)
    run.run(train, 10, 3, pruner=PRUNER, ordered=ordered)
    cancelled, retracted, told = paused(run.history)[-3:]
    run.send(Cancel(cancelled))
    run.send(Retract(retracted, "a typo"))
    run.send(Tell(told, Outcome.of(7.0)))
    history = run.search(train, 14)
    statuses = [history.trials[id].status for id in (cancelled, retracted, told)]
    assert statuses == ["abandoned", "abandoned", "done"]
    assert history.best.id != told
    assert is_verified(history)


def test_a_trial_that_is_cancelled_while_it_is_being_chosen_stays_so():
    class Overtaken(FreezeThaw):
        def thaw(self, *question):
            trial = super().thaw(*question)
            if not cancelled and trial is not None:
                cancelled.append(run.send(Cancel(trial)))
            return trial

    run, cancelled = Simulation(Random(), SPACE), []
    history = run.search(train, 6, pruner=Overtaken(steps=STEPS))
    assert history.trials[cancelled[0]].status == "abandoned"
    assert history.best


def test_stop_takes_nothing_up_and_the_next_search_does():
    run = Simulation(Random(), SPACE)
    run.run(train, 6, pruner=PRUNER)
    run.send(Stop())
    assert (run.finish().stop_reason, len(paused(run.history))) == ("asked", 6)
    assert ending.remarks(run.history, 0).endswith("run again with trials=6.")
    assert pace.seconds_each(run.state, run.state.seq - 1) == pytest.approx(run.now / 6)
    assert run.search(train, 6).best


def test_a_retracted_best_is_replaced():
    run = Simulation(Random(), SPACE)
    done = [t.id for t in run.search(train, 8, pruner=PRUNER).trials if t.status == "done"]
    for trial in done:
        run.send(Retract(trial, ""))
    assert run.search(train, 8).best.id not in done
    assert is_verified(run.history)


@pytest.mark.parametrize("strategy", [Random(), strategies.Tracker()], ids=["random", "tracker"])
def test_paused_trials_wait_for_their_own_epoch(strategy):
    run = Simulation(strategy, SPACE, tag="old")
    run.run(train, 8, 2, pruner=PRUNER)
    run.send(Change(tag="new"))
    history = run.search(train, 16)
    assert {history.trials[x.trial].epoch for x in of_kind(history, "thawed")} == {1}
    run.send(Change(tag="old"))
    assert run.search(train, 16).best.epoch == 0
    assert is_verified(run.history)


def test_an_edited_objective_never_goes_on_from_the_old_ones_work(log):
    def interrupted(params, trial):
        if trial.id == 4:
            raise KeyboardInterrupt
        return train(params, trial)

    with pytest.raises(KeyboardInterrupt):
        evolog.minimize(interrupted, SPACE, trials=8, log=log, **OPTIONS)
    history = evolog.minimize(train, SPACE, trials=8, log=log, **OPTIONS)
    assert (history.epoch, paused(history)[:4]) == (1, [0, 1, 2, 3])
    assert min(x.trial for x in of_kind(history, "thawed")) > 4


def test_it_is_logged_and_its_trials_outlast_a_move_a_fork_and_another_pruner(log, tmp_path):
    def again(log, trials, **options):
        return evolog.minimize(
            from_checkpoint, SPACE, trials=trials, log=log, progress=False, **options
        )

    first = again(log, 6, strategy=Random(), seed=0, pruner=PRUNER)
    assert story(again(log, 6)) == story(first)
    assert f"{len(paused(first))} paused" in summary.facts(first)["Trials"]
    frozen = of_kind(first, "frozen")[0]
    moments = [evolog.replay(log, upto=frozen.seq + n).trials[0].status for n in (-1, 0)]
    assert moments == ["running", "paused"]

    evolog.fork(log, fork := tmp_path / "fork.db", upto=of_kind(first, "thawed")[0].seq - 1)
    shutil.copy(fork, plain := tmp_path / "plain.db")
    assert story(again(fork, 6)) == story(first)
    assert [t.status for t in again(plain, 7, pruner=False).trials] == ["paused"] * 6 + ["done"]

    with evolog.connect(log) as run:
        for trial in {*range(6)} - {*paused(first)}:
            run.retract(trial)
    moved = again(log, 6, folders=tmp_path / "elsewhere")
    assert moved.best.folder.is_relative_to(tmp_path / "elsewhere")
    assert not [trial for trial in moved.trials if trial.status == "failed"]
    assert evolog.verify(log).ok


def test_with_no_budget_the_default_strategy_is_bayes():
    options = OPTIONS | {"strategy": None, "stop": lambda progress: progress.trials > 2}
    assert evolog.minimize(train, SPACE, **options).strategy.name == "bayes"


def test_the_model_runs_off_the_loop():
    class Watched(FreezeThaw):
        def thaw(self, *question):
            with pytest.raises(RuntimeError, match="no running event loop"):
                asyncio.get_running_loop()
            return super().thaw(*question)

    async def host():
        async with evolog.open_run(None, SPACE, strategy=Random()) as run:
            return await run.optimize(train, trials=4, pruner=Watched(steps=STEPS))

    assert asyncio.run(host()).best


def test_a_served_run_refuses_it_and_logs_nothing():
    run = Simulation(Random(), SPACE)
    with pytest.raises(UsageError, match="A served run can't use FreezeThaw"):
        run.send(Offer(plan=Plan(), planned=Planned(""), pruner=PRUNER))
    assert not of_kind(run.history, "rules_set")


@pytest.mark.parametrize("steps", [1, 0, 2.5, "52", None])
def test_steps_must_be_whole(steps):
    with pytest.raises(UsageError, match="FreezeThaw's steps"):
        FreezeThaw(steps=steps)


@pytest.mark.parametrize("least", [0.0, 0.3])
def test_bayes_steers_by_paused_trials_alone(least):
    run = Simulation(Bayes(), SPACE)
    run.run(train, 12, pruner=PRUNER, allow=lambda params: params["x"] >= least)
    assert not run.history.best
    assert least <= min(trial.params["x"] for trial in run.history.trials) < least + 0.02
