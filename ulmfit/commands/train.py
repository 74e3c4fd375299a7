"""`ulmfit train`."""

import hashlib
import json
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path

import pandas as pd

import ulmfit
from ulmfit.baseline import ngram_predictions
from ulmfit.classifier import KIND
from ulmfit.columns import Columns
from ulmfit.commands.evaluate import scored_rows, unseen_labels
from ulmfit.commands.terminal import print_figures
from ulmfit.errors import printable, tell
from ulmfit.evaluation import Evaluation
from ulmfit.files import code_hash, require_room_for
from ulmfit.hardware import Runtime
from ulmfit.language_model import LanguageModel
from ulmfit.model_folder import require_replaceable
from ulmfit.pretrained import Size
from ulmfit.recipe import CLASSIFIER, Recipe
from ulmfit.report.page import require_own_report, write_report
from ulmfit.tables.labelled import Labelled, read_labelled, read_unlabelled, require_trainable
from ulmfit.tables.reading import Reading
from ulmfit.task import Task
from ulmfit.text.splits import repetition, without
from ulmfit.training.checkpoints import Checkpoints
from ulmfit.training.progress import show_progress
from ulmfit.training.reports import Report, broadcast, curve

PRINTED_CLASSES = 30
TASK_WORDS = {"single": "one class", "multi": "several labels", "regression": "a number"}


@dataclass(frozen=True, kw_only=True)
class Data:
    """The user's files, and the options that say how to read them."""

    file: Path
    columns: Columns = Columns()
    task: Task | None = None
    test: Path | None = None
    unlabeled: Path | None = None
    reading: Reading = Reading()

    def files(self) -> list[Path]:
        return [path for path in (self.file, self.test, self.unlabeled) if path]

    def labelled(self) -> Labelled:
        """The training file's rows. It tells the user how they were read."""
        self.columns.require_sound()
        table = self.reading.open(self.file, [*self.columns.text, *self.columns.label])
        labelled = read_labelled(table, self.columns, self.task)
        require_trainable(labelled, self.file, guessed=self.task is None)
        summary = f"{len(labelled.rows):,} usable rows, with {TASK_WORDS[labelled.task]} in each."
        tell([summary, *labelled.notes, *labelled.row_notes], self.file)
        return labelled

    def more_text(self) -> pd.DataFrame:
        if not self.unlabeled:
            return pd.DataFrame()
        table = self.reading.open(self.unlabeled, self.columns.text, may_be_lines=True)
        rows = read_unlabelled(table, self.columns)
        tell([f"{len(rows):,} rows of unlabelled text.", *table.notes], self.unlabeled)
        return rows


def train(data: Data, output: Path, recipe: Recipe, start: Path | None, size: Size | None) -> None:
    report = Path(f"{output.resolve() if output.name in ('', '..') else output}-report.html")
    require_replaceable(output, KIND)
    for written in (output, report):
        require_room_for(written, [*data.files(), *([start] if start and start.exists() else [])])
    require_own_report(report)
    runtime, starts = recipe.hardware.activate(), recipe.starting_models(start, size)
    labelled = data.labelled()
    rows, validation = recipe.split(labelled.rows, labelled.task)
    scored, caveat = _rows_to_score(data, labelled, validation)
    unlabeled, reports = without(data.more_text(), [scored]), list[Report]()
    inputs = _fingerprint(recipe, runtime, starts, labelled.task, [rows, validation, unlabeled])
    checkpoint = output.resolve().with_name(f".{output.resolve().name}.checkpoint")
    with Checkpoints(checkpoint, inputs).kept() as checkpoints, show_progress() as progress:
        listener = broadcast(progress, reports.append)
        model, held_out = recipe.train(
            starts, labelled.task, rows, validation, unlabeled, labelled.origin, listener, checkpoints
        )
        model.save(output)
    report.unlink(missing_ok=True)  # it tells of the model that was just replaced
    print(f"Model: {output}", flush=True)
    if added := len(model.tokenizer) - len(starts[0].tokenizer):
        tell([f"The tokenizer cut this text badly, so {added:,} pieces were learnt from it and added."])
    if not len(scored):
        tell(["No rows were held out, so there are no scores and no report. Add rows, or give --test."])
        return

    if not data.test and held_out.ngrams is not model.ngrams:
        model, caveat = held_out, f"{caveat} The saved model has since learnt them too."
    evaluation = Evaluation.of(model, scored, runtime)
    baseline = ngram_predictions(model.labels, labelled.rows if data.test else rows, scored)
    rivals = {} if baseline is None else {"n-grams": baseline}
    tell(unseen_labels(evaluation) + ["There is no n-gram baseline: the text is beyond its limits."] * (not rivals))
    print(printable(caveat))
    print_figures(evaluation.overall(rivals))
    print_figures(evaluation.per_class(rivals), PRINTED_CLASSES)
    if not find_spec("matplotlib"):
        tell(["There is no report, because matplotlib is not installed."])
        return
    points, notes = curve([each for each in reports if each.phase == CLASSIFIER]), [caveat, *labelled.row_notes]
    write_report(report, evaluation, runtime, title=data.file.resolve().name, notes=notes, points=points, rivals=rivals)
    print(f"Report: {report}")


def _fingerprint(
    recipe: Recipe, runtime: Runtime, starts: list[LanguageModel], task: Task, tables: list[pd.DataFrame]
) -> str:
    """Of all that the trained weights depend on, this package's code included."""
    digest = hashlib.sha256(repr([recipe, runtime, task, code_hash(Path(ulmfit.__file__).parent)]).encode())
    for start in starts:
        digest.update(f"{start.direction} {start.tokenizer.fingerprint}".encode())
        for weights in start.network.state_dict().values():
            digest.update(weights.numpy())
    for rows in tables:
        for row in [[len(rows)], *rows.itertuples(index=False)]:
            digest.update(json.dumps(row, default=list).encode())
    return digest.hexdigest()


def _rows_to_score(data: Data, labelled: Labelled, validation: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """The rows to score, and what a reader of their scores should know."""
    if not data.test:
        return validation, (
            f"Scores on {len(validation):,} held-out rows. They also chose the epoch and the thresholds: "
            "for an independent score, give --test."
        )
    columns = replace(data.columns, separator=labelled.origin.separator)
    rows = scored_rows(data.test, columns, labelled.task, labelled.names(), data.reading)
    return rows, f"Scores on the {len(rows):,} rows of {data.test.name}. {repetition(rows, labelled.rows)}".strip()
