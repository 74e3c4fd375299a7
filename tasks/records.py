"""Writes what a stage says of itself into its MLflow run. Runs are linked by the hash of a model."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mlflow import MlflowClient

NOTE = "mlflow.note.content"
SAMPLED = " (sampled)"


@dataclass(frozen=True)
class Sender:
    """One attempt at a stage."""

    attempt: str
    name: str
    tags: dict[str, str]  # stage, target, fingerprint and perhaps trial
    continuing: str = ""  # the hash of a model whose own run takes what is sent, if that run is on record


class Record:
    """Its public methods are what a message can ask for. Each may be repeated, and takes plain data."""

    def __init__(self, client: MlflowClient, experiment: str, sender: Sender, *, beginning: bool) -> None:
        """A stage that begins takes up an unfinished run with the same inputs."""
        self._client, self._experiment, self._target = client, experiment, sender.tags["target"]
        run = self._maker_of(sender.continuing) if sender.continuing else None
        self._is_own = run is None
        if run is None:
            run = next(iter(self._runs_with("fingerprint", sender.tags["fingerprint"])), None)
            if run is None or (beginning and run.info.status == "FINISHED"):
                run = client.create_run(experiment, tags=sender.tags, run_name=sender.name)
        self.id, self._name = run.info.run_id, sender.name if self._is_own else run.info.run_name
        self._logged_until = {
            key: max(point.step for point in client.get_metric_history(self.id, key))
            for key in (run.data.metrics if self._is_own else ())
        }

    def status(self, status: str) -> None:
        if self._is_own and status == "RUNNING":
            self._client.update_run(self.id, status=status)
        elif self._is_own:
            self._client.set_terminated(self.id, status)

    def describe(self, params: dict[str, str], upstream: dict[str, str]) -> None:
        from mlflow.entities import Param

        makers = {name: maker.info for name, model in upstream.items() if (maker := self._maker_of(model))}
        self.tag({f"upstream.{name}": maker.run_id for name, maker in makers.items()})
        if makers:
            self.tag({NOTE: f"Starts from {' and '.join(map(link_to, makers.values()))}."})
        self._client.log_batch(self.id, params=[Param(*entry) for entry in params.items()])

    def tag(self, tags: dict[str, str]) -> None:
        for key, value in tags.items():
            self._client.set_tag(self.id, key, value)

    def mark(self, caveats: dict[str, str]) -> None:
        self.tag(caveats)
        if "sampled" not in caveats and "sampled" in self._client.get_run(self.id).data.tags:
            self._client.delete_tag(self.id, "sampled")
        self._client.update_run(self.id, name=self._name.removesuffix(SAMPLED) + SAMPLED * ("sampled" in caveats))

    def attach(self, path: str, text: str) -> None:
        self._client.log_text(self.id, text, path)

    def curves(self, points: list[list[Any]]) -> None:
        """A stage that goes on from a checkpoint repeats the points before it."""
        self.scores([point for point in points if point[-1] > self._logged_until.get(point[0], 0)])

    def scores(self, points: list[list[Any]]) -> None:
        """Each point is a key, a value, a time in milliseconds and a step."""
        from mlflow.entities import Metric

        self._client.log_batch(self.id, metrics=[Metric(*point) for point in points])

    def _runs_with(self, tag: str, digest: str) -> list[Any]:
        return list(self._client.search_runs([self._experiment], f"tags.{tag} = '{digest}'"))

    def _maker_of(self, model_hash: str) -> Any:
        """The latest run that wrote a model. Another target's may have written the very same bytes."""
        runs = self._runs_with("model_hash", model_hash)
        return next((run for run in runs if run.data.tags.get("target", "") in ("", self._target)), None)


def link_to(info: Any, server: str = "") -> str:
    """To a run, in Markdown. With no `server`, it is for a description in MLflow's interface."""
    return f"[{info.run_name}]({server}#/experiments/{info.experiment_id}/runs/{info.run_id})"
