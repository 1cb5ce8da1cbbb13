from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image, ImageSequence

from evolog import Float, UsageError, plots
from evolog.strategies import DE
from evolog.testing import simulate
from tests.plots import runs
from tests.plots.runs import run


def texts(chart, folder):
    """The text in the chart's SVG, which must be well-formed."""
    chart.save(folder / "chart.svg")
    return [node.text for node in ElementTree.parse(folder / "chart.svg").findall(".//{*}text")]


@pytest.mark.parametrize("name", ["hostile", "extreme", "one_trial", "all_failed", "empty"])
def test_every_chart_renders_without_complaint(name, tmp_path, capfd):
    for draw in plots.CHARTS.values():
        chart = draw(run(name))
        assert {chart.title, chart.subtitle} <= set(texts(chart, tmp_path))
    assert capfd.readouterr() == ("", "")


def test_names_and_labels_are_drawn_as_they_are(tmp_path):
    shown = texts(plots.slices(run("hostile"), ["datum.x"]), tmp_path)
    assert {"datum.x", "constructor", "if", runs.LABELS[3]} <= set(shown)
    assert any(text.startswith("=1+1\\x1b[2J<img") for text in shown)


def test_each_format_is_what_its_name_says(tmp_path):
    chart = plots.progress(run("plain"))
    for suffix, start in ((".PNG", b"\x89PNG"), (".pdf", b"%PDF"), (".svg", b"<svg")):
        plots.save(chart, path := tmp_path / "new" / f"chart{suffix}")
        assert path.read_bytes().startswith(start)


def test_a_gif_has_a_frame_for_each_step_over_the_contours(tmp_path):
    def corner(params):
        return (params["x"] - 4) ** 2 + (params["y"] - 4) ** 2

    plots.population(run("plain"), function=corner, frames=3).save(tmp_path / "moving.gif")
    with Image.open(tmp_path / "moving.gif") as gif:
        assert gif.n_frames == 3
        red = np.asarray(gif.convert("RGB"))[..., 0]
    (top, bottom), (left, right) = ((n // 4, 3 * n // 4) for n in red.shape)
    assert red[top, right] < min(red[top, left], red[bottom, right]) < 255  # darkest at the best


def test_a_gif_holds_still_when_members_reach_the_bounds(tmp_path):
    space, classic = dict.fromkeys("abcd", Float(0, 1)), DE(variant="rand/1/bin", population=10)
    history = simulate(classic, lambda params: -sum(params.values()), space, trials=300)
    plots.population(history, frames=3).save(tmp_path / "moving.gif")
    with Image.open(tmp_path / "moving.gif") as gif:
        first, *_, last = (np.asarray(f.convert("L")) < 128 for f in ImageSequence.Iterator(gif))
    titles = np.s_[-55:]
    assert first[titles].any()
    assert np.array_equal(first[titles], last[titles])


def test_a_file_that_cant_be_made_is_explained(tmp_path):
    chart = plots.progress(run("empty"))
    (tmp_path / "taken").touch()
    for name, message in (
        ("a.gif", "not an animation"),
        ("a.db", "must end in"),
        ("taken/a.png", "can't be written"),
    ):
        with pytest.raises(UsageError, match=message):
            chart.save(tmp_path / name)
    assert [path.name for path in tmp_path.iterdir()] == ["taken"]


def test_a_notebook_gets_data_and_a_picture_but_no_script():
    chart = plots.slices(run("hostile"))
    bundle = chart._repr_mimebundle_(include=None, exclude=None)
    assert bundle.pop("image/png").startswith(b"\x89PNG")
    assert bundle == {"application/vnd.vegalite.v5+json": chart.to_dict()}
