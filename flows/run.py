"""`ulmfit run`: the DAG as a Prefect flow. Each task runs one stage through DVC, so both leave the same files."""

import graphlib
import os
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from prefect import flow, task
from prefect.cache_policies import NO_CACHE
from prefect.futures import PrefectFuture
from prefect.logging import get_run_logger
from prefect.settings import temporary_settings
from prefect.states import Failed
from prefect.task_runners import ThreadPoolTaskRunner

from flows.workspace import available_cores
from tasks.dag import changed_stages, upstream_stages
from tasks.layout import WORK, link_code
from tasks.params import parse_params
from tasks.stage import read_params
from ulmfit.errors import UserError, suggestion
from ulmfit.hardware import Hardware

HEAVY_KINDS = ("pretrain", "finetune_lm", "finetune_classifier", "evaluate")
SHOWN_LINES = 20


def run_workspace(wanted: Sequence[str], jobs: int | None) -> None:
    """Brings `wanted` stages, or all, up to date in the current folder."""
    hardware = parse_params(read_params()).hardware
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
        # A task holds a thread while it waits for those upstream, so each has its own; `Slots` limits the work.
        runner: Any = ThreadPoolTaskRunner(max_workers=len(upstream))
        state = reproduce.with_options(task_runner=runner)(
            {stage: sorted(before) for stage, before in upstream.items()},
            jobs or available_cores(),
            jobs or _heavy_jobs(hardware),
            return_state=True,
        )
    if not state.is_completed():
        raise UserError(state.message or "The flow did not complete.")


def needed_stages(upstream: dict[str, set[str]], wanted: Sequence[str]) -> dict[str, set[str]]:
    """The part of the graph that leads to `wanted`. A name without `@` stands for all stages of that kind."""
    pending = [] if wanted else list(upstream)
    for name in wanted:
        matching = [stage for stage in upstream if name in (stage, stage.partition("@")[0])]
        if not matching:
            raise UserError(f"There is no stage {name!r}. {suggestion(name, upstream)}")
        pending += matching
    needed: dict[str, set[str]] = {}
    while pending:
        stage = pending.pop()
        needed[stage] = upstream[stage]
        pending += upstream[stage] - needed.keys()
    return needed


class Slots:
    """Limits the stages that run at once: all of them, and those that take a GPU or many cores."""

    def __init__(self, jobs: int, heavy_jobs: int) -> None:
        self.any, self._heavy = threading.Semaphore(jobs), threading.Semaphore(heavy_jobs)

    def for_kind(self, stage: str) -> AbstractContextManager[object]:
        return self._heavy if stage.partition("@")[0] in HEAVY_KINDS else nullcontext()


@flow(name="ulmfit")
def reproduce(upstream: dict[str, list[str]], jobs: int, heavy_jobs: int) -> Any:
    changed, slots = changed_stages(), Slots(jobs, heavy_jobs)
    futures: dict[str, PrefectFuture[Any]] = {}
    for stage in graphlib.TopologicalSorter(upstream).static_order():
        before: Any = [futures[name] for name in upstream[stage]]
        futures[stage] = run_stage.submit(stage, stage in changed, before, slots)
    # A flow that only waited would count as completed, whatever became of its tasks.
    for future in futures.values():
        future.wait()
    failures = [future.state.message or stage for stage, future in futures.items() if future.state.is_failed()]
    if failures or not all(future.state.is_completed() for future in futures.values()):
        return Failed(message="\n".join(failures) or "A stage was interrupted.")
    return None


@task(name="stage", task_run_name="{stage}", cache_policy=NO_CACHE)
def run_stage(stage: str, changed: bool, upstream_asked: list[bool], slots: Slots) -> Any:
    """Returns whether DVC was asked to run the stage. That is spared when nothing in or above it has changed."""
    if not (changed or any(upstream_asked)):
        return False
    logger, last_lines = get_run_logger(), deque[str](maxlen=SHOWN_LINES)
    command = [sys.executable, "-P", "-m", "dvc", "--wait-for-lock", "repro", "--single-item", stage]
    # Stage commands find `python` through PATH.
    environment = os.environ | {
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)])
    }
    with (
        slots.for_kind(stage),
        slots.any,
        subprocess.Popen(
            command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace"
        ) as process,
    ):
        for line in filter(None, map(str.rstrip, process.stdout or ())):
            if not line.lstrip().startswith(_DVC_ADVICE):
                logger.info("%s", line)
                last_lines.append(line)
    if process.returncode:
        mistakes = [line.removeprefix("error: ") for line in last_lines if line.startswith("error: ")]
        return Failed(message=f"{stage} failed. " + "\n".join(mistakes or last_lines))
    return True


_DVC_ADVICE = (
    "To track the changes",
    "git add",
    "To enable auto staging",
    "dvc config",
    "Use `dvc push`",
    "Updating lock file",
    "> python",
)


def _heavy_jobs(hardware: Hardware) -> int:
    return 1 if hardware.chosen_device().type == "cuda" else max(1, available_cores() // hardware.threads)
