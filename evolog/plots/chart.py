"""A chart: a Vega-Lite specification that can show and save itself, and the parts to build one."""

import io
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from evolog.errors import UsageError
from evolog.extras import require
from evolog.plots import document
from evolog.tables import writing

Spec = dict[str, Any]

WIDTH, HEIGHT = 680, 300
PANEL = 220
COLUMNS = 3
PIXEL_RATIO = 2
FRAME_MILLISECONDS, LAST_FRAME_MILLISECONDS = 250, 2000
FORMATS = (".png", ".svg", ".pdf", ".html", ".gif")

INK, MUTED, FAINT = "#1f2933", "#616e7c", "#b8c2cc"
BLUE, PALE_BLUE, ORANGE = "#2f6fb3", "#bcd7f0", "#e8710a"
GREEN, RED, PURPLE, YELLOW = "#2a9d74", "#cf3434", "#8a5cc2", "#d9a514"
PINK, TEAL, BROWN, SAND = "#d668a8", "#22a7c4", "#8c564b", "#cdbd9c"
PALETTE = (BLUE, ORANGE, GREEN, RED, PURPLE, YELLOW, MUTED, PINK, TEAL, BROWN)

BEST_LINE = {"type": "line", "interpolate": "step-after", "strokeWidth": 2.5}
STRETCH = {"field": "stretch", "type": "nominal"}
"""As the `detail` of a line, it joins only rows with the same `stretch`."""

_LABELS = {"labelColor": MUTED, "labelFontSize": 11, "titleColor": INK, "titleFontSize": 12}
THEME = {
    "aria": False,  # Vega-Lite would paste users' names into an expression, unescaped
    "font": "Helvetica Neue, Arial, Liberation Sans, sans-serif",
    "background": "white",
    "padding": 10,
    "view": {"stroke": None},
    "title": {"anchor": "start", "color": INK, "fontSize": 15, "offset": 10}
    | {"subtitleColor": MUTED, "subtitleFontSize": 12, "subtitlePadding": 5},
    "axis": _LABELS
    | {"gridColor": "#edf0f3", "domainColor": FAINT, "tickColor": FAINT, "titleLimit": 260}
    | {"titleFontWeight": "normal", "labelLimit": 90, "labelOverlap": True, "labelSeparation": 4},
    "legend": _LABELS
    | {"orient": "bottom", "offset": 10, "titleFontWeight": "normal", "labelLimit": 220}
    | {"symbolOpacity": 1, "gradientLength": 220, "gradientThickness": 8}
    | {"layout": {"bottom": {"direction": "vertical"}}},  # two abreast are too wide for a phone
}


class Chart:
    """A picture of a run. A notebook shows it, and `save` writes it to a file."""

    def __init__(self, title: str, subtitle: str, body: Spec, frames: int = 0) -> None:
        """With `frames`, it is an animation: see `by_frame`."""
        self.title, self.subtitle, self.frames = title, subtitle, frames
        self._body = body

    def to_dict(self) -> Spec:
        """The Vega-Lite specification, with its data. An animation has a slider."""
        spec = self._spec(self._body, self.frames - 1)
        if self.frames > 1:
            slider = {"input": "range", "min": 0, "max": self.frames - 1, "step": 1}
            spec["params"][0]["bind"] = {**slider, "name": "Frame "}
        return spec

    def save(self, file: str | os.PathLike[str]) -> None:
        """Write .png, .svg, .pdf, .html or, for an animation, .gif. A still is its last frame."""
        require("plots", "vl_convert", "PIL")
        import vl_convert

        with writing(file, FORMATS) as path:
            match path.suffix.lower():
                case ".png":
                    path.write_bytes(self._png(self.frames - 1, PIXEL_RATIO))
                case ".svg":
                    path.write_bytes(vl_convert.vegalite_to_svg(self.to_dict()).encode())
                case ".pdf":
                    path.write_bytes(vl_convert.vegalite_to_pdf(self.to_dict()))
                case ".html":
                    path.write_bytes(document.of_chart(self.title, self.to_dict()).encode())
                case ".gif":
                    self._save_gif(path)

    def __repr__(self) -> str:
        return f"<Chart {self.title}: {self.subtitle}>"

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        """Jupyter and VS Code draw the specification. The picture is for viewers that can't."""
        require("plots", "vl_convert")
        return {
            "application/vnd.vegalite.v5+json": self.to_dict(),
            "image/png": self._png(self.frames - 1, 1),
        }

    def _spec(self, body: Spec, frame: int) -> Spec:
        return {
            "title": {"text": self.title, "subtitle": self.subtitle},
            "config": THEME,
            **({"params": [{"name": "frame", "value": frame}]} if self.frames else {}),
            **body,
        }

    def _png(self, frame: int, scale: float) -> bytes:
        import vl_convert

        return vl_convert.vegalite_to_png(self._spec(_only(self._body, frame), frame), scale=scale)

    def _save_gif(self, path: Path) -> None:
        from PIL import Image

        if not self.frames:
            raise UsageError(
                f"{self.title} is not an animation; population and posterior are. Save it as .png."
            )
        stills = [Image.open(io.BytesIO(self._png(frame, 1))) for frame in range(self.frames)]
        size = max(still.width for still in stills), max(still.height for still in stills)
        first, *rest = canvases = [Image.new("RGB", size, "white") for _ in stills]
        for canvas, still in zip(canvases, stills, strict=True):
            canvas.paste(still)
        durations = [FRAME_MILLISECONDS] * len(rest) + [LAST_FRAME_MILLISECONDS]
        first.save(path, save_all=True, append_images=rest, duration=durations, loop=0)


def note(title: str, message: str, frames: int = 0) -> Chart:
    """The chart for when there is nothing to draw."""
    return Chart(title, message, plot(layer("point", []), height=1), frames)


def layer(mark: str | Spec, rows: Iterable[Spec], **encoding: Spec) -> Spec:
    """Marks for these rows. A row's `tip` is shown when the pointer is over its mark.

    A row that stands for a trial has its id as `trial`, which the dashboard opens on a click.
    """
    values = list(rows)
    if values and "tip" in values[0]:
        encoding["tooltip"] = {"field": "tip", "type": "nominal"}
    return {"data": {"values": values}, "mark": mark, "encoding": encoding}


def by_frame(marks: Spec) -> Spec:
    """The layer with each row shown only in its `frame`."""
    return {**marks, "transform": [{"filter": "datum.frame == frame"}]}


def plot(*layers: Spec, width: int = WIDTH, height: int = HEIGHT) -> Spec:
    """Layers on common axes, the last on top."""
    return {"layer": list(layers), "width": width, "height": height}


def panels(plots: Sequence[Spec]) -> Spec:
    """Plots side by side in rows, each with axes of its own."""
    if len(plots) == 1:
        return plots[0]
    return {
        "concat": [{**one, "width": PANEL, "height": PANEL - 20} for one in plots],
        "columns": COLUMNS,
    }


def rows(**columns: Iterable[Any]) -> list[Spec]:
    """Rows from columns, without those that have a gap."""
    each = zip(*columns.values(), strict=False)  # a column may be `repeat(constant)`
    return [dict(zip(columns, row, strict=True)) for row in each if None not in row]


def _only(spec: Any, frame: int) -> Any:
    """The specification without the rows of other frames, which would only slow the renderer."""
    if isinstance(spec, dict):
        return {key: _only(value, frame) for key, value in spec.items()}
    if isinstance(spec, list):
        kept = (x for x in spec if not isinstance(x, dict) or x.get("frame", frame) == frame)
        return [_only(x, frame) for x in kept]
    return spec
