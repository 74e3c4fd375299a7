"""`ulmfit join`: another machine's side. It takes part in each stage that opens at the address."""

import json
import signal
import socket
import tempfile
import time
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

import torch

from tasks.distributed.job import Job
from tasks.distributed.settings import Distributed
from tasks.distributed.torchrun import workers
from tasks.layout import code_version
from ulmfit.errors import UserError, tell

SECONDS_BETWEEN_LOOKS = 1


def join(address: str) -> None:
    place = Distributed(address=address).host_and_port()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    tell([f"Waiting for stages at {address}. Ctrl-C stops it."])
    while True:
        # The address is closed between stages, and a stage may end at any moment.
        with suppress(ConnectionError, TimeoutError, socket.gaierror, torch.distributed.DistError):
            socket.create_connection(place, timeout=5).close()
            _take_part(place)
        time.sleep(SECONDS_BETWEEN_LOOKS)


def _take_part(place: tuple[str, int]) -> None:
    store = torch.distributed.TCPStore(*place, timeout=timedelta(seconds=60))
    call = json.loads(store.get("call"))
    if call["code"] != code_version():
        raise UserError("The workspace's machine has another version of ulmfit. Install the same one here.")
    if store.add("joined", 0) >= call["nodes"] - 1:
        return
    with tempfile.TemporaryDirectory() as scratch:
        (job := Job(Path(scratch))).fetch(store)
        if (node := store.add("joined", 1)) < call["nodes"]:
            tell([f"Training as machine {node + 1} of {call['nodes']}."])
            with workers(job, call["processes"], node, place) as lines:
                tell(line.rstrip() for line in lines)
