"""What a chart's specification draws."""

import json

from evolog import plots


def layers(spec, mark=None):
    spec = spec.to_dict() if isinstance(spec, plots.Chart) else spec
    if "mark" in spec:
        kind = spec["mark"] if isinstance(spec["mark"], str) else spec["mark"]["type"]
        return [spec] * (mark in (kind, None))
    return [found for part in spec.get("layer") or spec["concat"] for found in layers(part, mark)]


def drawn(chart, mark=None, label=None):
    """The rows of a kind of mark, or of those that the legend gives this label."""
    return [
        row
        for layer in layers(chart, mark)
        for row in layer["data"]["values"]
        if label is None or label == _label(layer, row)
    ]


def labels(guide):
    return json.loads(guide["labelExpr"].removesuffix("[datum.value]"))


def _label(layer, row):
    colour = layer["encoding"].get("color")
    return colour and labels(colour["legend"])[row["key"]]
