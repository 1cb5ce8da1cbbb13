"""The contract that every strategy must keep."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import Any

from evolog.api.history import History
from evolog.engine.decide.commands import Add, Change, Retract
from evolog.engine.decide.proposer import Proposer
from evolog.engine.decide.registry import describe, from_settings
from evolog.engine.decide.verification import verify
from evolog.engine.outcome import Outcome
from evolog.engine.state.events import Asked, Event, Proposed
from evolog.engine.state.run import RunState
from evolog.engine.storage import codec
from evolog.engine.strategy import Strategy
from evolog.errors import UsageError
from evolog.space import Choice, Float, Int, Parameter
from evolog.testing.simulation import Simulation, simulate

MIXED: dict[str, Parameter] = {
    "x": Float(-2, 3),
    "rate": Float(1e-3, 1, log=True),
    "n": Int(1, 10, step=3),
    "kind": Choice(["a", None, (1, 2)]),
    "share": Float(0, 1, step=0.1, when={"kind": "a"}),
}
SMALL: dict[str, Parameter] = {"n": Int(1, 3), "on": Choice([False, True])}
WINDOW = 3


def check_strategy(strategy: Strategy, *, trials: int = 40) -> None:
    """Raise an AssertionError that names the broken promise, unless the strategy keeps them all.

        def test_my_strategy():
            check_strategy(MyStrategy(population=6))

    Choose settings and `trials` so that the strategy gets well past its initial design. It may
    refuse several goals, constraints or noise with a UsageError.
    """
    _expect(
        from_settings(type(strategy), describe(strategy).settings) == strategy,
        "its settings must come back from JSON unchanged",
    )
    _check_resume(strategy, trials)
    _check_small_space(strategy)
    _check_change(strategy, trials)
    for problem in (
        {"goal": {"loss": "minimize", "size": "maximize"}},
        {"goal": {"loss": "minimize"}, "constraints": {"size": (None, 5)}},
        {"goal": {"loss": "minimize"}, "noisy": True},
    ):
        _check_problem(strategy, trials, problem)


def _rough(params: dict[str, Any]) -> float:
    """An objective with a region that fails, one that is infinitely bad, and a plateau."""
    if params["x"] > 2.5:
        raise ArithmeticError("out of range")
    if params["x"] < -1.7:
        return math.inf
    bowl = (params["x"] - 1) ** 2 + abs(math.log(params["rate"]) + 3) + params.get("share", 0.5)
    return float(min(bowl + params["n"] / 10, 7.0))


def _check_resume(strategy: Strategy, trials: int) -> None:
    try:
        whole = simulate(strategy, _rough, MIXED, trials=trials, in_flight=WINDOW, ordered=WINDOW)
    except UsageError as error:
        raise AssertionError(f"Broken contract: {error}") from None
    _check_log(strategy, whole)
    asked = whole.run_state.every(Asked)
    _expect(len({str(event.point) for event in asked}) == len(asked), "no point may come twice")
    for cut in range(whole.seq):
        run = Simulation(strategy, MIXED, events=_through_json(whole.events[:cut]))
        # Each later ask gets a cut of its own, so a few steps from here suffice.
        until = min(run.state.trials() + 2, len(asked))
        run.run(_rough, until, WINDOW, ordered=WINDOW)
        _expect(
            _choices(run.state.every(Asked)) == _choices(asked[:until]),
            f"resumed after event {cut}, it must go on as if never stopped. Does propose change "
            "the search, or does it draw on anything but its rng?",
        )


def _check_small_space(strategy: Strategy) -> None:
    history = simulate(strategy, lambda p: p["n"] + p["on"], SMALL, trials=20, in_flight=4)
    _check_log(strategy, history)
    _expect(
        (len(history.trials), history.stop_reason) == (6, "exhausted"),
        "it must try each point of a space of six once",
    )


def _check_change(strategy: Strategy, trials: int) -> None:
    """Foreign points, points ruled out, a retraction, late results and a way back."""
    run = Simulation(strategy, MIXED, tag="first")
    for x in (0.5, -1.0, 1.5):
        run.send(Add({"x": x, "rate": 0.1, "n": 4, "kind": None}, Outcome.of(x - 9)))
    step = trials // 3
    run.search(_rough, 3 + step, WINDOW, allow=lambda params: params["n"] != 4)
    run.send(Retract(1, "bogus"))
    run.run(_rough, 5 + step, WINDOW, allow=False)
    _expect(1 not in _population(strategy, run), "a retracted trial must leave the population")
    run.send(Change(tag="second"))
    run.run(lambda params: 50 - _rough(params), 5 + 2 * step, WINDOW)
    _expect(
        all(run.state.asked(trial).epoch == 1 for trial in _population(strategy, run)),
        "no score may cross into another epoch",
    )
    run.send(Change(tag="first"))
    _check_log(strategy, run.search(_rough, 5 + 3 * step, WINDOW))


def _check_problem(strategy: Strategy, trials: int, problem: dict[str, Any]) -> None:
    try:
        run = Simulation(strategy, MIXED, **problem)
    except UsageError:
        return
    calls: Counter[float] = Counter()

    def metrics(params: dict[str, Any]) -> dict[str, float]:
        calls[params["x"]] += 1
        return {"loss": _rough(params) + calls[params["x"]] % 3, "size": params["n"] + params["x"]}

    _check_log(strategy, run.search(metrics, trials, WINDOW))


def _check_log(strategy: Strategy, history: History) -> None:
    proposed = [event for event in history.events if isinstance(event, Proposed)]
    space = history.space
    for event in proposed:
        plain = all(type(x) in (int, float, str) for x in event.point.values())
        _expect(
            plain and bool(space and space.holds(event.point)),
            f"{event.point} must be in the space",
        )
    decoded = _through_json(history.events)
    report = verify(History(RunState(decoded), history.seq), lambda _: strategy, {})
    _expect(report.ok, f"the same facts must give the same proposals. {report}")


def _population(strategy: Strategy, run: Simulation) -> Iterable[int]:
    proposer = Proposer.at(run.state, strategy, run.history.seq)
    proposer.hear()
    return proposer.search.population()


def _through_json(events: Iterable[Event]) -> list[Event]:
    return [codec.decode(codec.encode(event)) for event in events]


def _choices(events: Iterable[Proposed]) -> list[tuple[object, object]]:
    return [(event.point, event.memo) for event in events]


def _expect(kept: bool, promise: str) -> None:
    if not kept:
        raise AssertionError(f"Broken contract: {promise}")
