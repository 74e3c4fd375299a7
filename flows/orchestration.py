"""What the Prefect flows share: one run at a time, a server, stopping on a signal, and the stages' logs."""

import logging
import os
import re
import signal
import sys
import threading
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from filelock import FileLock, Timeout
from prefect.futures import PrefectFuture
from prefect.logging import get_run_logger
from prefect.settings import get_current_settings, temporary_settings
from prefect.states import Failed

from flows.plan import available_cores
from flows.processes import StageProcesses
from tasks.layout import WORK
from ulmfit.errors import UserError
from ulmfit.hardware import Hardware

DVC_CHATTER = re.compile(
    r"\s*(To track the|git add|To enable auto|dvc config|Use `dvc push`|(Updat|Generat)ing lock|> python)"
)
SHOWN_LINES = 20


@contextmanager
def flow_session(command: str, lock_name: str) -> Iterator[None]:
    WORK.mkdir(exist_ok=True)
    try:
        lock = FileLock(WORK / lock_name).acquire(blocking=False)
    except Timeout:
        raise UserError(f"Another `ulmfit {command}` is working in this workspace. Wait for it to end.") from None
    # Without PREFECT_API_URL, Prefect starts a server on 127.0.0.1 for this run. On a busy machine that takes a while.
    patient: Any = {"server.ephemeral.enabled": True, "server.ephemeral.startup_timeout_seconds": 180}
    with lock, temporary_settings(patient):
        yield


def heavy_jobs(hardware: Hardware) -> int:
    return 1 if hardware.chosen_device().type == "cuda" else max(1, available_cores() // hardware.threads)


class TaskLog:
    """Passes a process's lines on to the running task's log."""

    def __init__(self) -> None:
        self._logger, self._last_lines = get_run_logger(), deque[str](maxlen=SHOWN_LINES)

    def hear(self, line: str) -> None:
        if line and not DVC_CHATTER.match(line):
            self._logger.info("%s", line)
            self._last_lines.append(line)

    def failure(self, name: str) -> Any:
        mistakes = [line.removeprefix("error: ") for line in self._last_lines if line.startswith("error: ")]
        return Failed(message=f"{name} failed. " + "\n".join(mistakes or self._last_lines))


def final_state(futures: Iterable[PrefectFuture[Any]]) -> Any:
    """For a flow to return. One that only waited would count as completed, whatever became of its tasks."""
    states = []
    for future in futures:
        future.wait()
        states.append(future.state)
    if all(state.is_completed() for state in states):
        return None
    failures = [state.message or "A stage failed." for state in states if state.is_failed()]
    return Failed(message="\n".join(failures) or "A stage was interrupted.")


def stop_on_signals(processes: StageProcesses) -> None:
    def stop(number: int, _: object) -> None:
        temporary_server = get_current_settings().api.url is None
        if temporary_server:
            logging.disable()  # the server ends too, and Prefect would fill the screen with its attempts to reach it
        processes.stop()
        print("Stopped. Run it again to go on from here.", file=sys.stderr, flush=True)
        if temporary_server:
            os._exit(128 + number)

    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, stop)
