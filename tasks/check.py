"""Stage `check`: refuses bad settings and data before any other stage starts, so that earlier results stay whole.

Its output never changes, so its rerun after an edit to `params.yaml` reruns nothing else.
"""

import hashlib
import os
from pathlib import Path

from tasks.data.source import Source
from tasks.layout import PREDICTIONS, WORK
from tasks.mlflow_store import open_experiment
from tasks.params import Params, check_inputs, parse_params
from tasks.prepare import read_target
from tasks.stage import Stage, read_params
from ulmfit.files import files_in

SOURCES_READ = WORK / "sources_read"
# Once the environment has moved, the links to the code dangle. DVC then stops at this output, before it has deleted any
# other, and its message shows only the file's name.
CODE_PROBE = WORK / "if-missing-use-ulmfit-run"


def run(stage: Stage) -> None:
    require_usable(parse_params(read_params()))
    if os.environ.get("MLFLOW_TRACKING_URI"):
        open_experiment()
    CODE_PROBE.unlink(missing_ok=True)
    CODE_PROBE.symlink_to("../tasks/check.py")
    PREDICTIONS.mkdir(exist_ok=True)  # `glue` depends on it, with or without targets
    mark_checked(Path())


def require_usable(params: Params) -> None:
    params.distributed.require_devices(params.hardware)
    check_inputs(params, Path())
    SOURCES_READ.mkdir(parents=True, exist_ok=True)
    for target in params.targets.values():
        # A source is read once, so that editing another setting is quick and needs no network.
        if not (mark := SOURCES_READ / _signature(target.source)).exists():
            read_target(target.source)
            mark.touch()


def mark_checked(root: Path) -> None:
    (root / WORK / "checked").write_bytes(b"The settings and the data were found usable.\n")


def _signature(source: Source) -> str:
    files = [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files_in(Path(source.path))]
    return hashlib.sha256(repr((source, files)).encode()).hexdigest()
