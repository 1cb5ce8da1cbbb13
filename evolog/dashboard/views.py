"""The answers to a live page's requests about one run. None of them writes anything."""

from typing import Any

import msgspec
from starlette.responses import Response

from evolog import plots
from evolog.dashboard import files, steering
from evolog.dashboard import overview as head
from evolog.dashboard.details import details
from evolog.dashboard.merit import Merit
from evolog.dashboard.table import Filter, Table
from evolog.dashboard.watching import Reading, Watched
from evolog.plots.axes import axis_names

TRACE_SECONDS = 0.1
"""How long one request may spend on rebuilding the strategy, which the charts wait for."""
FRAMES = {"population": 24, "posterior": 1}
"""Few enough to keep up with the slider, which is itself the posterior's animation."""


class Query(msgspec.Struct):
    """What a request may ask for."""

    seq: int | None = None
    name: str = "progress"
    """A chart's, or a file's."""
    across: str | None = None
    up: str | None = None
    where: str = "[]"
    """Filters, as JSON."""
    sort: str = "trial"
    descending: bool = True
    page: int = 0
    id: int = -1

    def moment(self, reading: Reading) -> int:
        """The event that it is about."""
        last = reading.history.seq
        return last if self.seq is None else min(max(self.seq, 1), last)


def poll(run: Watched, _: Query) -> dict[str, Any]:
    """Catch up with the run. It waits for no other view, so a crash shows at once."""
    run.poll()
    reading = run.reading
    history, is_whole = reading.history, reading.is_whole
    return {
        "last": history.seq,
        "condition": head.condition(history) if is_whole else "reading",
        "trials": len(history.trials),
        "commands": steering.offered(history) if is_whole else [],
        "reading": reading.name,
        "born": history.run_state.event(1).time,
    }


def overview(run: Watched, query: Query) -> dict[str, Any]:
    """The head of the page."""
    reading = run.reading
    return head.overview(reading.history.at(query.moment(reading)))


def trace(run: Watched, _: Query) -> bool:
    """Replay the strategy a little further, and say whether that has caught up."""
    reading = run.reading
    return reading.charts.trace(reading.history.seq, TRACE_SECONDS)


def chart(run: Watched, query: Query) -> dict[str, Any]:
    """One chart's specification."""
    reading, options = run.reading, dict[str, Any]()
    with reading.charts.at(query.moment(reading)) as scene:
        if query.name in FRAMES:
            options["frames"] = FRAMES[query.name]
        if query.name == "landscape" and {query.across, query.up} <= axis_names(scene.space).keys():
            options["params"] = [query.across, query.up]
        return plots.named(query.name)(scene, **options).to_dict()


def trials(run: Watched, query: Query) -> dict[str, Any]:
    """One page of the table."""
    reading, filters = run.reading, msgspec.json.decode(query.where, type=list[Filter])
    with reading.trials.at(query.moment(reading)) as scene:
        return Table(scene).page(filters, query.sort, query.descending, query.page)


def trial(run: Watched, query: Query) -> dict[str, Any] | None:
    """All about one trial. Its files are as they are now, since the log doesn't hold them."""
    reading = run.reading
    seq = query.moment(reading)
    with reading.trials.at(seq) as scene:
        found = details(scene, Merit(scene), query.id)
    fresh = reading.history.at(seq)  # as a folder may appear with no event
    return found and found | files.described(fresh, query.id)


def file(run: Watched, query: Query) -> Response:
    """One of a trial's files."""
    reading = run.reading
    return files.response(reading.history.at(query.moment(reading)), query.id, query.name)


def settings(run: Watched, query: Query) -> dict[str, Any]:
    """What the forms for steering start from."""
    return steering.settings(run.poll().history, query.id)


VIEWS = (poll, overview, trace, chart, trials, trial, file, settings)
