"""Runs stages as processes, a limited number at once, and stops them all on request."""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

from flows.slots import Slots
from tasks.orphans import as_master, is_alive

SECONDS_TO_STOP = 30  # to end a step and write a checkpoint


class StageProcesses:
    def __init__(self, jobs: int, slots: Slots) -> None:
        self._jobs, self._slots = threading.Semaphore(jobs), slots
        self._starting, self._running = threading.RLock(), set[int]()
        self.stopped = threading.Event()

    def run(
        self,
        module: list[str],
        hear: Callable[[str], None],
        *,
        slots: int,
        folder: Path | None = None,
        variables: dict[str, str] | None = None,
    ) -> int:
        """Waits its turn, runs `python -m`, and gives each line of output to `hear`. Returns the exit status."""
        # Stage commands find `python` through PATH.
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)])
        with self._slots.taken(slots) as devices, self._jobs:
            with self._starting:
                if self.stopped.is_set():
                    return -signal.SIGTERM
                process = subprocess.Popen(
                    [sys.executable, "-P", "-m", *module],
                    cwd=folder,
                    env=os.environ | {"PATH": path} | as_master() | devices | (variables or {}),
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                    text=True,
                    errors="replace",
                )
                self._running.add(process.pid)
            with process:
                for line in process.stdout or ():
                    hear(line.rstrip())
                with self._starting:
                    self._running.remove(process.pid)
            return process.returncode

    def stop(self) -> None:
        """Ends the processes below ours too, because ending DVC alone would leave its stage training."""
        running = []
        with self._starting:
            self.stopped.set()
            for process in map(psutil.Process, self._running):
                with suppress(psutil.NoSuchProcess):
                    running += [process, *process.children(recursive=True)]
        for end in (psutil.Process.terminate, psutil.Process.kill):
            for process in running:
                with suppress(psutil.NoSuchProcess):
                    end(process)
            _await_end(running)


def _await_end(processes: list[psutil.Process]) -> None:
    """Without collecting their exit status, which `run` needs."""
    deadline = time.monotonic() + SECONDS_TO_STOP
    while any(map(is_alive, processes)) and time.monotonic() < deadline:
        time.sleep(0.1)
