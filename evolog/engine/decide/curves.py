"""What trials have reported, as strategies and pruners take it."""

import math

from evolog.engine.state.goals import Goals
from evolog.engine.state.run import NOW, RunState
from evolog.engine.strategy import Curve


def curve_of(state: RunState, trial: int, goals: Goals, upto: int = NOW) -> Curve:
    """A trial's first report at each step, unless those were of another goal."""
    reports = state.curve(trial, upto)
    if not (reports and goals.has_first_of(state.objective_of(trial).goals)):
        return ()
    values = {report.step: report.value for report in reversed(reports)}
    return tuple(
        (step, math.inf if math.isnan(value) else goals.sign * value)
        for step, value in sorted(values.items())
    )
