"""Runs one trial, as a process in its scratch workspace: `python -m flows.ablation.worker TARGET`."""

import graphlib
import shutil
import sys
from pathlib import Path

from filelock import FileLock

from tasks.dag import needed_stages, reproduce_stage, stage_definition, upstream_stages
from tasks.layout import OUTPUT_FOLDERS
from tasks.stage import Stage
from ulmfit.errors import exit_on_user_error
from ulmfit.files import read_json, replacing_file, write_json

OUTCOME = Path("outcome.json")
LOCKS = Path("../locks")


def run_trial(target: str) -> None:
    outcome = []
    for name in graphlib.TopologicalSorter(needed_stages(upstream_stages(), [f"evaluate@{target}"])).static_order():
        if name == "check":  # the flow has done that for all trials
            continue
        stage = Stage.declared(name)
        # Of trials that reach the same stage with the same inputs, one runs it. The others wait, and find it cached.
        with FileLock(LOCKS / stage.fingerprint):
            reproduce_stage(name)
        for file in stage_definition(name).get("metrics", []):
            outcome.append({"kind": stage.kind, "fingerprint": stage.fingerprint, "metrics": read_json(Path(file))})
    with replacing_file(OUTCOME) as draft:
        write_json(draft, outcome)
    for folder in OUTPUT_FOLDERS:  # they are in the cache
        shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    with exit_on_user_error():
        run_trial(sys.argv[-1])
