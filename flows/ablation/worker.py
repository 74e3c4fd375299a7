"""Runs one trial, as a process in its scratch workspace: `python -m flows.ablation.worker LAST_STAGE`."""

import graphlib
import os
import sys
from pathlib import Path

from filelock import FileLock

from tasks.dag import download, needed_stages, reproduce_stage, stage_definition, upstream_stages
from tasks.outbox import Outbox
from tasks.stage import Stage
from ulmfit.errors import exit_on_user_error
from ulmfit.files import read_json, write_json

OUTCOME = Path("outcome.json")
LOCKS = Path("../locks")
CLUSTER_VARIABLE = "ULMFIT_ON_CLUSTER"
INPUTS, INPUTS_POINTER = Path("inputs"), Path("inputs.dvc")  # on a cluster


def run_trial(last_stage: str) -> None:
    on_cluster = CLUSTER_VARIABLE in os.environ
    if on_cluster and INPUTS_POINTER.exists():
        download(INPUTS_POINTER)
        INPUTS_POINTER.unlink()
    outcome = []
    for name in graphlib.TopologicalSorter(needed_stages(upstream_stages(), [last_stage])).static_order():
        if name == "check":  # the flow has done that for all trials
            continue
        stage = Stage.declared(name)
        # Of trials that reach the same stage with the same inputs, one runs it. The others wait, and find it cached.
        with FileLock(LOCKS / stage.fingerprint):
            reproduce_stage(name, through_remote=on_cluster)
        for file in stage_definition(name).get("metrics", []):
            outcome.append({"kind": stage.kind, "fingerprint": stage.fingerprint, "metrics": read_json(Path(file))})
    if on_cluster:
        Outbox().deliver()  # or the trial is tried again, since a worker's folder does not last
    write_json(OUTCOME, outcome)


if __name__ == "__main__":
    with exit_on_user_error():
        run_trial(sys.argv[-1])
