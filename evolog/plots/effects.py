"""The chart of how much each parameter matters."""

from collections.abc import Sized
from itertools import cycle, islice

from evolog.api.history import History
from evolog.api.summary import brief
from evolog.inspect.effects import judge
from evolog.plots import chart, marks
from evolog.plots.axes import keyed, labelled, number
from evolog.plots.chart import Chart, Spec, layer, note, plot
from evolog.plots.scene import Scene

MAX_BARS = 15
MAX_GOALS = 4
BAR, GAP = 15, 9


def importance(history: History) -> Chart:
    """The shares that `evolog.inspect.importance` gives, for each goal, or why there are none."""
    scene = Scene.of(history)
    if scene.objective is None:
        return note("Importance", "There are no trials yet.")
    goals = islice(scene.objective.goals.directions, MAX_GOALS)
    verdicts = {goal: judge(scene, goal) for goal in goals}
    told = {goal: shares for goal, (shares, _) in verdicts.items() if shares}
    declined = [goal for goal in verdicts if goal not in told]
    excuse = ""
    if declined:
        which = f" for {_listed(declined)}" * (len(verdicts) > 1)
        excuse = f" The trials can't tell{which}. {verdicts[declined[0]].reason}"
    if not told:
        return note("Importance", excuse.strip())
    every = next(iter(told.values()))
    names = sorted(every, key=lambda name: -max(shares[name] for shares in told.values()))
    subtitle = f"Shares of the variance of {_listed([*told])} over the whole space."
    subtitle += f" Showing {MAX_BARS} of {len(names):,} parameters." * (len(names) > MAX_BARS)
    return Chart("Importance", subtitle + marks.other_epochs(scene) + excuse, _bars(told, names))


def _listed(goals: list[str]) -> str:
    return " and ".join(map(brief, goals))


def _count(things: Sized) -> Spec:
    """A scale of their positions. Vega would warn if it had to unite the layers' own."""
    return {"domain": list(range(len(things)))}


def _bars(told: dict[str, dict[str, float]], names: list[str]) -> Spec:
    """A group of bars for each parameter, with one for each goal."""
    names = names[:MAX_BARS]
    bars = [
        {"x": shares[name], "y": row, "key": key, "text": f"{shares[name]:.0%}"}
        | {"tip": f"{brief(name)}: {shares[name]:.0%} of {brief(goal)}"}
        for key, (goal, shares) in enumerate(told.items())
        for row, name in enumerate(names)
    ]
    guide = {"ticks": False, "labelPadding": 6, "labelLimit": 140, **labelled([*map(brief, names)])}
    place = {
        "x": number("x", "share of the variance", axis={"format": "%", "tickCount": 5}),
        "y": {
            "field": "y",
            "type": "ordinal",
            "title": None,
            "axis": guide,
            "scale": _count(names),
        },
        "yOffset": {"field": "key", "type": "nominal", "scale": _count(told)},
    }
    colour = keyed(dict(zip(told, cycle(chart.PALETTE))))
    colour["legend"] = colour["legend"] if len(told) > 1 else None
    label = {"type": "text", "align": "left", "dx": 4, "color": chart.MUTED}
    return plot(
        layer("bar", bars, color=colour, **place),
        layer(label, bars, text={"field": "text"}, **place),
        width=460,
        height=(BAR * len(told) + GAP) * len(names),
    )
