"""A study in MLflow: a parent run with the table and the chart, and a child for each trial, all with the same keys.

Studies have an experiment of their own. The runs of their stages, with the curves, stay in the workspace's.
"""

import hashlib
import json
import math
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Metric, Param

from flows.ablation.chart import draw_chart
from flows.ablation.comparison import Comparison, Result
from tasks.mlflow_store import open_experiment
from tasks.tracking import link_to

EXPERIMENT_SUFFIX = "-studies"
NOTE, PARENT = "mlflow.note.content", "mlflow.parentRunId"
LONGEST_NOTE = 5000


def record_study(comparison: Comparison) -> str:
    """Returns the experiment's name. Results that are on record already are not written again."""
    client, experiment = open_experiment(EXPERIMENT_SUFFIX)
    ran = [(result.trial.name, [stage.fingerprint for stage in result.stages]) for result in comparison.results]
    key = hashlib.sha256(json.dumps([comparison.markdown(), ran]).encode()).hexdigest()
    earlier = client.search_runs([experiment], f"tags.results = '{key}'")
    if not earlier or any(run.info.status == "RUNNING" for run in earlier):
        for run in earlier:  # their writing was cut short
            client.delete_run(run.info.run_id)
        tags = {"study": comparison.study.name, "target": comparison.target, "results": key}
        parent = client.create_run(experiment, tags=tags, run_name=comparison.title).info.run_id
        _write_parent(client, parent, comparison)
        for result, params, metrics in _with_same_keys(comparison.results):
            child = client.create_run(experiment, tags=tags | {PARENT: parent}, run_name=result.trial.name).info.run_id
            _write_child(client, child, result, params, metrics)
        client.set_terminated(parent, "FINISHED" if all(result.stages for result in comparison.results) else "FAILED")
    return str(client.get_experiment(experiment).name)


def _write_parent(client: MlflowClient, run: str, comparison: Comparison) -> None:
    client.set_tag(run, NOTE, comparison.markdown()[:LONGEST_NOTE])
    client.log_text(run, comparison.markdown(), "table.md")
    client.log_artifact(run, str(comparison.study.file), "study")
    with tempfile.TemporaryDirectory() as scratch:
        draw_chart(comparison, Path(scratch, "chart.png"))
        client.log_artifacts(run, scratch)


def _with_same_keys(results: list[Result]) -> Iterator[tuple[Result, dict[str, Any], dict[str, float]]]:
    """Each result, the settings that differ between the trials, and the measures that any trial has."""
    settings = [result.trial.settings() for result in results]
    keys = dict.fromkeys(key for own in settings for key in own)
    differing = [key for key in keys if any(own.get(key) != settings[0].get(key) for own in settings)]
    measures = {key for result in results for key, value in result.values.items() if not math.isnan(value)}
    for result, own in zip(results, settings, strict=True):
        params = {"variant": result.trial.variant, "seed": result.trial.seed} | {key: own.get(key) for key in differing}
        yield result, params, {key: result.values.get(key, math.nan) for key in measures}


def _write_child(
    client: MlflowClient, run: str, result: Result, params: dict[str, Any], metrics: dict[str, float]
) -> None:
    now = int(time.time() * 1000)
    client.log_batch(
        run,
        metrics=[Metric(key, value, now, 0) for key, value in metrics.items()],
        params=[Param(key, str(value)) for key, value in params.items()],
    )
    if links := [link_to(stage.run.info) for stage in result.stages if stage.run]:
        client.set_tag(run, NOTE, f"Its stages, with their curves: {', '.join(links)}.")
    client.log_dict(run, result.trial.written, "params.json")
    client.set_terminated(run, "FINISHED" if result.stages else "FAILED")
