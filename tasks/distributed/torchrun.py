"""Runs this machine's workers."""

import os
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager

import psutil

from tasks.distributed.job import Job
from tasks.orphans import as_master


@contextmanager
def workers(job: Job, processes: int, node: int, store: tuple[str, int]) -> Iterator[Iterator[str]]:
    """Yields the lines that they print. If the block ends early, they save and stop."""
    # Torchrun's own meeting place would listen on every interface. It gets a file, and the workers meet at our store.
    meeting = ["--rdzv-backend=c10d", "--rdzv-conf=store_type=file", f"--rdzv-endpoint={job.folder / 'meeting'}"]
    options = [f"--nproc-per-node={processes}", *meeting, "--local-addr=127.0.0.1", f"--log-dir={job.folder / 'logs'}"]
    worker = [sys.executable, "-P", "-m", "tasks.distributed.worker", str(job.folder), str(node), *map(str, store)]
    interface = _interface_towards(store)
    variables = dict.fromkeys(["GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"], interface) if interface else {}
    with (
        job.log.open("w") as log,
        subprocess.Popen(
            [sys.executable, "-P", "-m", "torch.distributed.run", *options, "--no-python", *worker],
            env=variables | os.environ | as_master() | {"TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1"},
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
            start_new_session=True,  # or Ctrl-C would reach the workers twice, which means not to save
        ) as torchrun,
    ):
        try:
            yield iter(torchrun.stdout or ())
        finally:
            torchrun.terminate()
            torchrun.communicate()


def _interface_towards(store: tuple[str, int]) -> str | None:
    """By default, the workers would listen at whatever address the host's name has."""
    with closing(socket.socket(type=socket.SOCK_DGRAM)) as probe:
        probe.connect(store)
        own = probe.getsockname()[0]
    return next((name for name, entries in psutil.net_if_addrs().items() if own in [e.address for e in entries]), None)
