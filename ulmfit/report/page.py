"""Gathers what the report shows, and fills in its template."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ulmfit.errors import UserError
from ulmfit.evaluation import METRIC_TITLES, Evaluation
from ulmfit.explanation import Explanation, explain
from ulmfit.files import replacing_file
from ulmfit.hardware import Runtime
from ulmfit.labels import Classes, Numbers
from ulmfit.task import names_in

MARK = b'<meta name="generator" content="ulmfit">'
MISTAKES, SUCCESSES = 10, 4
MATRIX_CLASSES = 20
SHOWN_CHARACTERS, READ_CHARACTERS = 1500, 60_000  # of an example, and in explaining it


class Example(NamedTuple):
    label: str
    prediction: str
    confidence: float | None
    explanation: Explanation
    cut: bool


def require_own_report(file: Path) -> None:
    if file.exists():
        if file.is_file():
            with file.open("rb") as stream:
                if MARK in stream.read(1000):
                    return
        raise UserError(
            f"The report would overwrite {file}, which ulmfit did not write. Move it, or choose another -o."
        )


def write_report(
    file: Path,
    evaluation: Evaluation,
    runtime: Runtime,
    *,
    title: str,
    notes: Sequence[str],
    points: Sequence[Mapping[str, Any]],
    rivals: Mapping[str, np.ndarray],
) -> None:
    """`points` are the classifier's training curve. `rivals` are other predictions for the same rows."""
    import jinja2

    from ulmfit.report import charts

    labels, metric = evaluation.model.labels, evaluation.model.metric
    mistakes, successes = _telling_rows(evaluation)
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=jinja2.StrictUndefined
    )
    page = environment.get_template("report.html").render(
        title=title,
        notes=notes,
        scores=evaluation.scores(),
        metric=METRIC_TITLES[metric],
        overall=evaluation.overall(rivals),
        per_class=evaluation.per_class(rivals),
        matrix=_confusion(evaluation) if isinstance(labels, Classes) else None,
        curves=[
            charts.curves(points, "loss", "Training loss"),
            charts.curves(points, f"validation_{metric}", f"{METRIC_TITLES[metric]} on the validation rows"),
        ],
        fit=charts.agreement(evaluation.actual, evaluation.predicted)
        if isinstance(labels, Numbers)
        else charts.reliability(evaluation.reliability()),
        mistakes=[_example(evaluation, row, runtime) for row in mistakes],
        successes=[_example(evaluation, row, runtime) for row in successes],
    )
    with replacing_file(file) as draft:
        draft.write_bytes(page.encode(errors="replace"))


def _telling_rows(evaluation: Evaluation) -> tuple[list[int], list[int]]:
    """The worst mistakes, and the surest successes among different labels. A text is shown once."""
    actual, predicted = evaluation.actual, evaluation.predicted
    if isinstance(evaluation.model.labels, Numbers):
        order = np.argsort(-abs(actual - predicted), kind="stable")
        wrong, right = order[: len(order) // 2 + 1], order[len(order) // 2 + 1 :][::-1]
    else:
        order = np.argsort(-evaluation.confidence, kind="stable")
        agree = np.array([set(names_in(actual[row])) == set(names_in(predicted[row])) for row in order])
        wrong, right = order[~agree], order[agree]
    mistakes: dict[Any, int] = {}
    successes: dict[Any, int] = {}
    for row in wrong:
        mistakes.setdefault(tuple(column[row] for column in evaluation.texts), row)
    for row in right:
        successes.setdefault(_shown(actual[row]), row)
    return list(mistakes.values())[:MISTAKES], list(successes.values())[:SUCCESSES]


def _example(evaluation: Evaluation, row: int, runtime: Runtime) -> Example:
    texts = [column[row] for column in evaluation.texts]
    return Example(
        _shown(evaluation.actual[row]),
        _shown(evaluation.predicted[row]),
        float(evaluation.confidence[row]) if len(evaluation.confidence) else None,
        explain(evaluation.model, [text[:SHOWN_CHARACTERS] for text in texts], runtime, READ_CHARACTERS),
        max(map(len, texts)) > SHOWN_CHARACTERS,
    )


def _shown(label: Any) -> str:
    return f"{label:.4g}" if isinstance(label, float) else ", ".join(names_in(label)) or "no label"


def _confusion(evaluation: Evaluation) -> dict[str, Any]:
    """Of the commonest classes. All others share a last row and column."""
    names = [name for name, _ in Counter([*evaluation.actual, *sorted(set(evaluation.predicted))]).most_common()]
    places = {name: min(place, MATRIX_CLASSES) for place, name in enumerate(names)}
    if len(names) > MATRIX_CLASSES + 1:
        names[MATRIX_CLASSES:] = [f"({len(names) - MATRIX_CLASSES:,} others)"]
    counts = np.zeros((len(names), len(names)), int)
    np.add.at(counts, tuple([places[name] for name in side] for side in (evaluation.actual, evaluation.predicted)), 1)
    return {"names": names, "counts": counts.tolist()}
