"""`ulmfit run`: the DAG as a Prefect flow. Each task runs one stage through DVC, so both leave the same files."""

import graphlib
import logging
import os
import re
import signal
import sys
import threading
from collections import deque
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from prefect import flow, task
from prefect.cache_policies import NO_CACHE
from prefect.futures import PrefectFuture
from prefect.logging import get_run_logger
from prefect.settings import get_current_settings, temporary_settings
from prefect.states import Failed
from prefect.task_runners import ThreadPoolTaskRunner

from flows.plan import available_cores
from flows.processes import StageProcesses
from flows.promotion import finished_targets, register_all
from tasks.dag import changed_stages, needed_stages, upstream_stages
from tasks.layout import WORK, link_code
from tasks.params import parse_params
from tasks.stage import read_params
from ulmfit.errors import UserError
from ulmfit.hardware import Hardware

DVC_CHATTER = re.compile(r"\s*(To track the|git add|To enable auto|dvc config|Use `dvc push`|Updating lock|> python)")
SHOWN_LINES = 20


def run_workspace(wanted: Sequence[str], jobs: int | None) -> None:
    """Brings `wanted` stages, or all, up to date in the current folder."""
    params = parse_params(read_params())
    link_code(Path())
    WORK.mkdir(exist_ok=True)
    try:
        lock = FileLock(WORK / "flow.lock").acquire(blocking=False)
    except Timeout:
        raise UserError("Another `ulmfit run` is working in this workspace. Wait for it to end.") from None
    # Without PREFECT_API_URL, Prefect starts a server on 127.0.0.1 for this run. On a busy machine that takes a while.
    patient: Any = {"server.ephemeral.enabled": True, "server.ephemeral.startup_timeout_seconds": 180}
    with lock, temporary_settings(patient):
        upstream = needed_stages(upstream_stages(), wanted)
        # A task holds a thread while it waits for those upstream, so each has one. The work is limited elsewhere.
        runner: Any = ThreadPoolTaskRunner(max_workers=len(upstream))
        state = reproduce.with_options(task_runner=runner)(
            {stage: sorted(before) for stage, before in upstream.items()},
            jobs or available_cores(),
            jobs or _heavy_jobs(params.hardware),
            return_state=True,
        )
        if evaluated := {stage.partition("@")[2] for stage in upstream if stage.startswith("evaluate@")}:
            register_all(params, [target for target in finished_targets(params) if target in evaluated])
    if not state.is_completed():
        raise UserError(state.message or "The flow did not complete.")


@flow(name="ulmfit")
def reproduce(upstream: dict[str, list[str]], jobs: int, heavy_jobs: int) -> Any:
    changed, processes = changed_stages(), StageProcesses(jobs, heavy_jobs)
    _stop_on_signals(processes)
    futures: dict[str, PrefectFuture[Any]] = {}
    for stage in graphlib.TopologicalSorter(upstream).static_order():
        before: Any = [futures[name] for name in upstream[stage]]
        futures[stage] = run_stage.submit(stage, stage in changed, before, processes)
    # A flow that only waited would count as completed, whatever became of its tasks.
    for future in futures.values():
        future.wait()
    failures = [future.state.message or stage for stage, future in futures.items() if future.state.is_failed()]
    if failures or not all(future.state.is_completed() for future in futures.values()):
        return Failed(message="\n".join(failures) or "A stage was interrupted.")
    return None


@task(name="stage", task_run_name="{stage}", cache_policy=NO_CACHE)
def run_stage(stage: str, changed: bool, upstream_asked: list[bool], processes: StageProcesses) -> Any:
    """Returns whether DVC was asked to run the stage. That is spared when nothing in or above it has changed."""
    if not (changed or any(upstream_asked)):
        return False
    logger, last_lines = get_run_logger(), deque[str](maxlen=SHOWN_LINES)

    def hear(line: str) -> None:
        if line and not DVC_CHATTER.match(line):
            logger.info("%s", line)
            last_lines.append(line)

    if processes.run(stage, hear):
        return True
    mistakes = [line.removeprefix("error: ") for line in last_lines if line.startswith("error: ")]
    return Failed(message=f"{stage} failed. " + "\n".join(mistakes or last_lines))


def _stop_on_signals(processes: StageProcesses) -> None:
    def stop(number: int, _: object) -> None:
        temporary_server = get_current_settings().api.url is None
        if temporary_server:
            logging.disable()  # the server ends too, and Prefect would fill the screen with its attempts to reach it
        processes.stop()
        print("Stopped. Finished stages are kept: run it again to go on.", file=sys.stderr, flush=True)
        if temporary_server:
            os._exit(128 + number)

    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, stop)


def _heavy_jobs(hardware: Hardware) -> int:
    return 1 if hardware.chosen_device().type == "cuda" else max(1, available_cores() // hardware.threads)
