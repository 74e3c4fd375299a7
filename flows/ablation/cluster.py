"""Trials on Dask workers. They share no disk: inputs and results pass through the DVC remote, and runs go to MLflow."""

import json
import os
import shutil
from collections import defaultdict
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from prefect.states import Failed

from flows.ablation.scratch import Template, with_inputs, write_params
from flows.ablation.site import Errand, Site, run_errand, scratch_in
from flows.ablation.trials import TUNINGS, Trial
from flows.ablation.worker import CLUSTER_VARIABLE, INPUTS, INPUTS_POINTER
from flows.prefect_server import HOST, users_server
from flows.processes import StageProcesses
from flows.slots import Slots
from tasks.credentials import redacted
from tasks.dag import cache_settings, remote_settings, upload
from tasks.layout import code_version
from tasks.mlflow_store import SQLITE, experiment_name, tracking_uri
from tasks.params import SHIPPED
from ulmfit.errors import UserError, tell
from ulmfit.files import content_hash

# For each stage that trials may share, the settings that come after it.
LATER_SECTIONS = {"pretrain": ("source", "vocabulary", *TUNINGS), "finetune_lm": ("finetune_classifier",)}
SECONDS_TO_CONNECT = 10


class Cluster(Site):
    def __init__(self, address: str, trials: list[Trial]) -> None:
        """Checks what it needs, and sends the inputs to the remote."""
        if tracking_uri().startswith(SQLITE):
            raise UserError("A cluster's workers need a server for their runs. Set MLFLOW_TRACKING_URI to one.")
        if not users_server() and urlsplit(f"//{address.rpartition('://')[2]}").hostname not in (HOST, "localhost"):
            raise UserError("Other machines need a Prefect server that they can reach. Set PREFECT_API_URL to one.")
        remote = remote_settings()
        _require_scheduler(address)
        self._address, self._code = address, code_version()
        self._variables = {name: value for name, value in os.environ.items() if name.startswith("MLFLOW_")}
        self._variables |= {"MLFLOW_EXPERIMENT_NAME": experiment_name(), CLUSTER_VARIABLE: "1"}
        self._places: dict[str, str] = {}
        with scratch_in(Path.cwd(), Template({}, remote | {"cache": cache_settings()})) as folder:
            for trial in trials:
                with_inputs(trial.written, partial(self._copied_into, folder))
            upload(folder, INPUTS)
            self._template = Template.of_workspace(remote)
            self._template.files[INPUTS_POINTER.name] = (folder / INPUTS_POINTER).read_bytes()

    def task_runner(self) -> Any:
        from prefect_dask.task_runners import DaskTaskRunner

        return DaskTaskRunner(address=self._address)

    def working(self) -> AbstractContextManager[None]:
        return nullcontext()

    def preludes(self, trials: list[Trial]) -> list[list[Errand]]:
        rounds = []
        for kind, later in LATER_SECTIONS.items():
            groups = defaultdict(list)
            for trial in trials:
                earlier = {key: value for key, value in trial.settings().items() if not key.startswith(later)}
                groups[json.dumps(earlier, sort_keys=True)].append(trial)
            shared = (group[0] for group in groups.values() if len(group) > 1)
            rounds.append([Errand(f"{kind} for {trial.name} and others", trial.written, kind) for trial in shared])
        return rounds

    def run(self, errand: Errand) -> Any:
        from distributed import get_worker

        if code_version() != self._code:
            return Failed(message="A worker has another version of ulmfit. Install this machine's on each.")
        home = Path(get_worker().local_directory, "ulmfit").resolve()
        template = Template(self._template.files, self._template.config | {"cache": {"dir": str(home / "cache")}})
        with scratch_in(home, template) as folder:
            write_params(folder, with_inputs(errand.written, self._places.__getitem__))
            return run_errand(errand, home, folder, StageProcesses(1, Slots(1)), self._variables)

    def _copied_into(self, folder: Path, path: str) -> str:
        """Under a name that follows from its contents, so that a later study finds this one's stages."""
        if Path(path).is_relative_to(SHIPPED):
            self._places[path] = path
        elif path not in self._places:
            place = INPUTS / content_hash(Path(path))[:16] / Path(path).name
            (folder / place).parent.mkdir(parents=True, exist_ok=True)
            if not (folder / place).exists():
                (shutil.copytree if Path(path).is_dir() else shutil.copyfile)(path, folder / place)
            self._places[path] = place.as_posix()
        return self._places[path]


def _require_scheduler(address: str) -> None:
    try:
        import prefect_dask  # noqa: F401
        from distributed import Client
    except ImportError:
        raise UserError(
            "--cluster needs prefect-dask. Install ulmfit with its extra: pip install '.[cluster]'."
        ) from None
    try:
        with Client(address, timeout=SECONDS_TO_CONNECT) as client:
            tell([f"The cluster has {len(client.nthreads())} worker(s). More may join at any time."])
    except (OSError, ValueError) as error:
        raise UserError(
            f"No Dask scheduler answers at {redacted(address)}. Start one with `dask scheduler`."
        ) from error
