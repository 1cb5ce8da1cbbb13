import socket
import sys

import pytest

from evolog import plots
from evolog.cli.views import CHART_HELP
from evolog.engine.storage import writer
from tests.plots.runs import run


@pytest.fixture(autouse=True)
def _logs(tmp_path):
    for name in ("plain", "own", "bayes"):
        writer.create(tmp_path / f"{name}.db", run(name).events)


def test_export_writes_the_run_at_a_moment(evolog_says, tmp_path):
    assert evolog_says("export", "plain.db", "out.jsonl", "--upto", 30).out == "Wrote out.jsonl.\n"
    lines = (tmp_path / "out.jsonl").read_text().splitlines()
    assert len(lines) == len(run("plain").at(30).trials)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("plain.db progress --compare own.db --log", ">own.db<"),
        ("plain.db slices --param y", "Showing 1 of 2 parameters"),
        ("plain.db population --upto 30", "after 15 trials"),
        ("bayes.db posterior --param x --function train.py:f --frames 1", "true function"),
    ],
)
def test_plot_passes_its_options_on(evolog_says, tmp_path, arguments, expected):
    (tmp_path / "train.py").write_text("def f(params): return params['x']")
    assert evolog_says("plot", *arguments.split(), "-o", "out.svg").status == 0
    assert expected in (tmp_path / "out.svg").read_text(encoding="utf-8")


def test_plot_names_its_file_after_the_chart(evolog_says, tmp_path):
    evolog_says("plot", "plain.db", "timeline")
    assert (tmp_path / "timeline.png").read_bytes().startswith(b"\x89PNG")


def test_the_help_names_every_chart():
    assert [name for name in plots.CHARTS if name not in CHART_HELP] == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("plot plain.db pie", "Choose from progress"),
        ("plot plain.db timeline --param x", "doesn't take --param"),
        ("plot plain.db slices --compare own.db", "doesn't take --compare"),
        ("plot bayes.db posterior --param x --param y", "more than one --param"),
        ("report plain.db -o plain.db", "must end in .html"),
        ("export gone.db out.csv", "no run at gone.db"),
        ("dashboard gone.db --port 0", "no run at gone.db"),
    ],
)
def test_mistakes_are_one_line(evolog_says, arguments, message):
    said = evolog_says(*arguments.split())
    assert (said.status, said.err.count("\n")) == (2, 1)
    assert message in said.err


def test_a_port_in_use_is_explained(evolog_says):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        said = evolog_says("dashboard", "plain.db", "--port", taken.getsockname()[1])
    assert "a free --port" in said.err


@pytest.mark.parametrize(
    "arguments", ["plot plain.db progress", "report plain.db", "dashboard plain.db"]
)
def test_a_missing_extra_is_named(evolog_says, monkeypatch, arguments):
    monkeypatch.setitem(sys.modules, "vl_convert", None)
    assert 'pip install ".[plots]"' in evolog_says(*arguments.split()).err
