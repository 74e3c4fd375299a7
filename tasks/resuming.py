"""Where a stage keeps its checkpoint: outside its outputs, which DVC deletes before it runs."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from tasks.layout import CHECKPOINTS
from tasks.stage import Stage
from ulmfit.training.checkpoints import Checkpoints

# Names a folder for a study's trials, whose workspaces do not last, and which run one stage with many inputs.
SHARED_VARIABLE = "ULMFIT_SHARED_CHECKPOINTS"


@contextmanager
def stage_checkpoints(stage: Stage) -> Iterator[Checkpoints]:
    shared = os.environ.get(SHARED_VARIABLE)
    file = Path(shared, stage.fingerprint) if shared else CHECKPOINTS / stage.name
    file.parent.mkdir(parents=True, exist_ok=True)
    # The stage's last process may still be writing its checkpoint.
    with FileLock(f"{file}.lock"), Checkpoints(file, stage.fingerprint).kept() as checkpoints:
        yield checkpoints
