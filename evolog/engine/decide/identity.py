"""Which objective is this? A fingerprint raises the question, and measuring answers it.

1. With the fingerprint that an epoch has, the run is in that epoch, and nothing is evaluated.
2. With another, known points are checked: the best, and a few more unless only data differs.
3. If they score as before, the epoch goes on exactly as it would have. If not, the run goes back to
   a recent epoch whose points do, or else a new one opens, with the checks as its first results.
4. A choice that is another object now is judged in the same way, for its own trials alone.

A tag is the user's word on the objective, and skips all but the last. Everything here only reads,
and may take a while: it yields what is to be checked or recorded.
"""

from collections import defaultdict
from collections.abc import Generator, Iterable
from typing import NamedTuple

from msgspec.structs import replace

from evolog.engine.decide import epochs
from evolog.engine.decide.checking import Check, Checker, Checking
from evolog.engine.decide.commands import Fingerprint
from evolog.engine.decide.proposals import Plan
from evolog.engine.outcome import Status
from evolog.engine.state import ranking
from evolog.engine.state.events import Checked, Identified, ObjectiveSet
from evolog.engine.state.ranking import Entry, Ranking
from evolog.engine.state.run import RunState
from evolog.errors import ObjectiveError

EARLIER_EPOCHS = 2
"""How many to try before opening a new one, as an edit is often undone, if not to the letter."""
NAMED = 4
"""How many differences a notice lists."""


class Finding(NamedTuple):
    """What to record and to say."""

    objective: ObjectiveSet
    identified: Identified | None
    notice: str


Inquiry = Generator[list[Check] | Finding, None, None]


def identify(state: RunState, fingerprint: Fingerprint, plan: Plan) -> Inquiry:
    """Find the epoch that an objective belongs to, and which of its results hold."""
    return _Inquiry(state, fingerprint, plan).identify()


def vouch(state: RunState, fingerprint: Fingerprint, plan: Plan) -> Inquiry:
    """Check a best from an earlier version that was never checked, as after a narrower space."""
    return _Inquiry(state, fingerprint, plan).vouch()


def differences(old: dict[str, str] | None, new: dict[str, str]) -> list[str]:
    """The names of the parts in which two fingerprints differ."""
    return [name for name in new | (old or {}) if (old or {}).get(name) != new.get(name)]


def listed(names: Iterable[str]) -> str:
    """A few names in a row."""
    names = list(names)
    return ", ".join(names[:NAMED]) + f" and {len(names) - NAMED} more" * (len(names) > NAMED)


