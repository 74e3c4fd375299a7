"""Where trials run: in scratch workspaces on this machine, unless a cluster takes its place."""

import shutil
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from prefect.task_runners import ThreadPoolTaskRunner

from flows.ablation import worker
from flows.ablation.scratch import Template, linked_into, with_inputs, write_params
from flows.ablation.trials import Trial
from flows.orchestration import TaskLog, stopping_on_signals
from flows.processes import StageProcesses
from flows.slots import Slots
from tasks.dag import cache_settings
from tasks.layout import TRIALS
from tasks.params import parse_params
from tasks.tracking import TRIAL_VARIABLE
from ulmfit.files import read_json


@dataclass(frozen=True)
class Errand:
    """A trial, or its first stages."""

    name: str
    written: dict[str, Any]
    last_stage: str = "evaluate"


class Site(ABC):
    @abstractmethod
    def task_runner(self) -> Any: ...

    @abstractmethod
    def working(self) -> AbstractContextManager[None]:
        """Around all the errands."""

    @abstractmethod
    def preludes(self, trials: list[Trial]) -> list[list[Errand]]:
        """Rounds of errands that do the work which trials share, before they start."""

    @abstractmethod
    def run(self, errand: Errand) -> Any:
        """In a task: returns what the errand's stages measured, or a failed state."""


class ThisMachine(Site):
    def __init__(self, slots: Slots) -> None:
        self._template = Template.of_workspace({"cache": cache_settings()})
        self._jobs, self._processes = slots.count, StageProcesses(slots.count, slots)

    def task_runner(self) -> Any:
        return ThreadPoolTaskRunner(max_workers=self._jobs)

    @contextmanager
    def working(self) -> Iterator[None]:
        with stopping_on_signals(self._processes):
            yield
        shutil.rmtree(TRIALS, ignore_errors=True)

    def preludes(self, trials: list[Trial]) -> list[list[Errand]]:
        return []  # here, trials wait for each other by a lock on each stage

    def run(self, errand: Errand) -> Any:
        with scratch_in(Path.cwd(), self._template) as folder:
            write_params(folder, with_inputs(errand.written, partial(linked_into, folder)))
            return run_errand(errand, Path.cwd(), folder, self._processes, {})


@contextmanager
def scratch_in(home: Path, template: Template) -> Iterator[Path]:
    (home / TRIALS).mkdir(parents=True, exist_ok=True)
    # A killed study's trials may still be at work in their folders, so this is a new one.
    with tempfile.TemporaryDirectory(dir=home / TRIALS, ignore_cleanup_errors=True) as folder:
        template.create(Path(folder))
        yield Path(folder)


def run_errand(errand: Errand, home: Path, folder: Path, processes: StageProcesses, variables: dict[str, str]) -> Any:
    # As in DVC's own experiments, DVC_ROOT leads the stages to the lasting place of their runs and checkpoints.
    variables = variables | {"DVC_ROOT": str(home), TRIAL_VARIABLE: errand.name}
    log, slots = TaskLog(processes), parse_params(errand.written).distributed.slots()
    if not log.run([worker.__name__, errand.last_stage], slots=slots, folder=folder, variables=variables):
        return log.failure(errand.name)
    return read_json(folder / worker.OUTCOME)
