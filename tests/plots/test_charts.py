import json
import math
from itertools import accumulate

import msgspec
import pytest

import evolog
from evolog import UsageError, plots
from evolog.api.history import History
from evolog.engine.state.events import Opened, Retracted, Retried
from evolog.engine.state.run import RunState
from evolog.inspect import population
from evolog.plots import over_time, slots
from evolog.plots.scene import Digest, Scene
from evolog.posterior import posterior
from evolog.strategies import GA, Bayes, Random
from evolog.strategies.schedules import Exponential
from evolog.testing import simulate
from tests.plots import runs
from tests.plots.reading import drawn, labels, layers
from tests.plots.runs import PLANE, moments, run, sphere


@pytest.mark.parametrize("name", runs.NAMES)
def test_every_chart_is_strict_json_at_any_moment(name):
    for history in moments(run(name), 3):
        for draw in plots.CHARTS.values():
            spec = draw(history).to_dict()
            assert json.loads(json.dumps(spec, allow_nan=False))["title"]["subtitle"]
            assert msgspec.json.encode(spec)  # as the server does, which refuses numpy's numbers


@pytest.mark.parametrize("name", runs.NAMES)
def test_a_scene_has_the_best_of_its_history_in_any_order_of_moments(name):
    digest, each = Digest(run(name).run_state), moments(run(name), 200)
    for history in each[::2] + each[::-2]:
        scene = Scene(digest, history.seq)
        assert scene.best == history.best
        for number, best in history.best_by_epoch.items():
            assert scene.epochs[number].improvements.ids[-1:].tolist() == [best and best.id] * bool(
                best
            )


@pytest.mark.parametrize("name", ["plain", "eventful", "several_goals", "mixed"])
def test_the_best_line_ends_at_the_best(name):
    history = run(name)
    end = drawn(plots.progress(history), "line")[-1]
    assert (end["x"], end["y"]) == (len(history.trials) - 1, history.best.value)


def test_epochs_are_marked_and_never_joined():
    chart = plots.progress(run("eventful"))
    assert [(m["x"], m["tip"]) for m in drawn(chart, "rule")] == [
        (39.5, "epoch 1"),
        (49.5, "epoch 0"),
    ]
    second = [row for row in drawn(chart, "line") if row["stretch"] == 1]
    assert {40 <= row["x"] < 50 for row in second} == {True}
    assert second[-1]["y"] == run("eventful").best_by_epoch[1].value


def test_a_retracted_result_is_drawn_only_before_its_retraction():
    history = run("eventful")
    (retracted,) = history.run_state.every(Retracted)
    for seq, expected in ((retracted.seq - 1, True), (retracted.seq, False)):
        shown = [row.get("trial") for row in drawn(plots.progress(history.at(seq)))]
        assert (retracted.trial in shown) is expected


def test_failed_trials_stand_apart():
    failed = drawn(plots.progress(run("mixed")), "point", "failed or infinite")
    assert [r["x"] for r in failed] == [t.id for t in run("mixed").trials if t.error]
    assert "the loss diverged" in failed[0]["tip"]


def test_thinning_keeps_every_improvement(monkeypatch):
    monkeypatch.setattr(over_time, "MAX_DOTS", 20)
    history = simulate(GA(), sphere, PLANE, trials=1000, in_flight=4)
    values = [trial.value for trial in history.trials]
    records = [
        0,
        *(id + 1 for id, low in enumerate(accumulate(values[:-1], min)) if values[id + 1] < low),
    ]
    chart = plots.progress(history)
    shown = {row["x"] for row in drawn(chart, "circle")}
    assert set(records) <= shown
    assert len(records) + 10 < len(shown) < len(records) + 25
    assert [row["x"] for row in drawn(chart, "line")][:-1] == records
    for draw, mark in (
        (plots.slices, "circle"),
        (plots.landscape, "circle"),
        (plots.parallel, "line"),
    ):
        assert (
            set(records) <= {row["trial"] for row in drawn(draw(history), mark)} < set(range(1000))
        )


def test_the_band_and_the_animation_end_at_the_strategys_population():
    history = run("plain")
    members = population(history)
    band = drawn(plots.progress(history), "area")[-1]
    assert (band["y"], band["worst"]) == (members[0].value, members[-1].value)
    chart = plots.population(history, frames=5)
    last = [(r["x"], r["y"]) for r in drawn(chart, "point") if r["frame"] == 4]
    assert chart.frames == 5
    members.sort(key=lambda member: (member.value, member.id))  # Some are tied.
    assert last[::-1] == [(member.params["x"], member.params["y"]) for member in members]


