"""The stage's side: it trains alone, or has torchrun's workers do it."""

import json
import socket
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch

from tasks.distributed.job import Job
from tasks.distributed.settings import Distributed
from tasks.distributed.torchrun import workers
from tasks.layout import code_version
from tasks.stage import Stage, read_params
from ulmfit.errors import PassingError, UserError, tell
from ulmfit.files import remove, write_json
from ulmfit.hardware import Hardware
from ulmfit.language_model import LanguageModel, LanguageTraining
from ulmfit.settings import described_fields, override
from ulmfit.text.documents import Documents
from ulmfit.training.checkpoints import Checkpoints, Stopped
from ulmfit.training.reports import Listener, Report

SPLITS = ("train", "validation")
SECONDS_TO_JOIN, SHOWN_CHARACTERS = 600, 1500


def fit_language_model(
    stage: Stage,
    model: LanguageModel,
    texts: Mapping[str, Path],
    settings: LanguageTraining,
    listener: Listener,
    checkpoints: Checkpoints,
) -> dict[str, float]:
    """As `model.fit` does, on the token files of the two `SPLITS`."""
    hardware = stage.settings("hardware", Hardware())
    counts = {name: stage.params[f"distributed.{name}"] for name in ("processes", "nodes")}
    # The address is no input of the stage: it does not change the result.
    team = override(Distributed(), read_params()["distributed"] | counts, "distributed")
    if team.size == 1 or settings.epochs == 0:
        train, validation = (Documents.open(texts[split]) for split in SPLITS)
        return model.fit(train, validation, settings, hardware.activate(), listener, checkpoints)
    shared = described_fields(LanguageTraining)
    description = {
        "settings": {name: value for name, value in asdict(settings).items() if name in shared},
        "hardware": asdict(replace(hardware, device=hardware.chosen_device().type)),
        "size": team.size,
        "direction": model.direction,
        "fingerprint": checkpoints.fingerprint,
    }
    with _job_beside(checkpoints.file) as job:
        store, address = _open_store(team)
        write_json(job.description, description)
        model.save(job.start)
        for split in SPLITS:
            job.text(split).symlink_to(texts[split].resolve())
        if team.nodes > 1:
            _gather_nodes(team, job, store)
        with workers(job, team.processes, 0, address) as lines:
            scores = _follow(lines, listener, job)
        model.network.load_state_dict(LanguageModel.load(job.result, model.direction).network.state_dict())
    return scores


@contextmanager
def _job_beside(checkpoint: Path) -> Iterator[Job]:
    job = Job(Path(f"{checkpoint}.job"))
    remove(job.folder)
    job.folder.mkdir()
    job.checkpoint.symlink_to(checkpoint)
    try:
        yield job
    finally:
        remove(job.folder)


def _open_store(team: Distributed) -> tuple[Any, tuple[str, int]]:
    try:
        listener = socket.create_server(team.host_and_port() if team.nodes > 1 else ("127.0.0.1", 0))
    except OSError as error:
        raise UserError(
            f"distributed.address must be this machine's, with a free port. {team.address}: {error.strerror}."
        ) from error
    host, port = listener.getsockname()
    # Given no socket, the store would listen on every interface.
    store = torch.distributed.TCPStore(host, port, is_master=True, master_listen_fd=listener.detach())
    return store, (host, port)


def _gather_nodes(team: Distributed, job: Job, store: Any) -> None:
    job.offer(store)
    store.set("call", json.dumps({"processes": team.processes, "nodes": team.nodes, "code": code_version()}))
    tell([f"Waiting for {team.nodes - 1} more machine(s) to run `ulmfit join {team.address}`."])
    deadline = time.monotonic() + SECONDS_TO_JOIN
    while (joined := store.add("joined", 0)) < team.nodes - 1:
        if time.monotonic() > deadline:
            raise UserError(
                f"{joined} of the {team.nodes - 1} other machines joined within {SECONDS_TO_JOIN // 60} minutes. "
                f"Run `ulmfit join {team.address}` on each, or lower distributed.nodes."
            )
        time.sleep(0.2)


def _follow(lines: Iterator[str], listener: Listener, job: Job) -> dict[str, float]:
    """Passes on what the first worker says, and returns its scores."""
    scores: Any = None
    for line in lines:
        said: Any = json.loads(line) if line.startswith('["') else ["note", line.rstrip()]
        match said:
            case ["note", note]:
                tell([note])
            case ["report", report]:
                listener(Report(**report))
            case ["scores", scores]:
                pass
            case ["error", message, passing]:
                raise (PassingError if passing else UserError)(message)
            case ["stopped", status]:
                raise Stopped(status)
    if scores is None:
        account = job.log.read_text()[-SHOWN_CHARACTERS:]
        raise PassingError(f"A worker ended before training did. Run it again to go on. Torchrun says:\n{account}")
    return dict(scores)
