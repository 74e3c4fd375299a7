"""The training loss, as `dvc plots` draws it."""

from pathlib import Path

from tasks.layout import PLOTS
from tasks.stage import Stage
from ulmfit.files import write_json
from ulmfit.training.reports import Report


def write_curve(stage: Stage, reports: list[Report]) -> Path:
    """Steps count on from one direction to the next."""
    names = list(dict.fromkeys(report.name for report in reports))
    points = [
        {"direction": report.name, "step": names.index(report.name) * report.steps + report.step, **report.values}
        for report in reports
        if "loss" in report.values
    ]
    file = PLOTS / stage.kind / f"{stage.key}.json"
    write_json(file, points or [{"step": 0, "loss": None}])  # DVC refuses a plot with no rows
    return file