def test_on_a_plateau_the_earliest_member_is_marked_as_the_best():
    history = runs.simulate(GA(population=8), lambda _: 1.0, runs.PLANE, trials=8)
    *_, marked = drawn(plots.population(history, frames=1), "point")
    assert marked["x"] == history.best.params["x"]


def test_a_strategy_whose_code_is_missing_shows_its_best_trials():
    history = run("own")
    dots = drawn(plots.population(history, frames=1), "point")
    assert [row["x"] for row in dots][::-1] == [trial.params["x"] for trial in history.top(20)]
    assert "no rates" in plots.schedules(history).subtitle
    assert "pace 0.25" in plots.schedules(history, strategies=[runs.Own]).subtitle


def test_a_strategy_that_can_no_longer_follow_its_log_costs_only_its_own_lines(monkeypatch, caplog):
    history = run("own")
    monkeypatch.setattr(runs.OwnSearch, "observe", lambda *_: 1 / 0)
    assert len(drawn(plots.progress(history, strategies=[runs.Own]), "circle")) == 30
    assert caplog.text.count("ZeroDivisionError") == 1


def test_runs_are_compared_by_name():
    chart = plots.progress({"de": run("plain"), "own": run("own"), "none": run("empty")})
    assert drawn(chart, "line", "de")[-1]["y"] == run("plain").best.value
    assert drawn(chart, "line", "own")[-1]["y"] == run("own").best.value


def test_scores_get_a_log_axis_when_they_span_decades():
    def kind(history, **options):
        line = layers(plots.progress(history, **options), "line")[0]
        return line["encoding"]["y"]["scale"].get("type")

    assert (kind(run("extreme")), kind(run("extreme"), log=False)) == ("log", None)
    assert (kind(run("one_trial")), kind(run("one_trial"), log=True)) == (None, "log")
    with pytest.raises(UsageError, match="above 0"):
        plots.progress(run("bayes"), log=True)


def test_slices_have_log_axes_captions_and_only_active_parameters():
    history = run("mixed")
    lr, solver, momentum, _ = layers(plots.slices(history), "circle")
    assert lr["encoding"]["x"]["scale"]["type"] == "log"
    assert labels(solver["encoding"]["x"]["axis"]) == ["Adam", "Plain SGD"]
    sgd = [t.id for t in history.trials if t.params["solver"] == "sgd" and not t.error]
    assert [row["trial"] for row in solver["data"]["values"] if round(row["x"]) == 1] == sgd
    assert [row["trial"] for row in momentum["data"]["values"]] == sgd


def test_the_landscape_is_lowest_near_the_optimum():
    history = simulate(Random(), lambda p: (p["x"] - 3) ** 2 + (p["y"] + 2) ** 2, PLANE, trials=300)
    lowest = min(drawn(plots.landscape(history, ["y", "x"]), "rect"), key=lambda c: c["score"])
    assert math.dist((lowest["x"], lowest["y"]), (-2, 3)) < 1


@pytest.mark.parametrize("name", ["several_goals", "hostile"])
def test_the_front_is_the_historys(name):
    history = run(name)
    first, second = history.objective.goals.directions
    front = [(row["x"], row["y"]) for row in drawn(plots.pareto(history), "point", "on the front")]
    assert sorted(front) == sorted(
        (t.metrics[first], t.metrics[second]) for t in history.pareto_front
    )


def test_curves_end_where_trials_were_pruned():
    history = run("pruned")
    ends = {r["trial"]: (r["x"], r["y"]) for r in drawn(plots.curves(history), "circle", "pruned")}
    pruned = [trial for trial in history.trials if trial.status == "pruned"]
    assert f"20 trials, {len(pruned)} of them pruned." in plots.curves(history).subtitle
    assert ends == {trial.id: max(trial.reports.items()) for trial in pruned}


def test_schedules_show_the_rate_in_force():
    strategy = GA(population=10, mutation=Exponential(0.8, 0.2, 0.1))
    line = drawn(plots.schedules(simulate(strategy, sphere, PLANE, trials=21)), "line", "mutation")
    assert [line[n]["y"] for n in (0, 10, 20)] == pytest.approx([0.8, 0.7429, 0.6912], abs=1e-4)


