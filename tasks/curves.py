"""The training loss, as `dvc plots` draws it."""

from pathlib import Path

from tasks.layout import PLOTS
from tasks.stage import Stage
from ulmfit.files import write_json
from ulmfit.training.reports import Report, curve


def write_curve(stage: Stage, reports: list[Report]) -> Path:
    points = curve(reports)
    file = PLOTS / stage.kind / f"{stage.key}.json"
    write_json(file, points or [{"step": 0, "loss": None}])  # DVC refuses a plot with no rows
    return file
