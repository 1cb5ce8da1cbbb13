"""Where trials' folders are: `run.db-trials/3fa9c1d2/17` for trial 17.

The middle part stands for the run, and is new in a fork. So a run that is begun anew under an old
name, or that shares its place with others, never meets another's files.
"""

import os
import secrets
import shutil
import tempfile
import zlib
from functools import cached_property
from pathlib import Path

from evolog.engine.state.events import Forked, Planned
from evolog.engine.state.lifecycle import Phase
from evolog.engine.state.run import NOW, RunState
from evolog.errors import LogError

FEW_ERAS = 3


class Folders:
    """Finds the folders of a run as it stood at one moment."""

    def __init__(self, state: RunState, upto: int = NOW) -> None:
        self._state, self._upto = state, upto
        self._roots: dict[tuple[int, int], list[Path]] = {}
        """By how many plans and forks there had been, so that each trial costs one look or none."""

    def of(self, trial: int) -> Path | None:
        """A trial's folder, if it has one."""
        if not self._has_any:
            return None
        name = self._state.manner(trial).folder or str(trial)
        return self.named(name, self._state.began_at(trial, self._upto))

    def named(self, name: str, at: int) -> Path | None:
        """The folder of this name that was in use at an event, if it is there."""
        era = self._state.count(Planned, at), self._state.count(Forked, at)
        if era not in self._roots:
            self._roots[era] = self._find_roots(at)
        for root in self._roots[era]:
            if os.path.isdir(root / name):  # noqa: PTH112
                return root / name
        return None

    @cached_property
    def _has_any(self) -> bool:
        """Most runs have none, and few eras to look in."""
        eras = [*self._state.every(Planned, self._upto), *self._state.every(Forked, self._upto)]
        return len(eras) > FEW_ERAS or any(self._find_roots(event.seq) for event in eras)

    def _find_roots(self, at: int) -> list[Path]:
        """Of the place in use at an event, and those it may have been moved to, the ones there."""
        state = self._state
        then, last = state.latest(Planned, at), state.latest(Planned, self._upto)
        if not (then and last):
            return []
        # Each ask and tell makes a new history, and working paths out takes longer than a look.
        key = Folders, state.file, then.seq, last.seq, state.count(Forked, at)
        if (roots := state.cache.get(key)) is None:
            beside_last = Path(last.folders).parent / Path(then.folders).name
            places = filter(None, (then.folders, _usual(state), last.folders, str(beside_last)))
            roots = state.cache[key] = list(dict.fromkeys(_root(state, x, at) for x in places))
        return list(filter(os.path.isdir, roots))


def place(state: RunState, given: Path | None) -> tuple[str, bool]:
    """Where a search's folders are to go, as the log spells it, and whether the user chose that."""
    last, file = state.latest(Planned), state.file
    if given and file and given.is_relative_to(file.parent):
        given = given.relative_to(file.parent)
    if chosen := given or (last and last.chosen and Path(last.folders).parent):
        # A copy of the log has the same mark, so in a shared place it needs another name.
        name = f"{file.name}-{_digest(str(file))}" if file else "in-memory"
        return (chosen / name).as_posix(), True
    temporary = Path(tempfile.gettempdir(), f"evolog-trials-{secrets.token_hex(8)}")
    return _usual(state) or (last.folders if last else temporary.as_posix()), False


def settle(state: RunState, place: str) -> Path:
    """The folder for this search's trials, made ready for them."""
    root, known = _root(state, place, state.seq), Folders(state)
    try:
        for trial in (*state.unfinished(Phase.interrupted), *state.unfinished(Phase.paused)):
            old, new = known.of(trial), root / str(trial)
            if old and old.parent.name == root.name and not new.exists():
                draft = root / f"{trial}-draft"
                shutil.copytree(old, draft, symlinks=True, dirs_exist_ok=True)
                draft.rename(new)
        for folder in list(root.iterdir()) if root.is_dir() else ():
            # The log knows nothing of these, as when it has been restored from a backup.
            if folder.name.isdecimal() and int(folder.name) >= state.trials():
                folder.rename(root / f"{folder.name}-earlier-{secrets.token_hex(4)}")
    except OSError as error:
        raise LogError(f"The trials' folders in {root} can't be made ready: {error}.") from None
    return root


def _digest(text: str) -> str:
    return f"{zlib.crc32(os.fsencode(text)):08x}"


def _usual(state: RunState) -> str | None:
    return f"{state.file.name}-trials" if state.file else None


def _root(state: RunState, place: str, at: int) -> Path:
    birth = state.latest(Forked, at) or state.event(1)
    return Path(state.file.parent if state.file else "", place, _digest(repr(birth.time)))
