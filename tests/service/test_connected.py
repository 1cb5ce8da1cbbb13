"""`connect` and the steering commands, given a served run's URL or its file."""

import threading

import pytest

import evolog


def test_a_url_has_the_same_methods_and_rides_out_a_restart(serving):
    served = serving(trials=5)
    with evolog.connect(served.url, token=served.token) as run:
        trial = run.ask()
        served.stop()
        threading.Timer(0.2, served.start).start()
        assert run.tell(trial.id, 0.5).status == "done"
        with pytest.raises(evolog.ConflictingResult):
            run.tell(trial.id, 0.7)
        with evolog.connect(served.log) as beside:
            beside.pause()
        assert (run.history.state, run.history.best.value) == ("paused", 0.5)
        assert next(run.events(after=2)).seq == 3
    assert run.history.events == served.history.events


def test_the_command_line_takes_a_url(serving, start, monkeypatch):
    served = serving(trials=5)
    monkeypatch.setenv("EVOLOG_TOKEN", served.token)
    assert start("-m", "evolog", "add", served.url, '{"x": 0}', 1).wait() == 0
    assert served.statuses == ["done"]
