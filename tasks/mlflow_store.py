"""Where the runs are kept: `mlflow.db` in the workspace, unless `MLFLOW_TRACKING_URI` names a server."""

import logging
import os
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from tasks.layout import MLFLOW_ARTIFACTS, MLFLOW_DATABASE, WORK

if TYPE_CHECKING:
    from mlflow import MlflowClient

EXPERIMENT = "ulmfit"


def tracking_uri() -> str:
    return os.environ.get("MLFLOW_TRACKING_URI") or _sqlite_uri(MLFLOW_DATABASE)


def open_experiment() -> tuple["MlflowClient", str]:
    """The client and the experiment's id. Both are created on first use, by one stage at a time."""
    from mlflow import MlflowClient

    logging.getLogger("mlflow").setLevel(logging.WARNING)
    embedded = tracking_uri() == _sqlite_uri(MLFLOW_DATABASE)
    name = os.environ.get("MLFLOW_EXPERIMENT_NAME") or (EXPERIMENT if embedded else f"{EXPERIMENT}-{Path.cwd().name}")
    WORK.mkdir(exist_ok=True)
    with FileLock(WORK / "mlflow.lock"):
        if embedded and not MLFLOW_DATABASE.exists():
            _create_database()
        client = MlflowClient(tracking_uri())
        experiment = client.get_experiment_by_name(name)
        if experiment is None:
            return client, client.create_experiment(name, MLFLOW_ARTIFACTS.resolve().as_uri() if embedded else None)
        if experiment.lifecycle_stage == "deleted":
            client.restore_experiment(experiment.experiment_id)
        return client, experiment.experiment_id


def _create_database() -> None:
    """Under another name, because a database whose creation was cut short can never be opened."""
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    draft = WORK / "new-mlflow.db"
    for leftover in WORK.glob(f"{draft.name}*"):
        leftover.unlink()
    SqlAlchemyStore(_sqlite_uri(draft), MLFLOW_ARTIFACTS.resolve().as_uri()).engine.dispose()
    draft.rename(MLFLOW_DATABASE)


def _sqlite_uri(path: Path) -> str:
    return f"sqlite:///{path.resolve().as_posix()}"
