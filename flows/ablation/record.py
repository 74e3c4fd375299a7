"""A study in MLflow: a parent run with the table and the chart, and a child for each trial, all with the same keys.

Studies have an experiment of their own. The runs of their stages, with the curves, stay in the workspace's.
"""

import hashlib
import json
import math
import tempfile
import textwrap
import time
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from mlflow import MlflowClient
from mlflow.entities import Metric, Param

from flows.ablation.chart import draw_chart
from flows.ablation.comparison import Comparison
from tasks.mlflow_store import open_experiment
from tasks.records import NOTE, link_to

EXPERIMENT_SUFFIX = "-studies"
PARENT = "mlflow.parentRunId"
LONGEST_NOTE = 8000


def record_study(comparison: Comparison) -> str:
    """Returns the experiment's name. Results that are on record already are not written again."""
    client, experiment = open_experiment(EXPERIMENT_SUFFIX)
    ran = [(result.trial.name, [stage.fingerprint for stage in result.stages]) for result in comparison.results]
    key = hashlib.sha256(json.dumps([comparison.markdown(), ran]).encode()).hexdigest()
    earlier = client.search_runs([experiment], f"tags.results = '{key}'")
    if not earlier or any(run.info.status == "RUNNING" for run in earlier):
        for run in earlier:  # their writing was cut short
            client.delete_run(run.info.run_id)
        _write_study(client, experiment, comparison, key)
    return str(client.get_experiment(experiment).name)


def _write_study(client: MlflowClient, experiment: str, comparison: Comparison, key: str) -> None:
    results, tags = comparison.results, {"study": comparison.study.name, "target": comparison.target, "results": key}
    settings = [result.trial.settings() for result in results]
    common = {name: value for name, value in settings[0].items() if all(own.get(name) == value for own in settings)}
    differing = {name for own in settings for name in own if name not in common and not name.endswith(".seed")}
    measures = {name for result in results for name, value in result.values.items() if not math.isnan(value)}
    parent, children = client.create_run(experiment, tags=tags, run_name=comparison.title).info.run_id, []
    for (trial, stages, values), own in zip(results, settings, strict=True):
        children.append(
            child := client.create_run(experiment, tags=tags | {PARENT: parent}, run_name=trial.name).info.run_id
        )
        params = {"variant": trial.variant, "seed": trial.seed} | {name: own.get(name) for name in differing}
        _log(client, child, params, {name: values.get(name, math.nan) for name in measures})
        if links := [link_to(stage.run.info) for stage in stages if stage.run]:
            client.set_tag(child, NOTE, f"Its stages, with their curves: {', '.join(links)}.")
        client.set_terminated(child, "FINISHED" if stages else "FAILED")
    _log(client, parent, common, {})
    client.set_tag(parent, NOTE, _description(comparison, experiment, children))
    client.log_artifact(parent, str(comparison.study.file), "study")
    client.log_text(parent, comparison.markdown(), "table.md")
    with tempfile.TemporaryDirectory() as scratch:
        draw_chart(comparison, Path(scratch, "chart.png"))
        client.log_artifacts(parent, scratch)
    client.set_terminated(parent, "FINISHED" if all(result.stages for result in results) else "FAILED")


def _log(client: MlflowClient, run: str, params: dict[str, Any], metrics: dict[str, float]) -> None:
    now = int(time.time() * 1000)
    client.log_batch(
        run,
        metrics=[Metric(name, value, now, 0) for name, value in metrics.items()],
        params=[Param(name, str(value)) for name, value in params.items()],
    )


def _description(comparison: Comparison, experiment: str, children: list[str]) -> str:
    query = urlencode({"runs": json.dumps(children), "experiments": json.dumps([experiment])})
    # As code, because MLflow draws a table's cells with no space between them.
    parts = [
        f"[Compare the runs](#/compare-runs?{query})",
        textwrap.indent(comparison.table(), "    "),
        comparison.notes(),
    ]
    description = "\n\n".join(parts)
    return description if len(description) <= LONGEST_NOTE else "The table is among the artifacts."
