"""No search ends in silence with failures, with nothing evaluated, or with no best."""

import signal

import pytest

import evolog
from evolog import Float, Int, ObjectiveError
from evolog.engine.outcome import Outcome, headline
from evolog.stop import Target
from evolog.strategies import Grid

SPACE = {"n": Int(0, 9)}
GOAL = {"goal": {"loss": "minimize"}}


def flaky(params):
    return [1 / params["n"], 2][params["n"] // 4]


@pytest.mark.parametrize(
    ("objective", "options", "line"),
    [
        (
            flaky,
            {},
            "3 of 10 trials failed. The commonest error, in 2 such as trial 8, is IndexError",
        ),
        (lambda p: 1 / 0, {"trials": 2}, "There is no best, as no trial has given a result."),
        (
            lambda p: {"loss": 1, "size": 9},
            {**GOAL, "constraints": {"size": (0, 1)}},
            "none of the 10 results keeps the constraints",
        ),
    ],
)
def test_one_line_says_what_went_wrong(objective, options, line, caplog):
    evolog.optimize(objective, SPACE, strategy=Grid(), **options)
    (message,) = caplog.messages
    assert line in message
    assert "\n" not in message


@pytest.mark.parametrize(
    ("options", "line"),
    [
        ({"trials": 10}, "budget is spent. Raise `trials` above 10"),
        ({}, "no point left"),
        ({"stop": Target(0)}, "stop rule (target) holds"),
        ({"trials": 10, "space": {**SPACE, "y": Float(0, 1)}}, "give it a default"),
    ],
)
def test_one_line_says_why_nothing_was_evaluated(log, options, line, caplog):
    for given in ({}, options):
        assert caplog.messages == []
        evolog.minimize(lambda p: p["n"], **{"space": SPACE, **given}, log=log, strategy=Grid())
    (message,) = caplog.messages
    assert line in message


@pytest.mark.parametrize("mistake", [{}, {"goal": {"los": "minimize"}}])
def test_a_dict_that_the_goal_does_not_fit_stops_at_once_and_counts_later(log, mistake):
    def objective(params):
        calls.append(params)
        return {"loss": params["n"], "size": 1}

    calls = []
    with pytest.raises(ObjectiveError, match=r"its numbers are \['loss', 'size'\]"):
        evolog.optimize(objective, SPACE, log=log, strategy=Grid(), **mistake)
    assert len(calls) == 1
    assert (evolog.optimize(objective, SPACE, log=log, **GOAL).best.id, len(calls)) == (0, 10)


@pytest.mark.parametrize("trials", [1, 9])
def test_a_tuple_stops_at_once_and_is_kept(trials):
    with pytest.raises(
        ObjectiveError, match=r"The result is \(0.5, 2\).*dict of metrics"
    ) as raised:
        evolog.minimize(lambda p: (0.5, 2), SPACE, trials=trials)
    assert [trial.metrics for trial in raised.value.history.trials] == [{"returned": [0.5, 2]}]


def test_after_ctrl_c_the_history_is_within_reach():
    def objective(params, trial):
        return signal.raise_signal(signal.SIGINT) if trial.id == 4 else params["n"]

    with pytest.raises(KeyboardInterrupt) as raised:
        evolog.maximize(objective, SPACE, strategy=Grid())
    assert raised.value.history.best.value == 3
    assert "sys.last_value.history" in raised.value.__notes__[0]


@pytest.mark.parametrize(
    ("body", "settings", "status"),
    [
        ("1 / p['n']", "", 0),
        ("p['n']", "trails = 3", 2),
        ("1 / 0", "", 3),
        ("1 / 0", "trials = 2", 3),
        ("1 / (calls.append(p) or len(calls) < 3)", "outage = 0.1", 3),
    ],
)
def test_the_exit_status_tells_success_a_mistake_and_a_failing_objective_apart(
    tmp_path, start, body, settings, status
):
    (tmp_path / "f.py").write_text(f"calls = []\ndef f(p): return {body}")
    toml = f"objective = 'f.py:f'\nstrategy = 'grid'\n{settings}\n[space]\nn = {{int = [0, 9]}}"
    (tmp_path / "s.toml").write_text(toml)
    process = start("-m", "evolog", "run", "s.toml")
    assert (process.communicate()[1] != "", process.returncode) == (True, status)


@pytest.mark.parametrize(
    "error", [ValueError("bad\nand more"), ExceptionGroup("several", [ValueError("bad")])]
)
def test_an_error_is_summed_up_by_its_type_and_message(error):
    def fail():
        raise error

    with pytest.raises(type(error)) as raised:
        fail()
    assert headline(Outcome.raised(raised.value).error).startswith(
        ("ValueError: bad", "ExceptionGroup: sev")
    )
