"""Which objective is this? A fingerprint raises the question, and measuring answers it.

1. With the fingerprint that an epoch has, the run is in that epoch, and nothing is evaluated.
2. With another, known points are checked: the best, and a few that are far from it.
3. If they score as before, the epoch goes on exactly as it would have. If not, the run goes back to
   a recent epoch whose points do, or else a new one opens, with the checks as its first results.
4. Results that have only now come inside the space, or been given a default, are checked in turn.
5. A choice that is another object now is judged in the same way, for its own trials alone.
6. Results that were imported just before the run left their epoch follow it, if they hold.

A tag is the user's word on the objective, and skips all but the last two. Everything here only
reads, and may take a while: it yields what is to be checked or recorded.
"""

from collections import defaultdict
from collections.abc import Generator, Iterable
from itertools import chain, pairwise
from typing import NamedTuple

from msgspec.structs import replace

from evolog.engine.decide import epochs, importing
from evolog.engine.decide.checking import Check, Checker, Checking, Down
from evolog.engine.decide.commands import Fingerprint, Import
from evolog.engine.decide.proposals import Plan
from evolog.engine.outcome import Status
from evolog.engine.state import imports, ranking
from evolog.engine.state.events import Checked, Identified, ObjectiveSet
from evolog.engine.state.lifecycle import Phase
from evolog.engine.state.ranking import Entry, Ranking
from evolog.engine.state.run import RunState
from evolog.errors import ObjectiveError
from evolog.space import Coordinate

EARLIER_EPOCHS = 2
"""How many to try before opening a new one, as an edit is often undone, if not to the letter."""
RESTLESS = 2
"""Data that has differed in this many calls in a row, to no effect, is taken for a counter."""
NAMED = 4
"""How many differences a notice lists."""


class Finding(NamedTuple):
    """What to record and to say."""

    objective: ObjectiveSet
    identified: Identified | None
    notice: str


Defaults = tuple[tuple[str, Coordinate], ...]
Inquiry = Generator[list[Check] | Down | Finding | Import, None, None]


def identify(state: RunState, fingerprint: Fingerprint, plan: Plan) -> Inquiry:
    """Find the epoch that an objective belongs to, and which of its results hold."""
    return _Inquiry(state, fingerprint, plan).identify()


