"""What every command in `dvc.yaml` runs: `python -m tasks KIND` calls `tasks.KIND.run`."""

import importlib
import os
import sys
from pathlib import Path

from tasks.layout import link_code
from tasks.orphans import stop_when_orphaned
from tasks.stage import Stage
from ulmfit.errors import UserError, exit_on_user_error


def main() -> None:
    kind, name = sys.argv[-1], os.environ.get("DVC_STAGE", "")
    if name.partition("@")[0] != kind:
        raise UserError("Stages are started by DVC. Use `dvc repro` or `ulmfit run`.")
    stop_when_orphaned()
    link_code(Path())
    stage = Stage.declared(name)
    importlib.import_module(f"tasks.{kind}").run(stage)
    # DVC reads a stage's inputs after it has run, and would record the new ones with the old result.
    if Stage.declared(name).fingerprint != stage.fingerprint:
        raise UserError(
            f"The settings, data or code of {name} changed while it ran, so its result is not kept. Run it again."
        )


with exit_on_user_error():
    main()
