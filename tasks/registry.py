"""Classifiers in MLflow's model registry: a model for each target, and a version for each distinct set of weights."""

import os
import shutil
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version as installed_version
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow

from tasks.layout import CODE, MLFLOW_DATABASE, MODELS
from tasks.mlflow_store import explaining_mlflow, has_store, interface_address, open_experiment
from tasks.outbox import Outbox
from tasks.records import Record, link_to
from tasks.stage import Stage
from tasks.tracking import sender_for
from ulmfit.answers import Answers
from ulmfit.classifier import Classifier
from ulmfit.errors import UserError, suggestion
from ulmfit.files import content_hash

CHAMPION = "champion"
CENSUS = "census.parquet"
SETTLED, ANNOUNCED = "settled_up_to_version", "announced_version"  # tags of a registered model
SERVING_NEEDS = (
    "mlflow",
    "numpy",
    "pandas",
    "pyarrow",
    "safetensors",
    "scikit-learn",
    "scipy",
    "sentencepiece",
    "torch",
)


@contextmanager
def open_registry() -> Iterator[Registry]:
    if not has_store():
        raise UserError(f"There is no {MLFLOW_DATABASE} here, and so no registered model. Go to a workspace.")
    os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
    with explaining_mlflow():
        yield Registry()


class Registry:
    def __init__(self) -> None:
        self._client, self._experiment = open_experiment()
        Outbox().deliver_or_tell()  # a model is registered in the run that trained it

    def versions(self, target: str) -> dict[str, Any]:
        """By number, and by alias."""
        from mlflow.exceptions import MlflowException

        try:
            aliases = self._client.get_registered_model(target).aliases
        except MlflowException as error:
            if error.error_code in ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE"):
                return {}
            raise
        numbered = {str(entry.version): entry for entry in self._client.search_model_versions(f"name = {target!r}")}
        return numbered | {alias: numbered[str(number)] for alias, number in aliases.items()}

    def find(self, target: str, version: str) -> Any:
        versions = self.versions(target)
        if not versions:
            raise UserError(f"No model is registered as {target!r}. `ulmfit run` or `ulmfit promote` registers them.")
        if version not in versions:
            raise UserError(f"{target} has no version {version!r}. {suggestion(version, versions)}")
        return versions[version]

    def present_version(self, target: str) -> str | None:
        """That of the workspace's classifier, if it is registered."""
        model_hash, versions = content_hash(MODELS / target), self.versions(target).values()
        return next((str(entry.version) for entry in versions if entry.tags.get("model_hash") == model_hash), None)

    def register(self, target: str, census: pd.DataFrame) -> str:
        """Makes the workspace's classifier a new version."""
        model_hash = content_hash(MODELS / target)
        sender = sender_for(Stage(f"register@{target}", {}, model_hash), continuing=MODELS / target)
        run = Record(self._client, self._experiment, sender, beginning=True)
        with tempfile.TemporaryDirectory() as scratch:
            self._client.log_artifacts(run.id, str(_packaged(MODELS / target, Path(scratch))), "model")
            census.to_parquet(Path(scratch, CENSUS))
            self._client.log_artifact(run.id, str(Path(scratch, CENSUS)))
        run.status("FINISHED")
        if not self._client.search_registered_models(f"name = {target!r}"):
            self._client.create_registered_model(target)
        # A source relative to the run keeps working when the workspace moves.
        made = self._client.create_model_version(target, f"runs:/{run.id}/model", run.id, {"model_hash": model_hash})
        return str(made.version)

    def crown(self, target: str, version: str) -> None:
        self._client.set_registered_model_alias(target, CHAMPION, self.find(target, version).version)
        newest = max(int(entry.version) for entry in self.versions(target).values())
        self._client.set_registered_model_tag(target, SETTLED, str(newest))

    def is_settled(self, target: str, version: str) -> bool:
        """Whether the champion was chosen with this version at hand. It then stays where the user has put it."""
        return int(version) <= int(self._client.get_registered_model(target).tags.get(SETTLED, 0))

    def unannounced_champion(self, target: str) -> str | None:
        model = self._client.get_registered_model(target)
        version = str(model.aliases.get(CHAMPION, ""))
        return version if version != model.tags.get(ANNOUNCED, "") else None

    def mark_announced(self, target: str, version: str) -> None:
        self._client.set_registered_model_tag(target, ANNOUNCED, version)

    def links(self, target: str, version: str) -> list[str]:
        server, run = interface_address(), self._client.get_run(self.find(target, version).run_id)
        return [f"[version {version}]({server}#/models/{target}/versions/{version})", link_to(run.info, server)]

    def census(self, target: str, version: str) -> pd.DataFrame:
        with self._fetched(target, version, CENSUS) as file:
            return pd.read_parquet(file)

    def classifier(self, target: str, version: str) -> Classifier:
        with self._fetched(target, version, "model/artifacts/classifier") as folder:
            return Classifier.load(folder)

    @contextmanager
    def _fetched(self, target: str, version: str, artifact: str) -> Iterator[Path]:
        with tempfile.TemporaryDirectory() as scratch:
            yield Path(self._client.download_artifacts(self.find(target, version).run_id, artifact, scratch))


def _packaged(folder: Path, scratch: Path) -> Path:
    import mlflow.pyfunc

    shutil.copytree(folder, scratch / "classifier", copy_function=shutil.copyfile)
    # The engine travels with the model: a requirement named ulmfit would be looked for on PyPI.
    shutil.copytree(
        CODE["ulmfit"], scratch / "engine/ulmfit", ignore=shutil.ignore_patterns("__pycache__", "small", "base")
    )
    warnings.filterwarnings("ignore", module="mlflow")  # its advice on input examples is not for our users
    mlflow.pyfunc.save_model(
        scratch / "model",
        python_model=str(Path(__file__).with_name("served_model.py")),
        artifacts={name: str(scratch / name) for name in ("classifier", "engine")},
        signature=_signature(Classifier.load(folder)),
        pip_requirements=[f"{name}=={installed_version(name).partition('+')[0]}" for name in SERVING_NEEDS],
    )
    return scratch / "model"


def _signature(model: Classifier) -> Any:
    from mlflow.models import ModelSignature
    from mlflow.types.schema import Array, ColSpec, DataType, Schema

    def kind(arrow: Any) -> Any:
        if pyarrow.types.is_list(arrow):
            return Array(kind(arrow.value_type))
        return DataType[{"int64": "long", "bool": "boolean"}.get(str(arrow), str(arrow))]

    inputs = Schema([ColSpec(DataType.string, name) for name in model.origin.text])
    return ModelSignature(inputs, Schema([ColSpec(kind(field.type), field.name) for field in Answers(model).schema()]))
