"""Each training stage as an MLflow run."""

import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from tasks.curves import write_curve
from tasks.outbox import SECONDS_BETWEEN_DELIVERIES, Outbox, new_attempt
from tasks.records import Sender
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

TRIAL_VARIABLE = "ULMFIT_TRIAL"  # names the study and the variant that a stage runs for


class Run:
    listener: Listener
    checkpoints: Checkpoints

    def __init__(self, stage: Stage, continuing: Path | None = None) -> None:
        self._stage, self._outbox = stage, Outbox()
        self.post = partial(self._outbox.post, sender_for(stage, continuing))
        self._points, self._posted_at = list[list[Any]](), time.monotonic()
        self.reports: list[Report] = []

    @property
    def tokens(self) -> int:
        return self.reports[-1].tokens if self.reports else 0

    def attach(self, *files: Path) -> None:
        for file in files:
            self.post("attach", f"{file.parts[0]}/{file.name}", file.read_text("utf-8"))

    def hear(self, report: Report) -> None:
        self.reports.append(report)
        values = report.values | {"tokens_per_second": report.tokens / report.seconds, "seconds": report.seconds}
        # A classifier's run trains every direction; a language model's, one.
        prefix = f"{report.name}/" if self._stage.kind == "finetune_classifier" else ""
        self._points += _points({prefix + key: value for key, value in values.items()}, report.step)
        if time.monotonic() - self._posted_at > SECONDS_BETWEEN_DELIVERIES:
            with suppress(OSError):  # a full disk may have room again by the end
                self._post_curves()

    def record_scores(self, scores: Mapping[str, Any], metrics_file: Path) -> None:
        """Both for DVC and in the run."""
        write_json(metrics_file, scores)
        self.attach(metrics_file)
        self._post_curves()
        numbers = {key: value for key, value in flattened(scores).items() if not isinstance(value, str)}
        self.post("scores", _points(numbers, self.reports[-1].step if self.reports else 0))

    @contextmanager
    def running(self) -> Iterator[Run]:
        self.post("status", "RUNNING")
        with self._outbox.delivering():
            try:
                yield self
            except BaseException as error:
                with suppress(OSError):
                    self._end("KILLED" if isinstance(error, Stopped) else "FAILED")
                raise
            self._end("FINISHED")

    def _end(self, status: str) -> None:
        self._post_curves()
        self.post("status", status)

    def _post_curves(self) -> None:
        self._posted_at = time.monotonic()
        if self._points:
            self.post("curves", self._points)
            self._points = []


def sender_for(stage: Stage, continuing: Path | None) -> Sender:
    tags = {"stage": stage.kind, "target": stage.target, "fingerprint": stage.fingerprint}
    if trial := os.environ.get(TRIAL_VARIABLE):
        tags["trial"] = trial
    return Sender(new_attempt(), stage.name, tags, content_hash(continuing) if continuing else "")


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
        } | {key: value for key, value in stage.params.items() if key.startswith("distributed.")}
        params = {key: str(value) for key, value in flattened(asdict(settings) | context).items()}
        run.post("describe", params, {name: content_hash(folder) for name, folder in upstream.items()})
        run.listener, run.checkpoints = broadcast(run.hear, progress), checkpoints
        yield run
        run.attach(write_curve(stage, run.reports), model / CONFIG)
        stage.require_unchanged()  # or the run would claim inputs that it may not have read
        run.post("tag", {"model_hash": content_hash(model)})


@contextmanager
def track_evaluation(stage: Stage, model: Path) -> Iterator[Run]:
    """Scores go to the run that trained `model`, where they can be compared by its settings."""
    with Run(stage, continuing=model).running() as run:
        yield run


def flattened(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in values.items():
        flat |= flattened(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return flat


def _points(values: Mapping[str, float], step: int) -> list[list[Any]]:
    return [[key, value, int(time.time() * 1000), step] for key, value in values.items()]
