"""`ulmfit run`: the DAG as a Prefect flow. Each task runs one stage through DVC, so both leave the same files."""

import graphlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from prefect import flow, task
from prefect.cache_policies import NO_CACHE
from prefect.futures import PrefectFuture
from prefect.task_runners import ThreadPoolTaskRunner

from flows.orchestration import TaskLog, final_state, flow_session, heavy_jobs, stop_on_signals
from flows.plan import available_cores
from flows.processes import StageProcesses
from flows.promotion import finished_targets, register_all
from tasks.dag import changed_stages, needed_stages, upstream_stages
from tasks.layout import link_code
from tasks.params import parse_params
from tasks.stage import read_params
from ulmfit.errors import UserError

HEAVY_KINDS = ("pretrain", "finetune_lm", "finetune_classifier", "evaluate")


def run_workspace(wanted: Sequence[str], jobs: int | None) -> None:
    """Brings `wanted` stages, or all, up to date in the current folder."""
    params = parse_params(read_params())
    link_code(Path())
    with flow_session("run", "flow.lock"):
        upstream = needed_stages(upstream_stages(), wanted)
        # A task holds a thread while it waits for those upstream, so each has one. The work is limited elsewhere.
        runner: Any = ThreadPoolTaskRunner(max_workers=len(upstream))
        state = reproduce.with_options(task_runner=runner)(
            {stage: sorted(before) for stage, before in upstream.items()},
            jobs or available_cores(),
            jobs or heavy_jobs(params.hardware),
            return_state=True,
        )
        if evaluated := {stage.partition("@")[2] for stage in upstream if stage.startswith("evaluate@")}:
            register_all(params, [target for target in finished_targets(params) if target in evaluated])
    if not state.is_completed():
        raise UserError(state.message or "The flow did not complete.")


@flow(name="ulmfit")
def reproduce(upstream: dict[str, list[str]], jobs: int, heavy_jobs: int) -> Any:
    changed, processes = changed_stages(), StageProcesses(jobs, heavy_jobs)
    stop_on_signals(processes)
    futures: dict[str, PrefectFuture[Any]] = {}
    for stage in graphlib.TopologicalSorter(upstream).static_order():
        before: Any = [futures[name] for name in upstream[stage]]
        futures[stage] = run_stage.submit(stage, stage in changed, before, processes)
    return final_state(futures.values())


@task(name="stage", task_run_name="{stage}", cache_policy=NO_CACHE)
def run_stage(stage: str, changed: bool, upstream_asked: list[bool], processes: StageProcesses) -> Any:
    """Returns whether DVC was asked to run the stage. That is spared when nothing in or above it has changed."""
    if not (changed or any(upstream_asked)):
        return False
    log, command = TaskLog(), ["dvc", "--wait-for-lock", "repro", "--single-item", stage]
    return processes.run(command, log.hear, heavy=stage.partition("@")[0] in HEAVY_KINDS) or log.failure(stage)
