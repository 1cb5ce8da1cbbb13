"""The problems that a run has been set, and the epochs that those belong to."""

from collections.abc import Sequence

from evolog.engine.state.events import Event, Identified, ObjectiveSet, Opened
from evolog.engine.state.lifecycle import IllegalEvent
from evolog.engine.state.timeline import NOW, Timeline, count, latest
from evolog.space import Point, Space


class Problems(Timeline):
    """The part of a run's state that is not about any trial."""

    def __init__(self) -> None:
        super().__init__()
        self._objectives: list[ObjectiveSet] = self._by_kind[ObjectiveSet]
        self._spaces: dict[int, Space] = {}
        self._last_problems: dict[int, ObjectiveSet] = {}
        self._identities: dict[int, list[Identified]] = {}
        self._tags: dict[str | None, int] = {}
        self._forgivings: list[Event] = []
        self._defaults: list[tuple[int, Point]] = []
        """The seq and the defaults of each problem that has any."""

    def objective(self, upto: int = NOW) -> ObjectiveSet:
        """The problem in force, at a moment when there was one."""
        last = self._objectives[-1]
        return last if last.seq <= upto else self._objectives[count(self._objectives, upto) - 1]

    def space(self, objective: ObjectiveSet) -> Space:
        """The space that this event set: the user's own if it was bound, or else the logged one."""
        return self._spaces[objective.seq]

    def current_space(self) -> Space:
        """The space of the problem in force."""
        if not self._objectives:
            raise IllegalEvent("trial 0 is asked before any problem is set")
        return self._spaces[self._objectives[-1].seq]

    def bind(self, objective: ObjectiveSet, space: Space) -> None:
        """Use this space, which has the user's objects, where the log has only their labels."""
        self._spaces[objective.seq] = space

    def next_epoch(self) -> int:
        """The lowest number that no epoch has."""
        return len(self._last_problems)

    def objectives(self, upto: int = NOW) -> dict[int, ObjectiveSet]:
        """The problem that each epoch was last searched under, in the order of leaving them."""
        each: dict[int, ObjectiveSet] = {}
        events = self.every(ObjectiveSet, upto)
        for event, following in zip(events, [*events[1:], None], strict=False):
            # A call poses its problem before its checks show that it belongs to another epoch.
            is_left = following and following.epoch != event.epoch and event.epoch in each
            if not (is_left and following and self._is_idle(event, following)):
                each.pop(event.epoch, None)
                each[event.epoch] = event
        return each

    def identity(self, epoch: int) -> Identified | None:
        """The latest fingerprint of an epoch's objective."""
        return latest(self._identities.get(epoch, ()), NOW)

    def identities(self, epoch: int) -> Sequence[Identified]:
        """All the fingerprints that it has had."""
        return self._identities.get(epoch, ())

    def last_problem(self, epoch: int) -> ObjectiveSet | None:
        """The latest problem that was set in an epoch, if there is such an epoch."""
        return self._last_problems.get(epoch)

    def epoch_of(self, tag: str) -> int | None:
        """The latest epoch to have had a tag."""
        return self._tags.get(tag)

    def forgiven(self, upto: int) -> int:
        """The last event after which the points that had failed deserved another try, or 0."""
        event = latest(self._forgivings, upto)
        return event.seq if event else 0

    def _is_idle(self, first: Event, last: Event) -> bool:
        """Whether nothing was asked between two events."""
        return self._asked.count(first.seq) == self._asked.count(last.seq)

    def _pose(self, event: ObjectiveSet) -> None:
        last = self.latest(ObjectiveSet)
        if not (
            event.goals.directions and self.count(Opened) and 0 <= event.epoch <= self.next_epoch()
        ):
            raise IllegalEvent("it sets a problem with no goal, no opening or an unknown epoch")
        try:
            is_same = last and list(last.space.items()) == list(event.space.items())
            self._spaces[event.seq] = (
                self.space(last) if last and is_same else Space.from_data(event.space)
            )
        except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
            raise IllegalEvent(f"its space is not valid ({error!r})") from None
        self._last_problems[event.epoch], self._tags[event.tag] = event, event.epoch
        defaults = {n: p.default for n, p in self.space(event).items() if p.default is not None}
        if defaults and (not self._defaults or not last or last.space != event.space):
            self._defaults.append((event.seq, defaults))
