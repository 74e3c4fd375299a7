"""The report's charts, as SVG. No user's text goes into one: matplotlib would read markup in it, and lack its fonts."""

import io
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
from markupsafe import Markup
from matplotlib.figure import Figure

from ulmfit.metrics import Reliability

type Point = Mapping[str, Any]

MOST_DOTS = 1000
DIAGONAL = {"color": "0.7", "linestyle": "--"}
STYLE: dict[Any, Any] = {
    "svg.hashsalt": "ulmfit",  # the same chart gives the same bytes
    "svg.fonttype": "none",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}


def curves(points: Sequence[Point], value: str, title: str) -> Markup:
    """A line for each direction, over its own steps. Empty if no point has `value`."""
    having = [point for point in points if point.get(value) is not None]

    def draw(axes: Any) -> None:
        for direction in dict.fromkeys(point["direction"] for point in having):
            own = [point for point in having if point["direction"] == direction]
            steps, values = ([point[key] for point in own] for key in ("step", value))
            axes.plot(steps, values, label=direction, marker="o" if len(own) < 20 else "", markersize=4)
        axes.legend()

    return _chart("Step", title, draw) if having else Markup()


def reliability(bands: Reliability) -> Markup:
    def draw(axes: Any) -> None:
        axes.plot([0, 1], [0, 1], **DIAGONAL)
        axes.scatter(bands.confidence, bands.right, s=10 + 200 * np.sqrt(bands.rows / bands.rows.max()), alpha=0.7)

    return _chart("Confidence", "Share that is right", draw)


def agreement(actual: np.ndarray, predicted: np.ndarray) -> Markup:
    def draw(axes: Any) -> None:
        step, ends = len(actual) // MOST_DOTS + 1, [actual.min(), actual.max()]
        axes.plot(ends, ends, **DIAGONAL)
        axes.scatter(actual[::step], predicted[::step], s=10, alpha=0.5)

    return _chart("Label", "Prediction", draw)


def _chart(across: str, up: str, draw: Callable[[Any], None]) -> Markup:
    with matplotlib.rc_context(STYLE):
        figure, svg = Figure(figsize=(4, 2.8), layout="constrained"), io.StringIO()
        draw(figure.add_subplot(xlabel=across, ylabel=up))
        figure.savefig(svg, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
    return Markup(svg.getvalue()[svg.getvalue().index("<svg") :])
