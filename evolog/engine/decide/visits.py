"""Commands for a run that nobody holds, from one who has none of its code."""

from evolog.engine.decide import rules
from evolog.engine.decide.driver import Recorder
from evolog.engine.decide.registry import Registry
from evolog.engine.state import condition
from evolog.engine.state.events import Opened, StrategySet
from evolog.engine.state.run import RunState
from evolog.errors import UsageError


def note_crash(recorder: Recorder) -> None:
    """Record a crash that no event tells of yet, so that its trials count as interrupted."""
    last = next(recorder.state.backward(Opened))
    if not (last.visit or condition.is_closed(recorder.state)):
        recorder.record(Opened(last.seed, last.environment, visit=True))


def check_needs_no_code(state: RunState, registry: Registry) -> None:
    """Refuse to propose a point, rather than one that the run itself would not propose."""
    strategy = state.latest(StrategySet)
    if rules.in_force(state).allow:
        code = "its `allow`"
    elif strategy and not registry.find(strategy.name):
        code = f"its own strategy, {strategy.name}"
    else:
        return
    raise UsageError(
        f"A new point for this run takes {code}, and a log holds no code. Ask while a process that "
        "has that holds the run, or give it to evolog.open_run, or use `evolog ask search.toml`."
    )
