"""What crosses between processes arrives as it was sent."""

import asyncio
import json
import math

import numpy as np
import pytest

import evolog
from evolog import Choice, Float
from evolog.api.messaging import marks, wire
from evolog.api.options import checked
from evolog.api.session import opened
from evolog.engine.decide.commands import Add, Ask, Change, Enqueue, Pause, Report, Tell
from evolog.engine.outcome import Outcome
from evolog.space import Space

SPACE = {
    "x": Float(0, 1),
    "f": Choice({"low": min, "high": max}),
    "g": Choice([abs, (1, 2), [1, 2]]),
}


def served(*requests, log=None):
    """The answer or the error for each command or request, and the history after them."""

    async def main():
        replies = []
        async with opened(checked({}, space=SPACE, log=log)) as session:
            for request in requests:
                data = request if isinstance(request, bytes) else wire.encode_command(request)
                reply = await session.respond(data)
                json.loads(reply, parse_constant=pytest.fail)
                try:
                    replies.append(wire.decode_reply(reply))
                except evolog.EvologError as error:
                    replies.append(error)
        return replies, session.history

    return asyncio.run(main())


@pytest.mark.parametrize(
    "value",
    [
        *(None, True, 10**30, -0.0, math.nan, -math.inf, "nan", "\ud800", b"\0", (1, [2, ()])),
        *({1: 2.0}, {"$float": "nan"}, np.array([[1, 2]], "int32"), np.array([math.inf, 0.1])),
    ],
    ids=ascii,
)
def test_data_survives(value):
    assert marks.is_data(value)
    assert repr(marks.loads(marks.dumps({"a": [value]}))) == repr({"a": [value]})


def test_a_trial_arrives_as_a_replay_shows_it(tmp_path):
    result = {"value": np.float64("inf"), "n": np.int64(3), "ok": True, "curve": [math.inf]}
    replies, history = served(
        Add({"x": np.float32(0.1), "f": "high", "g": abs}, Outcome.of(result)),
        Enqueue({"g": (1, 2)}),
        Ask(key="k", expires=np.int64(60)),
        Report(1, 2, math.inf, key="r"),
        Tell(np.int64(1), Outcome.failure("No.", 2.0)),
        log=tmp_path / "run.db",
    )
    assert [replies[0], replies[-1]] == evolog.replay(tmp_path / "run.db").trials
    assert history.trials[0].params == {"x": 0.1, "f": max, "g": abs}
    assert replies[0].metrics == {"value": math.inf, "n": 3, "ok": True, "curve": [math.inf]}
    assert (replies[2].params["g"], replies[3]) == ((1, 2), False)


def test_errors_keep_their_class():
    one, two = Outcome.of(1), Outcome.of(2)
    odd = Outcome.of({"a": 1, "b": 2})
    replies, _ = served(
        Tell(0, one), Ask(), Tell(0, odd), Tell(0, one), Tell(0, two), Pause(), Ask()
    )
    errors = [type(reply).__name__ for reply in replies if isinstance(reply, Exception)]
    assert errors == ["UnknownTrial", "MalformedResult", "ConflictingResult", "NothingToAsk"]
    assert replies[-1].is_over is False


def test_a_changed_space_keeps_the_runs_objects():
    space = Space({"x": Float(0, 2), "f": Choice(["high", "other"]), "g": Choice(["abs"])})
    replies, history = served(Change(space=space, constraints={"value": (None, 3.0)}))
    assert replies == [None]
    assert (history.space["f"].values, history.space["g"].values) == ([max, "other"], [abs])
    for change in (Change(space=Space(SPACE)), Change(objective=abs)):
        with pytest.raises(evolog.UsageError, match="can't be sent"):
            wire.encode_command(change)


def test_what_is_no_command_is_refused():
    replies, history = served(
        Ask(),
        *(b"", b"[1]", b"[" * 10**5, b'{"command": "close"}', b'{"command": "ask", "key": 1}'),
        b'{"command": "ask", "more": 1}',
        b'{"command": "import", "rows": [[{"x": 0.5}, "running"]]}',
        b'{"command": "import", "rows": [[{"x": {"$float": "nan"}}, "done", 1.0]]}',
        b'{"command": "import", "rows": [[{"x": 0.5}, "failed", null, null, "\\ud800"]]}',
        b'{"command": "change", "objective": "print"}',
        b'{"command": "change", "space": {"x": 1}}',
        b'{"command": "report", "trial": 0, "step": 0.5, "value": 1}',
        b'{"command": "tell", "trial": 0, "outcome": {"status": "running"}}',
        b'{"command": "tell", "trial": 0, "outcome": {"status": "done"}}',
    )
    assert all(isinstance(reply, evolog.UsageError) for reply in replies[1:])
    assert [event.kind for event in history.events[-2:]] == ["asked", "closed"]
