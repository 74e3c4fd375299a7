"""Each training stage as an MLflow run. Runs are linked by the hash of the model that one wrote and another read."""

import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from tasks.curves import write_curve
from tasks.mlflow_store import open_experiment
from tasks.resuming import stage_checkpoints
from tasks.stage import Stage
from ulmfit.files import content_hash, write_json
from ulmfit.hardware import Hardware
from ulmfit.language_model import LanguageModel
from ulmfit.model_folder import CONFIG
from ulmfit.training.checkpoints import Checkpoints, Stopped
from ulmfit.training.progress import show_progress
from ulmfit.training.reports import Listener, Report, broadcast
from ulmfit.training.settings import Training

SECONDS_BETWEEN_WRITES = 10
SAMPLED = " (sampled)"
TRIAL_VARIABLE = "ULMFIT_TRIAL"  # names the study and the variant that a stage runs for


class Run:
    listener: Listener
    checkpoints: Checkpoints

    def __init__(self, stage: Stage, continuing: Path | None = None) -> None:
        """`continuing` is a model whose own run takes what is logged, if that run is on record."""
        self._client, self._experiment = open_experiment()
        self._stage, self._pending, self._written_at = stage, list[tuple[str, float, int, int]](), time.monotonic()
        self.reports: list[Report] = []
        self._info: Any = self._maker_of(continuing) if continuing else None
        self._logged_until: dict[str, int] = {}
        if self._info is None:
            self._info = self._reopened()
        if self._info is None:
            tags = {"stage": stage.kind, "target": stage.target, "fingerprint": stage.fingerprint}
            if trial := os.environ.get(TRIAL_VARIABLE):
                tags["trial"] = trial
            self._info = self._client.create_run(self._experiment, tags=tags, run_name=stage.name).info
        self.id = self._info.run_id

    @property
    def tokens(self) -> int:
        return self.reports[-1].tokens if self.reports else 0

    def describe(self, params: Mapping[str, Any], upstream: Mapping[str, Path]) -> None:
        from mlflow.entities import Param

        self._client.log_batch(self.id, params=[Param(key, str(value)) for key, value in flattened(params).items()])
        makers = {name: maker for name, model in upstream.items() if (maker := self._maker_of(model))}
        links = list(map(link_to, makers.values()))
        self.tag({f"upstream.{name}": maker.run_id for name, maker in makers.items()})
        if links:
            self.tag({"mlflow.note.content": f"Starts from {' and '.join(links)}."})

    def tag(self, tags: Mapping[str, str]) -> None:
        for key, value in tags.items():
            self._client.set_tag(self.id, key, value)

    def mark(self, caveats: Mapping[str, str]) -> None:
        self.tag(caveats)
        if "sampled" not in caveats and self._info.run_name.endswith(SAMPLED):
            self._client.delete_tag(self.id, "sampled")
        self._client.update_run(
            self.id, name=self._info.run_name.removesuffix(SAMPLED) + SAMPLED * ("sampled" in caveats)
        )

    def attach(self, *files: Path) -> None:
        for file in files:
            self._client.log_artifact(self.id, str(file), file.parts[0])

    def hear(self, report: Report) -> None:
        self.reports.append(report)
        values = report.values | {"tokens_per_second": report.tokens / report.seconds, "seconds": report.seconds}
        # A classifier's run trains every direction; a language model's, one.
        prefix = f"{report.name}/" if self._stage.kind == "finetune_classifier" else ""
        named = {prefix + key: value for key, value in values.items()}
        self._log({key: named[key] for key in named if report.step > self._logged_until.get(key, 0)}, report.step)

    def record_scores(self, scores: Mapping[str, Any], metrics_file: Path) -> None:
        """Both for DVC and in the run."""
        write_json(metrics_file, scores)
        self.attach(metrics_file)
        numbers = {key: value for key, value in flattened(scores).items() if not isinstance(value, str)}
        self._log(numbers, self.reports[-1].step if self.reports else 0)

    @contextmanager
    def running(self) -> Iterator["Run"]:
        status = "FAILED"
        try:
            yield self
            status = "FINISHED"
        except Stopped:
            status = "KILLED"
            raise
        finally:
            self._flush()
            if self._info.status == "RUNNING":
                self._client.set_terminated(self.id, status)

    def _log(self, values: Mapping[str, float], step: int) -> None:
        self._pending += [(key, value, int(time.time() * 1000), step) for key, value in values.items()]
        if time.monotonic() - self._written_at > SECONDS_BETWEEN_WRITES:
            self._flush()

    def _flush(self) -> None:
        from mlflow.entities import Metric

        self._client.log_batch(self.id, metrics=[Metric(*entry) for entry in self._pending])
        self._pending, self._written_at = [], time.monotonic()

    def _reopened(self) -> Any:
        """The run of this stage with these inputs, if that did not finish."""
        runs = self._client.search_runs([self._experiment], f"tags.fingerprint = '{self._stage.fingerprint}'")
        if not runs or runs[0].info.status == "FINISHED":
            return None
        run_id = runs[0].info.run_id
        for key in runs[0].data.metrics:
            self._logged_until[key] = max(point.step for point in self._client.get_metric_history(run_id, key))
        self._client.update_run(run_id, status="RUNNING")
        return self._client.get_run(run_id).info

    def _maker_of(self, model: Path) -> Any:
        """The latest run that wrote `model`. Another target's may have written the very same bytes."""
        runs = self._client.search_runs([self._experiment], f"tags.model_hash = '{content_hash(model)}'")
        return next((run.info for run in runs if run.data.tags.get("target", "") in ("", self._stage.target)), None)


@contextmanager
def track_training(
    stage: Stage, settings: Training, starts: Sequence[LanguageModel], upstream: Mapping[str, Path], model: Path
) -> Iterator[Run]:
    """The block trains with the run's `listener` and `checkpoints`, and saves `model`."""
    with stage_checkpoints(stage) as checkpoints, Run(stage).running() as run, show_progress() as progress:
        context = {
            "hardware": asdict(stage.settings("hardware", Hardware())),
            "architecture": asdict(starts[0].network.architecture),
            "directions": ", ".join(start.direction for start in starts),
        }
        run.describe(asdict(settings) | context, upstream)
        run.listener, run.checkpoints = broadcast(run.hear, progress), checkpoints
        yield run
        run.attach(write_curve(stage, run.reports), model / CONFIG)
        run.tag({"model_hash": content_hash(model)})


@contextmanager
def track_evaluation(stage: Stage, model: Path) -> Iterator[Run]:
    """Scores go to the run that trained `model`, where they can be compared by its settings."""
    with Run(stage, continuing=model).running() as run:
        yield run


def link_to(info: Any) -> str:
    """To a stage's run, for a description in MLflow's interface."""
    return f"[{info.run_name}](#/experiments/{info.experiment_id}/runs/{info.run_id})"


def flattened(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in values.items():
        flat |= flattened(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return flat
