"""Runs stages as DVC processes, a limited number at once, and stops them all on request."""

import os
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import nullcontext, suppress
from pathlib import Path

import psutil

from tasks.orphans import FLOW_VARIABLE

SECONDS_TO_STOP = 30  # to end a step and write a checkpoint


class StageProcesses:
    def __init__(self, jobs: int, heavy_jobs: int) -> None:
        """`heavy_jobs` limits the stages that take a GPU or many cores."""
        self._slots, self._heavy_slots = threading.Semaphore(jobs), threading.Semaphore(heavy_jobs)
        self._starting, self._stopped = threading.RLock(), False

    def run(
        self,
        module: list[str],
        hear: Callable[[str], None],
        *,
        heavy: bool,
        folder: Path | None = None,
        variables: dict[str, str] | None = None,
    ) -> bool:
        """Waits for a slot, runs `python -m`, and gives each line of output to `hear`. Returns whether it succeeded."""
        # Stage commands find `python` through PATH.
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)])
        with self._heavy_slots if heavy else nullcontext(), self._slots:
            with self._starting:
                if self._stopped:
                    return False
                process = subprocess.Popen(
                    [sys.executable, "-P", "-m", *module],
                    cwd=folder,
                    env=os.environ | {"PATH": path, FLOW_VARIABLE: str(os.getpid())} | (variables or {}),
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                    text=True,
                    errors="replace",
                )
            with process:
                for line in process.stdout or ():
                    hear(line.rstrip())
            return process.returncode == 0

    def stop(self) -> None:
        """Ends every process below this one, because ending DVC alone would leave its stage training."""
        with self._starting:
            self._stopped = True
        running = psutil.Process().children(recursive=True)
        for end in (psutil.Process.terminate, psutil.Process.kill):
            for process in running:
                with suppress(psutil.NoSuchProcess):
                    end(process)
            running = psutil.wait_procs(running, SECONDS_TO_STOP)[1]
