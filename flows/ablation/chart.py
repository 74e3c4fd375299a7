"""A study's results as a picture, with a panel for each measure."""

import warnings
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from flows.ablation.comparison import Comparison, Row
from flows.ablation.measures import MEASURES
from ulmfit.report.charts import STYLE

PANEL_INCHES = 3.2


def draw_chart(comparison: Comparison, file: Path) -> None:
    rows, measures, across = comparison.rows(), comparison.measures() or ["test_error"], bool(comparison.study.axis)
    # Names are users' text: a dollar sign stays one, and a letter that the font lacks is no cause for a warning.
    with matplotlib.rc_context(STYLE | {"text.parse_math": False}), warnings.catch_warnings(action="ignore"):
        size = (PANEL_INCHES * len(measures) + 1.5, 3.5 if across else 1.3 + 0.3 * len(rows))
        figure = Figure(figsize=size, layout="constrained")
        panels = figure.subplots(1, len(measures), sharey=not across, squeeze=False)[0]
        for axes, measure in zip(panels, measures, strict=True):
            if across:
                _lines(axes, rows, measure)
                axes.set(xlabel=comparison.axis_title, ylabel=MEASURES[measure].title)
            else:
                _dots(axes, rows, measure)
                axes.set(xlabel=MEASURES[measure].title)
        figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
        figure.suptitle(comparison.title)
        figure.savefig(file, dpi=130)


def _dots(axes: Any, rows: list[Row], measure: str) -> None:
    places, (means, spreads) = np.arange(len(rows)), _summary(rows, measure)
    axes.errorbar(means, places, xerr=spreads, fmt="o", capsize=3, label="Mean and standard deviation")
    seeds = [(value, place) for place, row in enumerate(rows) for value in row.values(measure)]
    axes.plot(*np.transpose(seeds), "|", color="0.4", label="One seed")
    if measure == "validation_error" and not np.isnan(paper := [row.paper for row in rows]).all():
        axes.plot(paper, places, "D", color="C1", fillstyle="none", label="Paper")
    axes.set_yticks(places, [row.variant for row in rows])
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.locator_params("x", nbins=5)
    axes.grid(axis="y", color="0.92")


def _lines(axes: Any, rows: list[Row], measure: str) -> None:
    scaled = all(type(row.point) in (int, float) and row.point > 0 for row in rows)
    for variant in dict.fromkeys(row.variant for row in rows):
        own = [row for row in rows if row.variant == variant]
        points = [row.point if scaled else str(row.point) for row in own]
        axes.errorbar(points, *_summary(own, measure), fmt="o-", markersize=4, capsize=3, label=f" {variant}")
    if scaled:
        axes.set_xscale("log")
        axes.set_xticks([row.point for row in rows], [f"{row.point:g}" for row in rows])
        axes.minorticks_off()


def _summary(rows: list[Row], measure: str) -> tuple[list[float], list[float]]:
    return [row.mean(measure) for row in rows], [row.spread(measure) for row in rows]
