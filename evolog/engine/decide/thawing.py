"""Asking the pruner whether a paused trial should have the next slot."""

from itertools import takewhile

from evolog.engine.decide.curves import curve_of
from evolog.engine.decide.proposer import Proposer
from evolog.engine.decide.pruning import Course, Ending, Pauser
from evolog.engine.outcome import Status
from evolog.engine.state.events import Asked, Thawed

MOST_LEADERS = 3
"""After a stop, this many leaders may be tried in turn, while each fails or is infeasible."""


def choose(
    proposer: Proposer, pauser: Pauser, ending: Ending | None, ordered: bool
) -> Thawed | None:
    """The trial to take up, if any. That follows from what the proposer has heard."""
    is_final = ending is Ending.stopped
    moment = proposer.inbox.heard, proposer.turns, pauser, ending
    # While a slot is free, each report of another trial brings the same question again.
    if proposer.cache.get(__name__) == moment or (is_final and _has_had_its_leader(proposer)):
        return None
    courses = _courses(proposer)
    if (trial := pauser.thaw(proposer.space, [*courses.values()], ending)) is None:
        proposer.cache[__name__] = moment
        return None
    until = None if is_final else pauser.next_pause(courses[trial].curve[-1][0])
    return Thawed(trial, until=until, heard=proposer.inbox.heard, ordered=ordered, final=is_final)


def _has_had_its_leader(proposer: Proposer) -> bool:
    """The log says so, and thus neither a crash nor the same call again finishes another."""
    state, upto = proposer.state, proposer.position
    asked = state.latest(Asked, upto)
    since = max(asked.seq if asked else 0, proposer.objective.seq)
    tried = len([*takewhile(lambda x: x.final and x.seq > since, state.backward(Thawed, upto))])
    leader = proposer.standings.ranking.leader
    return tried >= (1 if leader and not leader.score.violation else MOST_LEADERS)


def _courses(proposer: Proposer) -> dict[int, Course]:
    state, upto = proposer.state, proposer.position
    trials = filter(proposer.standings.ranking.holds, state.ids(proposer.objective.epoch, upto))
    return {trial: x for trial in trials if (x := _course(proposer, trial)) and x.curve}


def _course(proposer: Proposer, trial: int) -> Course | None:
    state, upto, goals = proposer.state, proposer.position, proposer.objective.goals
    told, thawed = state.told(trial, upto), state.thawed(trial, upto)
    if trial in proposer.facts.in_flight:  # so what it has reported since is a matter of timing
        status, told, seen = Status.running, None, thawed.seq if thawed else 0
    elif end := told or state.frozen(trial, upto):
        status, seen = told.status if told else Status.paused, end.seq
    else:
        return None
    if not seen or status is Status.abandoned or state.retraction(trial, upto):
        return None
    known: dict[int, tuple[int, Course]] = proposer.cache.setdefault("courses", {})
    if trial not in known or known[trial][0] != seen:
        curve = curve_of(state, trial, goals, seen)
        score = goals.score_of(told) if told and status is Status.done else None
        row, is_feasible = state.row(trial, proposer.objective), bool(score and not score.violation)
        known[trial] = seen, Course(trial, row, curve, status, is_feasible)
    return known[trial][1]
