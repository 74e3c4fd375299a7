"""`ulmfit evaluate`."""

import json
from collections.abc import Collection
from pathlib import Path

import pandas as pd

from ulmfit.classifier import Classifier
from ulmfit.columns import Columns
from ulmfit.commands.terminal import print_figures
from ulmfit.errors import tell
from ulmfit.evaluation import Evaluation
from ulmfit.hardware import Hardware
from ulmfit.labels import Numbers
from ulmfit.tables.labelled import read_scored
from ulmfit.tables.reading import Reading
from ulmfit.task import Task, names_in

LISTED_LABELS = 5


def evaluate(
    model: Classifier, file: Path, columns: Columns, reading: Reading, hardware: Hardware, as_json: bool
) -> None:
    rows = scored_rows(file, columns, model.labels.task, model.labels.names, reading)
    evaluation = Evaluation.of(model, rows, hardware.activate())
    tell(unseen_labels(evaluation), file)
    scores = evaluation.scores()
    if as_json:
        print(json.dumps(scores, indent=2))
        return
    print(f"Scores on {scores['rows']:,} rows.")
    print_figures(evaluation.overall({}))
    print_figures(evaluation.per_class({}))
    if "calibration_error" in scores:
        print(f"Confidence is off by {100 * scores['calibration_error']:.1f} points on average.")


def scored_rows(file: Path, columns: Columns, task: Task, known: Collection[str], reading: Reading) -> pd.DataFrame:
    labelled = read_scored(reading.open(file, [*columns.text, *columns.label]), columns, task, known)
    tell([*labelled.notes, *labelled.row_notes], file)
    return labelled.rows


def unseen_labels(evaluation: Evaluation) -> list[str]:
    """A note, if there are any."""
    labels = evaluation.model.labels
    if isinstance(labels, Numbers):
        return []
    unseen = sorted({name for row in evaluation.actual for name in names_in(row)} - labels.numbers.keys())
    listed = ", ".join(map(repr, unseen[:LISTED_LABELS])) + ", ..." * (len(unseen) > LISTED_LABELS)
    return [f"Labels that the model was not trained on, and so count as missed: {len(unseen):,} ({listed})."] * bool(
        unseen
    )
