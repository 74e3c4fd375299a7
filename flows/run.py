"""The DAG as a Prefect flow. Each task runs one stage through DVC, so both leave the same files."""

import graphlib
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from prefect import flow, task
from prefect.cache_policies import NO_CACHE
from prefect.futures import PrefectFuture
from prefect.logging import get_run_logger
from prefect.states import Cancelled, Failed

from flows.orchestration import (
    STOPPED,
    BusyError,
    TaskLog,
    alone,
    ended,
    failures_of,
    require_completed,
    spare_tracebacks,
    stopping_on_signals,
)
from flows.prefect_server import prefect_server
from flows.processes import SECONDS_TO_STOP, StageProcesses
from flows.promotion import announce, consider, finished_targets
from flows.run_page import RunPage
from flows.slots import Slots, available_cores
from tasks.dag import changed_stages, mend_records, needed_stages, upstream_stages
from tasks.layout import link_code
from tasks.orphans import stop_when_orphaned
from tasks.params import Params, parse_params
from tasks.registry import open_registry
from tasks.stage import read_params
from ulmfit.errors import UserError

SUCCESSES = RAN, RESTORED, UP_TO_DATE = "ran", "restored from the cache", "up to date"


def run_workspace(wanted: Sequence[str], jobs: int | None) -> None:
    """Brings `wanted` stages, or all, up to date in the current folder."""
    parse_params(read_params())  # a mistake need not wait for the server
    with prefect_server():
        state = reproduce(list(wanted), jobs, return_state=True)
    require_completed(state)


@flow(name="ulmfit")
def reproduce(stages: list[str] | None = None, jobs: int | None = None) -> Any:
    """Brings the workspace up to date, registers its classifiers, and promotes those that are no worse."""
    stop_when_orphaned(within=SECONDS_TO_STOP + 10)  # it would go on calling the server that ended with the schedule
    spare_tracebacks()
    page = RunPage()
    with page.noting_failure():
        try:
            with alone("run"):
                _update(stages or [], jobs, page)
        except BusyError as error:
            return Cancelled(message=str(error))
    page.publish()
    if STOPPED in page.failures:
        return Cancelled(message=STOPPED)
    return Failed(message="\n".join(page.failures)) if page.failures else None


def _update(wanted: list[str], jobs: int | None, page: RunPage) -> None:
    params = parse_params(read_params())
    link_code(Path())
    mend_records()
    _run_stages(needed_stages(upstream_stages(), wanted), params, jobs, page)
    evaluated = [target for target in params.targets if page.stages.get(f"evaluate@{target}") in SUCCESSES]
    finished = finished_targets(params) if evaluated else []
    for target in evaluated:
        with page.noting_failure():
            if target not in finished:
                raise UserError(f"The data or settings of {target} changed during the run. Run it again.")
            page.add_scores(target)
            _promote(params, target, page)


def _promote(params: Params, target: str, page: RunPage) -> None:
    with open_registry() as registry:
        page.add_decision(target, decision := consider(registry, params, target, asked=False))
        get_run_logger().log(logging.WARNING if decision.refused else logging.INFO, "%s: %s", target, decision)
        announce(registry, params.promotion, target)


def _run_stages(upstream: dict[str, set[str]], params: Params, jobs: int | None, page: RunPage) -> None:
    changed, processes = changed_stages(), StageProcesses(jobs or available_cores(), Slots.of(params.hardware, jobs))
    futures: dict[str, PrefectFuture[Any]] = {}
    with stopping_on_signals(processes):
        for stage in graphlib.TopologicalSorter(upstream).static_order():
            before: Any = [futures[name] for name in sorted(upstream[stage])]
            futures[stage] = run_stage.submit(stage, stage in changed, before, _slots_for(stage, params), processes)
        states = {stage: ended(future) for stage, future in futures.items()}
    for stage, state in states.items():
        page.stages[stage] = state.result() if state.is_completed() else "failed" if state.is_failed() else "not run"
    page.failures += failures_of(states.values())
    if processes.stopped.is_set():
        raise UserError(STOPPED)


def _slots_for(stage: str, params: Params) -> int:
    team = params.distributed.slots()
    kinds = {"pretrain": team, "finetune_lm": team, "finetune_classifier": 1, "evaluate": 1}
    return kinds.get(stage.partition("@")[0], 0)


@task(name="stage", task_run_name="{stage}", cache_policy=NO_CACHE)
def run_stage(stage: str, changed: bool, upstream: list[str], slots: int, processes: StageProcesses) -> Any:
    """DVC is spared the question when nothing in or above the stage has changed."""
    if not changed and set(upstream) <= {UP_TO_DATE}:
        return UP_TO_DATE
    log = TaskLog(processes)
    if not log.run(["dvc", "--wait-for-lock", "repro", "--single-item", stage], slots=slots):
        return log.failure(stage)
    return RAN if log.said("Running stage") else RESTORED if log.said("is cached") else UP_TO_DATE