class _Inquiry:
    def __init__(self, state: RunState, fingerprint: Fingerprint, plan: Plan) -> None:
        self._state, self._parts, self._choices = state, fingerprint.parts, fingerprint.choices
        self._checker = Checker(state, fingerprint, plan)
        self._forgives = False

    def identify(self) -> Inquiry:
        state, parts = self._state, self._parts
        objective, notices = state.objective(), list[str]()
        known = state.identity(objective.epoch)
        # Results that came with no function and no tag are taken to be this function's.
        if parts is not None and (known.parts != parts if known else objective.tag is not None):
            objective = yield from self._epoch(objective, parts, notices)
            known = state.identity(objective.epoch)
        is_new = objective.epoch == state.next_epoch()
        choices = dict(known.choices) if known else {}
        for name, labels in self._choices.items():
            for label, digest in labels.items():
                if choices.get(name, {}).get(label, digest) != digest:
                    objective = yield from self._choice(objective, name, label, notices)
            choices[name] = choices.get(name, {}) | labels
        worked = (x for x in reversed(self._checker.made()) if is_new and x.status is Status.done)
        first = sorted({check.trial: check.seq for check in worked}.values())
        identified = Identified(objective.epoch, parts, choices, first, self._forgives)
        if notices or known is None or (known.parts, known.choices) != (parts, choices):
            yield Finding(objective, identified, " ".join(notices))

    def vouch(self) -> Inquiry:
        state, objective = self._state, self._state.objective()
        versions = {str(x.parts) for x in state.identities(objective.epoch)}
        is_mixed = len(versions) > 1 or state.count(Checked)
        best = is_mixed and self._parts and ranking.best(state, objective, state.seq)
        if not best or objective.noisy or not self._is_earlier(best.trial):
            return
        vouched = best.trial, self._checker.digest(best.trial), Status.done
        if any((x.trial, x.fingerprint, x.status) == vouched for x in state.every(Checked)):
            return
        results = [entry for entry in self._ranked(objective) if self._is_earlier(entry.trial)]
        if (yield from self._hold(results, 1, is_needed=True)) is False:
            earlier = (x.trial for x in state.asks(objective.epoch) if self._is_earlier(x.trial))
            outdated = {**objective.outdated, "": list(earlier)}
            notice = (
                f"Trial {best.trial} would be the best, but it is from an earlier version of the "
                f"objective and scores differently now. The {len(outdated[''])} trials of earlier "
                "versions are set aside."
            )
            yield Finding(replace(objective, outdated=outdated, noticed=False), None, notice)

    def _epoch(
        self, current: ObjectiveSet, parts: dict[str, str], notices: list[str]
    ) -> Checking[ObjectiveSet]:
        state, known = self._state, self._state.identity(current.epoch)
        old = known.parts if known else None
        names = differences(old, parts)
        change = f"The objective differs in: {listed(names)}."
        if old is None:
            change = "The log has no fingerprint of this objective to compare with."
        if (same := epochs.with_fingerprint(state, parts)) is not None:
            notices.append(f"{change} It is as it was in epoch {same}, so the run is back in that.")
            return epochs.in_epoch(state, same)

        is_data = old is not None and all(name.startswith(("value ", "file ")) for name in names)
        results = self._ranked(current)
        # A best of 0, or one that others share, would stay what it is through many a change.
        is_telling = (
            len(results) > 1 and 0 != results[0].score.losses[0] != results[1].score.losses[0]
        )
        if (yield from self._hold(results, 1 if is_data and is_telling else None, is_needed=True)):
            notices.append(f"{change} {self._checks()} as before, so all results are kept.")
            yield from self._forgive(current, not is_data, notices)
            return current
        for epoch in list(state.objectives())[-2::-1][:EARLIER_EPOCHS]:
            then, earlier = state.identity(epoch), epochs.in_epoch(state, epoch)
            is_alike = not is_data or (then and not set(differences(then.parts, parts)) & {*names})
            trials = self._checker.pick(self._ranked(earlier)) if is_alike else []
            if trials and (yield from self._checker.repeat_exactly(trials)):
                notices.append(
                    f"{change} It scores as in epoch {epoch}, so the run is back in that."
                )
                return earlier
        if not state.results(current.epoch):
            self._forgives = bool(self._failed(current))
            return current
        found = f"{self._checks()} differently" if results else "No old result can be checked"
        notices.append(
            f"{change} {found}, so epoch {state.next_epoch()} begins, and the results of epoch "
            f"{current.epoch} are set aside."
        )
        return epochs.in_epoch(state, state.next_epoch())

    def _forgive(
        self, objective: ObjectiveSet, is_edit: bool, notices: list[str]
    ) -> Checking[None]:
        """An edit that leaves the scores alone may well be the fix for the points that failed."""
        failed = self._failed(objective)[-1:] if is_edit else []
        yield from self._checker.measure(failed, 1)
        if any(x.trial in failed and x.status is Status.done for x in self._checker.made()):
            self._forgives = True
            notices.append("A point that failed works now, so such points may be tried again.")

    def _choice(
        self, objective: ObjectiveSet, name: str, label: str, notices: list[str]
    ) -> Checking[ObjectiveSet]:
        """Judge a label's trials, in groups by the object that it stood for when they ran."""
        state, groups = self._state, defaultdict(set)
        for asked in state.asks(objective.epoch):
            if state.asked(asked.trial, objective).point.get(name) == label:
                then = state.latest(Identified, asked.seq)
                groups[then and then.choices.get(name, {}).get(label)].add(asked.trial)
        others = set(objective.outdated.get(name, ())).difference(*groups.values())
        outdated, unjudged = set[int](), {**objective.outdated, name: sorted(others)}
        ranked = self._ranked(replace(objective, outdated=unjudged), (name, label))
        for digest, trials in groups.items():
            results = [entry for entry in ranked if entry.trial in trials]
            if digest != self._choices[name][label] and not (yield from self._hold(results, 2)):
                outdated |= trials
        verdict = "Its results hold, and are kept."
        if outdated:
            verdict = f"{len(outdated)} of its trials no longer count. The other choices' do."
        notices.append(f"The choice {label} of {name!r} is another object now. {verdict}")
        judged = {**unjudged, name: sorted(others | outdated)}
        return replace(objective, outdated={n: x for n, x in judged.items() if x}, noticed=False)

    def _hold(
        self, results: list[Entry], most: int | None, is_needed: bool = False
    ) -> Checking[bool | None]:
        """Whether ranked results hold. If `is_needed`, the search can't go on unless it knows."""
        made = len(self._checker.made())
        verdict = yield from self._checker.hold(results, most)
        if verdict is None and is_needed and len(self._checker.made()) > made:
            raise ObjectiveError(
                "The objective has changed, and now fails at the points that worked. "
                "Every result is kept: fix it and run again. If it is meant to, start a new epoch "
                f"with a new tag. The last failure:\n{self._checker.made()[-1].error}"
            )
        return verdict

    def _ranked(
        self, objective: ObjectiveSet, subject: tuple[str, str] | None = None
    ) -> list[Entry]:
        """The results that count, best first, without any that could mislead if others remain.

        One from outside may be rounded, and one with a changed choice would get the wrong blame.
        """
        state, known = self._state, self._state.identity(objective.epoch)
        entries = sorted(ranking.entries(state, objective, state.seq), key=ranking.standing)
        changed = {
            (name, label)
            for name, labels in (known.choices if known else {}).items()
            for label, digest in labels.items()
            if self._choices.get(name, {}).get(label, digest) != digest
        } - {subject}
        asks = [(entry, state.asked(entry.trial, objective)) for entry in entries]
        asks = [(e, x) for e, x in asks if subject is None or subject in x.point.items()]
        clear = [e for e, x in asks if not x.outside and changed.isdisjoint(x.point.items())]
        return clear or [entry for entry, _ in asks]

    def _failed(self, objective: ObjectiveSet) -> list[int]:
        state, covers = self._state, Ranking(self._state, objective).covers
        statuses, asks = state.statuses(), state.asks(objective.epoch)
        failed = (x for x in asks if statuses[x.trial] is Status.failed and covers(x))
        return [x.trial for x in failed if not x.outside and not state.crashes(x.trial)]

    def _is_earlier(self, trial: int) -> bool:
        asked = self._state.asked(trial)
        then = self._state.latest(Identified, asked.seq)
        return not asked.outside and (then is None or then.parts != self._parts)

    def _checks(self) -> str:
        count = len({check.trial for check in self._checker.made()})
        return "Evaluated again, " + ("the best scores" if count == 1 else f"{count} points score")
