"""Which of a search's saved models and checkpoints are worth keeping."""

from contextlib import suppress
from pathlib import Path

from evolog.engine.state.events import Checked, Forked, Identified, Stopped, Told
from evolog.engine.state.snapshot import Snapshot, Trial
from evolog.engine.storage.folders import Folders

CHECKPOINT = "evolog-checkpoint.npz"


def delete_checkpoints(history: Snapshot) -> None:
    """Clear those of the trials and checks whose end has been committed since the last call."""
    state = history.run_state
    seen, state.cache[CHECKPOINT] = state.cache.get(CHECKPOINT, 0), history.seq
    folders = Folders(state, history.seq)
    trials = (
        folders.of(x.trial)
        for x in state.every(Told, history.seq, seen)
        if not state.is_void(x, history.seq)
    )
    checks = (
        folders.named(x.folder or "", x.seq)
        for x in state.every(Checked, history.seq, seen)
        if x.folder
    )
    for folder in filter(None, (*trials, *checks)):
        with suppress(OSError):
            for name in (CHECKPOINT, f"{CHECKPOINT}.part"):
                (folder / name).unlink(missing_ok=True)
            folder.rmdir()  # if the trial wrote nothing else


def delete_beaten(folder: Path, history: Snapshot) -> None:
    """Each epoch keeps its best, and so does each call, whose caller may be using that model."""
    state = history.run_state
    ends = [stop.seq for stop in state.every(Stopped, history.seq)]
    moments = [history, *(Snapshot(state, seq) for seq in ends)]
    kept = [t for then in moments for t in (*_front(then), then.best)]
    kept += history.best_by_epoch.values()
    adopted = {seq for event in state.every(Identified, history.seq) for seq in event.first}
    settled = max((x.seq for x in state.every(Identified, history.seq)), default=0)
    spare = {
        check.extras.get("model")
        for check in state.every(Checked, history.seq)
        if check.extras and check.seq not in adopted
        if check.fingerprint is None or check.seq < settled
    }
    spare -= (needed := {trial.metrics.get("model") for trial in kept if trial})
    for file in folder.glob("trial-*-*.keras"):
        if str(file) in spare or (str(file) not in needed and _is_logged(file, history)):
            with suppress(PermissionError):  # Windows keeps an open file. The next review tries.
                file.unlink(missing_ok=True)


def _front(history: Snapshot) -> list[Trial]:
    has_several = history.objective and len(history.objective.goals.directions) > 1
    return history.pareto_front if has_several else []


def _is_logged(file: Path, history: Snapshot) -> bool:
    """Whether this is the model of one of the run's trials, or of a check that became one."""
    state, number = history.run_state, file.name.split("-")[1]
    identified = state.every(Identified, history.seq)
    firsts = (x.trial for e in identified for x in state.asks(e.epoch, history.seq)[: len(e.first)])
    ids = [*firsts, int(number)] if number.isdecimal() else []
    forked = state.latest(Forked, history.seq)  # the models before that are another run's
    own = range(state.trials(forked.seq) if forked else 0, len(history.trials))
    trials = (history.trials[id] for id in ids if id in own)
    return any(trial.metrics.get("model") == str(file) for trial in trials)