def claim(state: RunState, fingerprint: Fingerprint, plan: Plan) -> Inquiry:
    """Judge the imports that a change of epoch has stranded: they may be of either objective."""
    if not (trials := imports.stranded(state)):
        return
    epoch, objective = state.manner(trials[0]).epoch, state.objective()
    ranked = ranking.entries(state, epochs.in_epoch(state, epoch), state.seq)
    stranded = set(trials)
    results = sorted((x for x in ranked if x.trial in stranded), key=ranking.standing)
    try:
        holds = yield from Checker(state, fingerprint, plan).hold(results, None)
    except ObjectiveError:  # their points fail now, which the search's own may not
        holds = False
    verdict = f"They don't score so with this objective, so they stay in epoch {epoch}."
    if holds:
        yield Import([*importing.as_past(state, trials)])
        verdict = f"They score so with this objective, so epoch {objective.epoch} gets copies."
    if results:
        notice = f"{len(trials):,} trials were imported before the objective changed. {verdict}"
        yield Finding(objective, None, notice)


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
        self._forgives = self._has_admitted = False

    def identify(self) -> Inquiry:
        state, parts = self._state, self._parts
        objective, notices = state.objective(), list[str]()
        known = state.identity(objective.epoch)
        # Results that came with no function and no tag are taken to be this function's.
        is_other = known.parts != parts if known else objective.tag is not None
        if parts is not None and is_other and not imports.are_unclaimed(state):
            objective = yield from self._epoch(objective, parts, notices)
            known = state.identity(objective.epoch)
        if parts is not None and known:
            objective = yield from self._admit(objective, known, notices)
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
        is_same = known and (known.parts, known.choices) == (parts, choices)
        if notices or self._has_admitted or not is_same:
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
        if self._checker.pick(results) and not (yield from self._checker.hold(results, 1)):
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
        most = 1 if is_data and self._is_counter(names) and self._is_telling(results) else None
        if (yield from self._checker.hold(results, most)):
            notices.append(f"{change} {self._checks()} as before, so all results are kept.")
            yield from self._forgive(current, not is_data, notices)
            return current
        if restored := (yield from self._restore(current)):
            notices.append(f"{change} It scores as in the trials set aside, so those count again.")
            return restored
        for epoch in list(state.objectives())[-2::-1][:EARLIER_EPOCHS]:
            then, earlier = state.identity(epoch), epochs.in_epoch(state, epoch)
            is_alike = not is_data or (then and not set(differences(then.parts, parts)) & {*names})
            trials = self._checker.pick(self._ranked(earlier)) if is_alike else []
            if trials and (yield from self._checker.repeat_exactly(trials)):
                notices.append(
                    f"{change} It scores as in epoch {epoch}, so the run is back in that."
                )
                return earlier
        ended = (state.asked(told.trial) for told in state.results(current.epoch))
        # A paused trial has no result to check, and would go on from the old objective's work.
        paused = map(state.asked, state.unfinished(Phase.paused))
        if not any(map(Ranking(state, current).covers, chain(ended, paused))):
            self._forgives = bool(self._failed(current))
            if state.results(current.epoch):
                notices.append(f"{change} No old result is in this space, so none is checked yet.")
            return current
        found = f"{self._checks()} differently" if results else "No old result can be checked"
        notices.append(
            f"{change} {found}, so epoch {state.next_epoch()} begins, and the results of epoch "
            f"{current.epoch} are set aside."
        )
        return epochs.in_epoch(state, state.next_epoch())

    def _is_counter(self, names: list[str]) -> bool:
        """Whether these parts have kept changing while the scores stayed."""
        epoch = self._state.objective().epoch
        versions = [x.parts or {} for x in self._state.identities(epoch)[-RESTLESS - 1 :]]
        changes = [differences(old, new) for old, new in pairwise(versions)]
        return len(changes) == RESTLESS and all({*names} <= {*change} for change in changes)

    def _is_telling(self, results: list[Entry]) -> bool:
        """Whether the best can speak for the rest: not for a front, nor for other choices.

        A best of 0, or one that others share, would stay what it is through many a change.
        """
        if len(results) < 2 or len(results[0].score.losses) > 1:
            return False
        has_choices = str in map(type, self._state.asked(results[0].trial).point.values())
        return not has_choices and 0 != results[0].score.losses[0] != results[1].score.losses[0]

    def _restore(self, objective: ObjectiveSet) -> Checking[ObjectiveSet | None]:
        """If the trials that were set aside within an epoch hold again, swap them for the rest."""
        if not (aside := set(objective.outdated.get("", ()))):
            return None
        rest = [x.trial for x in self._state.asks(objective.epoch) if x.trial not in aside]
        swapped = replace(objective, outdated={**objective.outdated, "": rest}, noticed=False)
        trials = self._checker.pick([x for x in self._ranked(swapped) if x.trial in aside])
        return swapped if trials and (yield from self._checker.repeat_exactly(trials)) else None

    def _admit(
        self, objective: ObjectiveSet, known: Identified, notices: list[str]
    ) -> Checking[ObjectiveSet]:
        """Judge the results that were out of reach of the last checks, by the defaults they got."""
        checker, groups = self._checker, self._newcomers(objective, known)
        ranked = self._ranked(objective) if groups else []
        for defaults, trials in groups.items():
            results = [entry for entry in ranked if entry.trial in trials]
            if not checker.pick(results):
                continue
            if (yield from checker.hold(results, None)):
                self._has_admitted = True
            elif defaults:
                objective = replace(objective, refuted=[*objective.refuted, dict(defaults)])
                notices.append(
                    f"With {listed(f'{name}={x}' for name, x in defaults)}, earlier trials don't "
                    f"score as they did, so {len(trials)} of them no longer count. If they ran "
                    "with another value, make that the default."
                )
            else:
                aside = {*objective.outdated.get("", ()), *trials}
                objective = replace(objective, outdated={**objective.outdated, "": sorted(aside)})
                notices.append(
                    f"{len(trials)} trials of an earlier version of the objective are in the "
                    "space again, but score differently now, and are set aside."
                )
        return replace(objective, noticed=False)

    def _newcomers(self, objective: ObjectiveSet, known: Identified) -> dict[Defaults, set[int]]:
        """The trials that have since been given defaults, or come in from another version."""
        state, groups = self._state, defaultdict[Defaults, set[int]](set)
        then, covers = state.objective(known.seq), Ranking(state, objective).covers
        asks = state.asks(objective.epoch) if then.space != objective.space else []
        for trial in (asked.trial for asked in asks if covers(asked) and not asked.outside):
            old, new = state.asked(trial, then).point, state.asked(trial, objective).point
            if old != new or (self._is_earlier(trial) and not state.space(then).holds(old)):
                groups[tuple(self._checker.defaults(trial).items())].add(trial)
        return groups

    def _forgive(
        self, objective: ObjectiveSet, is_edit: bool, notices: list[str]
    ) -> Checking[None]:
        """An edit that leaves the scores alone may well be the fix for the points that failed."""
        failed = self._failed(objective)[-1:] if is_edit else []
        if failed and not (yield from self._checker.attempt(failed)):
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
            is_other = digest != self._choices[name][label]
            if is_other and not (yield from self._checker.hold(results, 2)):
                outdated |= trials
        verdict = "Its results hold, and are kept."
        if outdated:
            verdict = f"{len(outdated)} of its trials no longer count. The other choices' do."
        notices.append(f"The choice {label} of {name!r} is another object now. {verdict}")
        judged = {**unjudged, name: sorted(others | outdated)}
        return replace(objective, outdated={n: x for n, x in judged.items() if x}, noticed=False)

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
