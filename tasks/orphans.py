"""A process stops when one that started it is killed, since nothing would then record its result or end it."""

import os
import signal
import threading
import time
from collections.abc import Iterable
from contextlib import suppress

import psutil

MASTER_VARIABLE = "ULMFIT_MASTER_PID"  # of a process further up than the parent
SECONDS_BETWEEN_LOOKS = 0.5


def as_master() -> dict[str, str]:
    """Variables that make the processes below this one watch it."""
    return {MASTER_VARIABLE: str(os.getpid())}


def those_above_stage() -> list[int]:
    # DVC goes through a shell, which may stay between the two. Only DVC's own children have its variable.
    above = [os.getppid()]
    with suppress(psutil.Error):
        if (parent := psutil.Process(above[0])).environ().get("DVC_STAGE") == os.environ["DVC_STAGE"]:
            above.append(parent.ppid())
    if _has_adopted_us(above[-1]):
        raise SystemExit("The DVC that started this stage is gone.")
    return above


def _has_adopted_us(pid: int) -> bool:
    """An orphan passes to the system's first process, or to one just below it."""
    with suppress(psutil.Error, OSError):
        return os.name == "posix" and os.getpgid(pid) != os.getpgid(0) and psutil.Process(pid).ppid() <= 1
    return False


def is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return bool(process.is_running() and process.status() != psutil.STATUS_ZOMBIE)
    return False


def stop_when_orphaned(parents: Iterable[int] = (), within: float | None = None) -> None:
    """By a SIGTERM to itself, and by force if it has not ended `within` so many seconds."""
    masters = [*parents, *map(int, os.environ.get(MASTER_VARIABLE, "").split())]

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):
            watched = list(map(psutil.Process, masters))
            while all(map(is_alive, watched)):
                time.sleep(SECONDS_BETWEEN_LOOKS)
        os.kill(os.getpid(), signal.SIGTERM)
        threading.Event().wait(within)
        os._exit(128 + signal.SIGTERM)

    if masters:
        threading.Thread(target=watch, daemon=True).start()
