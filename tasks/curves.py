"""The training loss, as `dvc plots` draws it."""

from pathlib import Path

from tasks.layout import PLOTS
from tasks.stage import Stage
from ulmfit.files import write_json
from ulmfit.training.reports import Report, curve


def write_curve(stage: Stage, reports: list[Report]) -> Path:
    """DVC draws one line, so `all_steps` counts on from one direction to the next."""
    names = list(dict.fromkeys(report.name for report in reports))
    points = [
        point | {"all_steps": names.index(point["direction"]) * reports[0].steps + point["step"]}
        for point in curve(reports)
    ]
    # DVC needs the same keys in every point, and at least one point.
    blank = dict.fromkeys(key for point in points for key in point)
    file = PLOTS / stage.kind / f"{stage.key}.json"
    write_json(file, [blank | point for point in points] or [{"all_steps": 0, "loss": None}])
    return file