def test_the_posterior_steps_through_the_run():
    history = run("bayes")
    chart = plots.posterior(history, function=lambda p: math.sin(p["x"]))
    mean = [row for row in drawn(chart, "line", "mean") if row["frame"] == chart.frames - 1]
    model = posterior(history, [{"x": row["x"]} for row in mean])
    assert [row["y"] for row in mean] == pytest.approx(model.mean.tolist())
    band = drawn(chart, "area", "95% band")[-len(mean) :]
    assert [row["y"] for row in band] == pytest.approx(model.low.tolist())
    assert [row["high"] for row in band] == pytest.approx(model.high.tolist())
    nexts = [row["x"] for row in layers(chart, "rule")[0]["data"]["values"]]
    assert nexts == [*(t.params["x"] for t in history.trials[1 - chart.frames :]), model.next["x"]]
    results = [row["frame"] for row in drawn(chart, "circle")]
    assert [results.count(n) for n in range(chart.frames)] == list(range(8 - chart.frames, 8))
    assert all(row["y"] == math.sin(row["x"]) for row in drawn(chart, "line", "true function"))


def test_the_posterior_runs_along_any_parameter_of_a_mixed_space():
    history = simulate(Bayes(), runs.network, runs.MIXED, trials=6)
    for name, places in (("solver", [0, 1]), ("layers", [1, 2, 3, 4])):
        chart = plots.posterior(history, name, frames=1)
        assert [row["x"] for row in drawn(chart, "line", "mean")] == places


def test_the_timeline_has_a_lane_for_each_slot_and_shows_a_crash():
    history = run("eventful")
    chart = plots.timeline(history)
    bars = drawn(chart, "bar")
    assert {bar["y"] for bar in bars} == {1, 2, 3}
    assert len(bars) == len(history.trials) + len(history.run_state.every(Retried))
    assert len(drawn(chart, "bar", "interrupted")) == len(history.run_state.every(Retried)) == 3
    assert len(drawn(chart, "rule")) == 1
    assert len(drawn(plots.timeline(history.at(20)), "bar", "running")) in (2, 3)


def test_the_timeline_leaves_out_the_time_between_restarts():
    history = run("eventful")
    restart = next(e.seq for e in history.events[1:] if isinstance(e, Opened))
    later = [
        msgspec.structs.replace(e, time=e.time + 1e5 * (e.seq >= restart)) for e in history.events
    ]
    paused = drawn(plots.timeline(History(RunState(later), history.seq)), "bar")
    ends = [bar["x2"] for bar in drawn(plots.timeline(history), "bar")]
    assert [bar["x2"] for bar in paused] == pytest.approx(ends)


def test_the_timeline_leaves_out_the_time_in_which_only_visitors_came(log):
    for trials in (3, 6):
        evolog.minimize(
            lambda p: p["x"], {"x": evolog.Float(0, 1)}, trials=trials, log=log, tag="a"
        )
        with evolog.connect(log) as visitor:
            visitor.enqueue({})
    events, days = [], 0
    for event in visitor.history.events:
        days += event.kind == "enqueued"
        events.append(msgspec.structs.replace(event, time=event.time + days * 86400))
    charts = map(plots.timeline, (visitor.history, History(RunState(events), len(events))))
    ends, later = ([bar["x2"] for bar in drawn(chart, "bar")] for chart in charts)
    assert later == pytest.approx(ends, abs=0.01)


def test_a_long_timeline_shows_how_many_were_in_flight(monkeypatch):
    monkeypatch.setattr(slots, "MAX_BARS", 10)
    chart = plots.timeline(run("mixed"))
    assert drawn(chart, "area")[50]["y"] == max(row["y"] for row in drawn(chart, "area")) == 3
    assert len(drawn(chart, "point")) == sum(t.status == "failed" for t in run("mixed").trials)


async def test_an_outside_trial_lasts_through_a_restart(log):
    async with evolog.open_run(log, PLANE, strategy=Random()) as first:
        trial = await first.ask()
    async with evolog.open_run(log, PLANE) as second:
        await second.tell(trial.id, 1.0)
    chart = plots.timeline(evolog.replay(log))
    ((bar,), (restart,)) = drawn(chart, "bar", "done"), drawn(chart, "rule")
    assert bar["x"] < restart["x"] <= bar["x2"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: plots.progress("run.db"), "evolog.replay"),
        (lambda: plots.slices(run("plain"), ["z"]), r"from \['x', 'y'\]"),
        (lambda: plots.landscape(run("plain"), ["x"]), "two parameters"),
        (lambda: plots.population(run("mixed"), function=sphere), "two parameters"),
        (lambda: plots.population(run("plain"), function=str), "must return a number"),
        (lambda: plots.population(run("plain"), frames=0), "frames=0"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(UsageError, match=message):
        call()
