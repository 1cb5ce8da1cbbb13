"""What a search sees to before it asks: which objective this is, and which results count."""

import logging
from collections import deque
from collections.abc import Iterator

from evolog.engine.decide import epochs, identity, importing, rules
from evolog.engine.decide.backoff import Backoff, given_up
from evolog.engine.decide.checking import Check, Down
from evolog.engine.decide.commands import Fingerprint, Import
from evolog.engine.decide.driver import Recorder
from evolog.engine.decide.identity import Finding
from evolog.engine.decide.proposals import Plan
from evolog.engine.outcome import headline
from evolog.engine.state.events import Event

logger = logging.getLogger("evolog")

Step = list[Check] | Down | Finding | Import | Event | None


class Preparation:
    """Alternates between thinking, which only reads, and checks or events that come of it."""

    def __init__(
        self, recorder: Recorder, fingerprint: Fingerprint | None, plan: Plan, patience: float
    ) -> None:
        self.checks: deque[Check] = deque()
        """These must have ended before the next `think`."""
        self.is_done = False
        self._recorder, self._patience = recorder, patience
        self._steps = self._all(fingerprint, plan)
        self._backoff: Backoff | None = None

    @property
    def is_paused(self) -> bool:
        """Whether it is waiting for the objective to work again."""
        return self._backoff is not None and not self._backoff.is_due

    def think(self) -> Step:
        """Work out the next step, or None after the last. It may run on a thread."""
        return next(self._steps, None)

    def conclude(self, step: Step) -> None:
        """Take the step that `think` gave."""
        if isinstance(step, Finding):
            epochs.enter(self._recorder, step.objective)
            if step.identified:
                self._recorder.record(step.identified)
            if step.notice:
                logger.warning("%s", step.notice)
        elif isinstance(step, Import):
            importing.record(self._recorder, step, self._recorder.state.objective().epoch)
        elif isinstance(step, list):
            self.checks += step
        elif isinstance(step, Down):
            self._wait(step)
        else:
            self.is_done = step is None
            rules.enact(self._recorder, step)

    def _wait(self, down: Down) -> None:
        if self._backoff is None:
            logger.warning(
                "A check fails at a point that worked before (%s). Waiting up to %g s for the "
                "objective to work again.",
                *(headline(down.error), self._patience),
            )
        if self._backoff is None or down.is_new:
            self._backoff = Backoff(self._recorder.driver, self._patience)
        if not self._backoff.wait():
            raise given_up(self._patience, down.error)

    def _all(self, fingerprint: Fingerprint | None, plan: Plan) -> Iterator[Step]:
        state = self._recorder.state
        if fingerprint:
            yield from identity.identify(state, fingerprint, plan)
            yield from identity.claim(state, fingerprint, plan)
        if event := rules.review(state, plan):
            yield event
        if fingerprint:
            yield from identity.vouch(state, fingerprint, plan)
