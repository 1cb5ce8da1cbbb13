"""Where trials' folders are: `run.db-trials/3fa9c1d2/17` for trial 17.

The middle part stands for the run, and is new in a fork. So a run that is begun anew under an old
name, or that shares its place with others, never meets another's files.
"""

import os
import secrets
import shutil
import tempfile
import zlib
from pathlib import Path

from evolog.engine.state.events import Forked, Planned
from evolog.engine.state.lifecycle import Phase
from evolog.engine.state.run import NOW, RunState
from evolog.errors import LogError


class Folders:
    """Finds the folders of a run as it stood at one moment."""

    def __init__(self, state: RunState, upto: int = NOW) -> None:
        self._state, self._upto = state, upto
        self._roots: dict[Path, bool] = {}
        """Whether each is there, so that a run with no folders is spared a look for each trial."""
        last = state.latest(Planned, upto)
        self._moved_to = [_usual(state), *([last.folders] if last else [])]

    def of(self, trial: int) -> Path | None:
        """A trial's folder, if it has one."""
        name = self._state.asked(trial).folder or str(trial)
        return self.named(name, self._state.began(trial, self._upto).seq)

    def named(self, name: str, at: int) -> Path | None:
        """The folder of this name that was in use at an event, if it is there."""
        state = self._state
        planned = state.latest(Planned, at)
        places = dict.fromkeys([planned.folders, *self._moved_to]) if planned else ()
        for root in (_root(state, place, at) for place in places if place):
            if root not in self._roots:
                self._roots[root] = os.path.isdir(root)  # noqa: PTH112
            if self._roots[root] and os.path.isdir(root / name):  # noqa: PTH112
                return root / name
        return None


def place(state: RunState, given: Path | None) -> tuple[str, bool]:
    """Where a search's folders are to go, as the log spells it, and whether the user chose that."""
    last = state.latest(Planned)
    if given and state.file and given.is_relative_to(state.file.parent):
        return given.relative_to(state.file.parent).as_posix(), True
    if given:
        return given.as_posix(), True
    if last and (last.chosen or not state.file):
        return last.folders, last.chosen
    temporary = Path(tempfile.gettempdir(), f"evolog-trials-{secrets.token_hex(8)}")
    return _usual(state) or temporary.as_posix(), False


def settle(state: RunState, place: str) -> Path:
    """The folder for this search's trials. Those that are to go on get their files copied there."""
    root, known = _root(state, place, state.seq), Folders(state)
    for trial in state.unfinished(Phase.interrupted):
        old, new = known.of(trial), root / str(trial)
        if old and old.parent.name == root.name and not new.exists():
            try:
                draft = shutil.copytree(
                    old, root / f"{trial}-draft", symlinks=True, dirs_exist_ok=True
                )
                Path(draft).rename(new)
            except OSError as error:
                raise LogError(f"Trial {trial}'s folder can't be copied: {error}.") from None
    return root


def _usual(state: RunState) -> str | None:
    return f"{state.file.name}-trials" if state.file else None


def _root(state: RunState, place: str, at: int) -> Path:
    birth = state.latest(Forked, at) or state.event(1)
    mark = f"{zlib.crc32(repr(birth.time).encode()):08x}"
    return Path(state.file.parent if state.file else "", place, mark)
