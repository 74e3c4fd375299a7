"""What every command in `dvc.yaml` runs: `python -m tasks KIND` calls `tasks.KIND.run`."""

import importlib
import os
import signal
import sys
from pathlib import Path

from tasks.layout import link_code, remove_spent_checkpoints
from tasks.orphans import stop_when_orphaned, those_above_stage
from tasks.stage import Stage
from ulmfit.errors import UserError, exit_on_user_error
from ulmfit.files import remove, remove_drafts
from ulmfit.startup import spare_collections


def main() -> None:
    spare_collections()
    kind, name = sys.argv[-1], os.environ.get("DVC_STAGE", "")
    if name.partition("@")[0] != kind:
        raise UserError("Stages are started by DVC. Use `dvc repro` or `ulmfit run`.")
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so that the outputs are removed
    stop_when_orphaned(those_above_stage())
    link_code(Path())
    remove_spent_checkpoints()
    stage = Stage.declared(name)
    for output in stage.outputs:
        remove_drafts(output)
    try:
        importlib.import_module(f"tasks.{kind}").run(stage)
        stage.require_unchanged()
    except BaseException:
        for output in stage.outputs:
            remove(output)
        raise


with exit_on_user_error():
    main()
# At once: Python's own ending takes up to a second, in which an input could change unseen.
sys.stdout.flush()
os._exit(0)
