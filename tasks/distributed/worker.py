"""What torchrun runs: `python -m tasks.distributed.worker JOB NODE HOST PORT`.

The first worker tells the stage how it goes, in lines of JSON.
"""

import io
import json
import os
import sys
from contextlib import redirect_stderr, suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch

from tasks.distributed.job import Job
from tasks.orphans import stop_when_orphaned
from ulmfit.errors import PassingError, UserError, explaining_os_errors
from ulmfit.files import read_json
from ulmfit.hardware import Hardware
from ulmfit.language_model import LanguageModel, LanguageTraining
from ulmfit.settings import override
from ulmfit.team import Team
from ulmfit.text.documents import Documents
from ulmfit.training.checkpoints import Checkpoints, Stopped


def work(job: Job, node: int, host: str, port: int) -> None:
    described, local_rank = read_json(job.description), int(os.environ["LOCAL_RANK"])
    team = Team(node * int(os.environ["LOCAL_WORLD_SIZE"]) + local_rank, described["size"])
    hardware = override(Hardware(), described["hardware"])
    on_gpu = hardware.device == "cuda"
    runtime = replace(replace(hardware, device=f"cuda:{local_rank}" if on_gpu else "cpu").activate(), team=team)

    def say(*message: Any) -> None:
        if team.rank == 0:
            with suppress(BrokenPipeError):  # the stage was killed, and there is a checkpoint to write yet
                os.write(1, f"{json.dumps(message)}\n".encode())

    with redirect_stderr(io.StringIO()):  # the stage has said what it found
        checkpoints = Checkpoints(job.checkpoint.resolve(), described["fingerprint"], team)
    torch.distributed.init_process_group(
        "cpu:gloo,cuda:nccl" if on_gpu else "gloo",
        store=torch.distributed.TCPStore(host, port),
        rank=team.rank,
        world_size=team.size,
    )
    model = LanguageModel.load(job.start, described["direction"])
    train, validation = (Documents.open(job.text(split)) for split in ("train", "validation"))
    settings = override(LanguageTraining(epochs=0, learning_rate=1), described["settings"])
    try:
        with explaining_os_errors(), checkpoints.heeding_signals():
            scores = model.fit(
                train, validation, settings, runtime, lambda report: say("report", asdict(report)), checkpoints
            )
            if team.rank == 0:
                model.save(job.result)
        say("scores", scores)
    except UserError as error:
        say("error", str(error), isinstance(error, PassingError))
    except Stopped as stopped:
        say("stopped", stopped.code)


if __name__ == "__main__":
    stop_when_orphaned([os.getppid()])
    sys.stderr = sys.stdout  # torchrun's own is kept out of sight
    work(Job(Path(sys.argv[1])), int(sys.argv[2]), sys.argv[3], int(sys.argv[4]))
    os._exit(0)  # an orderly end would wait for the others, who may be gone
