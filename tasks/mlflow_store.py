"""Where the runs are kept: `mlflow.db` in the workspace, unless `MLFLOW_TRACKING_URI` names a server."""

import hashlib
import logging
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from tasks.credentials import redacted
from tasks.layout import MLFLOW_ARTIFACTS, MLFLOW_DATABASE, PARAMS, WORK, home
from ulmfit.errors import PassingError

if TYPE_CHECKING:
    from mlflow import MlflowClient

EXPERIMENT = "ulmfit"
LOCAL_INTERFACE = "http://127.0.0.1:5000"
SQLITE = "sqlite:///"


def tracking_uri() -> str:
    uri = os.environ.get("MLFLOW_TRACKING_URI") or f"{SQLITE}{MLFLOW_DATABASE}"
    return _sqlite_uri(Path(uri.removeprefix(SQLITE))) if uri.startswith(SQLITE) else uri


def interface_address() -> str:
    """Of the server, or else of `ulmfit ui`."""
    return (redacted(tracking_uri()) if tracking_uri().startswith("http") else LOCAL_INTERFACE).rstrip("/") + "/"


def has_store() -> bool:
    return MLFLOW_DATABASE.exists() or PARAMS.exists() or bool(os.environ.get("MLFLOW_TRACKING_URI"))


def experiment_name() -> str:
    return os.environ.get("MLFLOW_EXPERIMENT_NAME") or (EXPERIMENT if _is_embedded() else f"{EXPERIMENT}-{home().name}")


def destination() -> str:
    """A name for the store and the experiment, which stays the same when a workspace moves."""
    store = "" if _is_embedded() else redacted(tracking_uri()).rstrip("/")
    return hashlib.sha256(f"{store} {experiment_name()}".encode()).hexdigest()[:12]


@contextmanager
def explaining_mlflow() -> Iterator[None]:
    from mlflow.exceptions import MlflowException
    from requests import RequestException

    try:
        yield
    except (MlflowException, RequestException) as error:
        raise PassingError(f"MLflow failed. Run it again once that works. ({redacted(str(error))})") from error


def open_experiment(suffix: str = "") -> tuple[MlflowClient, str]:
    """The client and the experiment's id. Both are created on first use, by one stage at a time."""
    from mlflow import MlflowClient
    from mlflow.exceptions import MlflowException

    logging.getLogger("mlflow").setLevel(logging.WARNING)
    embedded, name = _is_embedded(), experiment_name() + suffix
    (home() / WORK).mkdir(exist_ok=True)
    with FileLock(home() / WORK / "mlflow.lock"):
        if embedded:
            if not (home() / MLFLOW_DATABASE).exists():
                _create_database()
            follow_move()
        try:
            client = MlflowClient(tracking_uri(), os.environ.get("MLFLOW_REGISTRY_URI") or tracking_uri())
            experiment = client.get_experiment_by_name(name)
        except MlflowException as error:
            # MLflow's own message may repeat the address, and a password in it.
            raise PassingError(
                f"MLflow's store cannot be used ({error.error_code}). MLFLOW_TRACKING_URI must name a running server "
                f"or a database. Unset it to keep the runs in {MLFLOW_DATABASE}."
            ) from error
        if experiment is None:
            artifacts = _artifacts_uri() if embedded else None
            # The kind makes MLflow's interface open on the runs, not on its views for chat models.
            tags = {"mlflow.experimentKind": "custom_model_development"}
            return client, client.create_experiment(name, artifacts, tags)
        if experiment.lifecycle_stage == "deleted":
            client.restore_experiment(experiment.experiment_id)
        return client, experiment.experiment_id


def follow_move() -> None:
    """MLflow stores artifacts' absolute paths, and has no call to change them once a workspace has moved."""
    here = _artifacts_uri()
    moved = "SELECT artifact_location FROM experiments WHERE artifact_location LIKE ? AND artifact_location != ?"
    with closing(sqlite3.connect(home() / MLFLOW_DATABASE, timeout=60)) as database, database:
        for (old,) in database.execute(moved, [f"file:%/{MLFLOW_ARTIFACTS}", here]).fetchall():
            database.execute("UPDATE experiments SET artifact_location = replace(artifact_location, ?, ?)", [old, here])
            database.execute("UPDATE runs SET artifact_uri = replace(artifact_uri, ?, ?)", [old, here])


def _create_database() -> None:
    """Under another name, because a database whose creation was cut short can never be opened."""
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    draft = home() / WORK / "new-mlflow.db"
    for leftover in draft.parent.glob(f"{draft.name}*"):
        leftover.unlink()
    SqlAlchemyStore(_sqlite_uri(draft), _artifacts_uri()).engine.dispose()
    draft.rename(home() / MLFLOW_DATABASE)


def _is_embedded() -> bool:
    return tracking_uri() == _sqlite_uri(MLFLOW_DATABASE)


def _sqlite_uri(path: Path) -> str:
    return SQLITE + (home() / path).resolve().as_posix()


def _artifacts_uri() -> str:
    return (home() / MLFLOW_ARTIFACTS).resolve().as_uri()
