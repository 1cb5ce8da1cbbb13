"""The commands that read a run, given a served run's URL."""

import json


def test_show_and_replay_take_a_url_and_verify_says_that_it_does_not(serving, start, monkeypatch):
    server = serving()
    server.post("/ask")
    monkeypatch.setenv("EVOLOG_TOKEN", server.token)
    commands = (["show", "--json"], ["replay", "--upto", 2], ["verify"])
    show, replay, verify = [start("-m", "evolog", *words, server.url) for words in commands]
    assert json.loads(show.communicate()[0])["state"] == "running"
    assert len(replay.communicate()[0].splitlines()) == 2
    assert "not a URL" in verify.communicate()[1]
