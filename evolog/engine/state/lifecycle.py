"""The life of a trial: its phases, and every legal move between them.

A trial is born when it is asked. From then on each event that names it moves it by the table below,
and so does an interruption, which strikes all running trials at once. The state looks every move up
here. So the core can't record an illegal one, and a log that holds one is reported as damaged.

                 report                     check
                 v    |                     v   |
    ask ------> running ------- tell -----> ended -- retract --> retracted
                 |    ^                     ^ | ^
      interrupt, |    | retry               | | |
         requeue v    |                     | | |
               interrupted ---- tell -------+ | |
                    ^                         | |
                    +-------- requeue --------+ |
    hand out -> outside ------- tell -----------+
                 ^   |
                 +---+ lease, report, retry

    running <-- thaw, freeze --> paused -- tell --> ended

A requeue says that a failure was not the point's fault: the objective asked for a retry, or all was
down. From `ended` it takes back the failure, which was recorded before that was known. A lease
also leads from `interrupted` to `outside`, when a run that an evaluator left comes to be served,
and a requeue leads back, when a search of one's own takes over from a server.

Phases are the engine's own. Users see a `Status`, which says *how* a trial ended, and which is
"running" while it is running, interrupted or outside.
"""

from enum import StrEnum


class Phase(StrEnum):
    """Who has a trial, and so what may happen to it next."""

    unasked = "not asked yet"
    running = "running"
    """An evaluator has it."""
    interrupted = "interrupted"
    """An evaluator had it and gave no result. This search or the next runs it again."""
    outside = "waiting for a tell"
    """A caller of `ask` has it. No evaluator runs it, and it outlasts restarts."""
    paused = "paused"
    """The pruner has set it aside. It outlasts restarts, and runs only if the pruner says so."""
    ended = "ended"
    retracted = "retracted"


class Move(StrEnum):
    """What an event does to a trial."""

    ask = "asked"
    hand_out = "handed out"
    report = "reported on"
    interrupt = "interrupted"
    retry = "retried"
    requeue = "requeued"
    lease = "leased"
    freeze = "paused"
    thaw = "taken up again"
    check = "checked"
    tell = "told"
    retract = "retracted"


MOVES: dict[Phase, dict[Move, Phase]] = {
    Phase.unasked: {Move.ask: Phase.running, Move.hand_out: Phase.outside},
    Phase.running: {
        Move.report: Phase.running,
        Move.interrupt: Phase.interrupted,
        Move.requeue: Phase.interrupted,
        Move.freeze: Phase.paused,
        Move.tell: Phase.ended,
    },
    Phase.paused: {Move.thaw: Phase.running, Move.tell: Phase.ended},
    Phase.interrupted: {
        Move.retry: Phase.running,
        Move.lease: Phase.outside,
        Move.tell: Phase.ended,
    },
    Phase.outside: {
        Move.lease: Phase.outside,
        Move.report: Phase.outside,
        Move.retry: Phase.outside,
        Move.requeue: Phase.interrupted,
        Move.tell: Phase.ended,
    },
    Phase.ended: {
        Move.check: Phase.ended,
        Move.requeue: Phase.interrupted,
        Move.retract: Phase.retracted,
    },
    Phase.retracted: {},
}


class IllegalEvent(Exception):
    """An event contradicts those before it. The state has not taken it in."""


def after(trial: int, phase: Phase, move: Move) -> Phase:
    """The phase that a move leads to."""
    try:
        return MOVES[phase][move]
    except KeyError:
        raise IllegalEvent(f"trial {trial} is {phase}, so it can't be {move}") from None
