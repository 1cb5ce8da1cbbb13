"""The core on an event loop: committed through a journal, and thinking on a thread when slow."""

import asyncio

from evolog.api.history import History
from evolog.engine.decide.core import Core
from evolog.engine.decide.proposals import Plan, Wait
from evolog.engine.runtime.commit import Journal
from evolog.engine.state.events import Event, Stopped


class Shell:
    """What a run's methods and its dispatcher share."""

    def __init__(self, core: Core, journal: Journal) -> None:
        self.core, self.journal, self.ledger = core, journal, core.ledger
        core.on_record = journal.expect
        self.steady = asyncio.Lock()
        """Held while a decision is being made on a thread. Take it to record anything that would
        undermine that decision, which is anything but a result or a report."""

    @property
    def history(self) -> History:
        """The run as far as it is committed."""
        return History(self.ledger, self.journal.committed)

    def step_now(self, plan: Plan, seconds: float) -> Event | Wait | None:
        """Decide what comes next and record it, or return None if that would hold up the loop."""
        if self.steady.locked() or not self.core.decides_quickly:
            return None
        return self._enact(self.core.decide(plan, seconds))

    async def step(self, plan: Plan, seconds: float = 0.0) -> Event | Wait:
        """Decide what comes next on a thread, and record it."""
        await self.steady.acquire()
        thinking = asyncio.get_running_loop().run_in_executor(None, self.core.decide, plan, seconds)
        try:
            return self._enact(await asyncio.shield(thinking))
        finally:
            # A cancelled wait doesn't stop the thread, which must have the core until it ends.
            if thinking.done():
                self.steady.release()
            else:
                thinking.add_done_callback(lambda _: self.steady.release())

    def _enact(self, decision: Event | Wait) -> Event | Wait:
        # A stop is recorded only when the trials in flight have ended.
        return decision if isinstance(decision, (Wait, Stopped)) else self.core.enact(decision)
