"""Where a stage keeps its checkpoint: outside its outputs, which DVC deletes before it runs."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from tasks.layout import CHECKPOINTS, SPENT, home
from tasks.stage import Stage
from ulmfit.errors import tell
from ulmfit.hardware import Hardware
from ulmfit.training.checkpoints import Checkpoints


@contextmanager
def stage_checkpoints(stage: Stage) -> Iterator[Checkpoints]:
    # Trials and DVC's experiments work in copies of the workspace that do not last, and run one stage with many inputs.
    file = home() / CHECKPOINTS / (stage.name if home() == Path.cwd() else f"trials/{stage.fingerprint}")
    file.parent.mkdir(parents=True, exist_ok=True)
    lock, device = FileLock(f"{file}.lock"), stage.settings("hardware", Hardware()).chosen_device()
    try:
        held = lock.acquire(blocking=False)
    except Timeout:
        tell([f"Waiting for another process that runs {stage.name}."])
        held = lock.acquire()
    with held:
        spent, lasting = Path(f"{file}{SPENT}"), home() == Path.cwd()
        with suppress(FileNotFoundError):
            spent.replace(file)
        with Checkpoints(file, f"{stage.fingerprint} {device.type}").kept(removing=not lasting) as checkpoints:
            yield checkpoints
        if file.exists():  # DVC has yet to copy the result to its cache, and may be killed or find the disk full
            file.touch()
            file.replace(spent)
