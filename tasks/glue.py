"""Stage `glue`: GLUE's scores on the dev sets, and a submission for its leaderboard."""

import statistics
import zipfile
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import pandas as pd

from tasks.data.glue_tasks import GLUE_TASKS, Task
from tasks.layout import METRICS, PREDICTIONS, RESULTS
from tasks.stage import Stage
from ulmfit.files import read_json, write_json
from ulmfit.settings import About

STSB_RANGE = (0, 5)
WNLI_NOTE = "The overall score and the submission take the training split's majority class for WNLI, as is customary."


@dataclass(frozen=True, kw_only=True)
class Glue:
    wnli: Annotated[
        Literal["majority", "model"],
        About("what the overall score takes for WNLI, whose dev set reuses training sentences with the other label"),
    ] = "majority"


def run(stage: Stage) -> None:
    by_majority = stage.settings("glue", Glue()).wnli == "majority"
    named = {target["source"].get("glue_task"): name for name, target in stage.params["targets"].items()}
    targets = {task: named[task] for task in GLUE_TASKS if task in named}
    metrics = {task: read_json(METRICS / f"{target}.json") for task, target in targets.items()}

    files = {}
    for task, target in targets.items():
        constant = metrics[task]["majority_class"] if task == "wnli" and by_majority else None
        for split, file in GLUE_TASKS[task].files.items():
            if (path := PREDICTIONS / target / f"{split}.parquet").exists():
                files[f"{file}.tsv"] = submission_file(pd.read_parquet(path), GLUE_TASKS[task], constant)
    results = glue_results(metrics, by_majority)
    expected = [f"{file}.tsv" for task in GLUE_TASKS.values() for file in task.files.values()]
    if targets and (missing := [file for file in expected if file not in files]):
        results["notes"]["submission"] = (
            f"The submission lacks {', '.join(missing)}: no test split was predicted for them."
        )
    write_json(RESULTS / "glue.json", results)
    with zipfile.ZipFile(RESULTS / "glue-submission.zip", "w") as archive:
        for name, text in files.items():
            entry = zipfile.ZipInfo(name)  # with no time in it, unlike one made from a name
            entry.external_attr = 0o644 << 16
            archive.writestr(entry, text, zipfile.ZIP_DEFLATED)


def glue_results(metrics: dict[str, dict[str, Any]], wnli_by_majority: bool) -> dict[str, Any]:
    """In GLUE's points, 0 to 100. `score` is there only when all nine tasks are."""
    details = {task: _official_metrics(task, scores) for task, scores in metrics.items()}
    results: dict[str, Any] = {task: statistics.mean(official.values()) for task, official in details.items()}
    counted, notes = dict(results), {}
    if "wnli" in metrics and wnli_by_majority:
        counted["wnli"] = results["wnli_majority"] = 100 * metrics["wnli"]["majority_accuracy"]
        notes["wnli"] = WNLI_NOTE
    if absent := [task for task in GLUE_TASKS if task not in metrics]:
        notes["score"] = f"No overall score without {', '.join(absent)}." if metrics else "No target is a GLUE task."
    else:
        results["score"] = statistics.mean(counted.values())
    if sampled := [task for task, scores in metrics.items() if "sampled" in scores]:
        notes["sampled"] = (
            f"Sampled splits in {', '.join(sampled)}: these and the overall score do not compare with published ones."
        )
    return results | {"details": details, "sampled": sampled, "notes": notes}


def _official_metrics(task: str, scores: dict[str, Any]) -> dict[str, float]:
    if task == "mnli":
        return {"matched": 100 * scores["accuracy"], "mismatched": 100 * scores["mismatched"]["accuracy"]}
    return {name: 100 * scores[name] for name in GLUE_TASKS[task].metrics}


def submission_file(table: pd.DataFrame, task: Task, constant: str | None = None) -> str:
    predictions = table["prediction"] if constant is None else pd.Series(constant, table.index)
    if task.source.task == "regression":
        predictions = predictions.clip(*STSB_RANGE)
    elif task.submits_numbers:
        predictions = predictions.map(task.source.classes.index)
    rows = pd.DataFrame({"index": table["index"].astype(int), "prediction": predictions}).sort_values("index")
    return str(rows.to_csv(sep="\t", index=False, float_format="%.3f", lineterminator="\n"))
