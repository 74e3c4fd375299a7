"""What the Prefect flows share: one run at a time, stopping on a signal, and running a process as a task."""

import logging
import re
import signal
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from filelock import FileLock, Timeout
from prefect.client.schemas.objects import State
from prefect.exceptions import CancelledRun, FailedRun
from prefect.futures import PrefectFuture
from prefect.logging import get_run_logger
from prefect.states import Failed

from flows.processes import StageProcesses
from tasks.credentials import redacted
from tasks.layout import WORK
from ulmfit.errors import PASSING_STATUS, UserError

DVC_CHATTER = re.compile(
    r"\s*(To track the|git add|To enable auto|dvc config|Use `dvc push`|(Updat|Generat)ing lock|> python)"
)
SHOWN_LINES = 20
RETRY_SECONDS = (5, 60, 300)
STOPPED = "Stopped. Run it again to go on from here."


class BusyError(UserError):
    pass


@contextmanager
def alone(command: str) -> Iterator[None]:
    WORK.mkdir(exist_ok=True)
    try:
        lock = FileLock(WORK / f"{command}.lock").acquire(blocking=False)
    except Timeout:
        raise BusyError(f"Another `ulmfit {command}` is working in this workspace. Wait for it to end.") from None
    with lock:
        yield


@contextmanager
def stopping_on_signals(processes: StageProcesses) -> Iterator[None]:
    """However the block ends, it leaves none of the processes running."""
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                stack.callback(signal.signal, number, signal.signal(number, lambda *_: processes.stop()))
        try:
            yield
        except BaseException:
            processes.stop()
            raise


def spare_tracebacks() -> None:
    """A deployed flow that returns a failure has said why. Prefect would add a traceback of its own code."""

    def is_news(record: logging.LogRecord) -> bool:
        return not (record.exc_info and isinstance(record.exc_info[1], CancelledRun | FailedRun))

    for name in ("prefect.flow_runs", "prefect.engine"):
        logging.getLogger(name).addFilter(is_news)


class TaskLog:
    """Runs a process for the current task, and passes its lines on to the task's log."""

    def __init__(self, processes: StageProcesses) -> None:
        self._processes, self._logger = processes, get_run_logger()
        self._lines: list[str] = []

    def run(self, module: list[str], **options: Any) -> bool:
        """It is tried again only after an error that may pass."""
        for seconds in (*RETRY_SECONDS, None):
            self._lines.clear()
            if not (status := self._processes.run(module, self._hear, **options)):
                return True
            # DVC has a status of its own, and names the stage's.
            if seconds is None or not (status == PASSING_STATUS or self.said(f"exited with {PASSING_STATUS}")):
                break
            self._logger.warning("Trying again in %d seconds.", seconds)
            self._processes.stopped.wait(seconds)
        return False

    def said(self, words: str) -> bool:
        return any(words in line for line in self._lines)

    def failure(self, name: str) -> Any:
        if self._processes.stopped.is_set():
            return Failed(message=STOPPED)
        mistakes = [line.removeprefix("error: ") for line in self._lines if line.startswith("error: ")]
        return Failed(message=f"{name} failed. " + "\n".join(mistakes or self._lines[-SHOWN_LINES:]))

    def _hear(self, line: str) -> None:
        if line and not DVC_CHATTER.match(line):
            self._logger.info("%s", line := redacted(line))
            self._lines.append(line)


def ended(future: PrefectFuture[Any]) -> State[Any]:
    future.wait()
    return future.state


def failures_of(states: Iterable[State[Any]]) -> list[str]:
    """A flow must report them itself. One that only waited would count as completed."""
    faults = (state for state in states if state.is_failed() or state.is_crashed())
    return list(dict.fromkeys(redacted(state.message or "A task failed.") for state in faults))


def require_completed(state: State[Any]) -> None:
    if not state.is_completed():
        raise UserError(state.message or "The flow did not complete.")
